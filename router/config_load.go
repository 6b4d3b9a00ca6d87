package router

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/millrace-go/millrace/internal/yamlconf"
)

const maxConfigFile = 1 << 20

// LoadConfig reads and validates a YAML file. It returns the config as written, with zero for what the file leaves out,
// so that code can still change a field before [New] fills in the defaults.
//
// ${NAME} in a value is replaced by that environment variable, and $${ stands for a literal ${.
// Relative TLS paths start at the file's directory. The error lists every problem with its line, and quotes no value.
func LoadConfig(path string) (Config, error) {
	data, err := readConfig(path)
	if err != nil {
		return Config{}, fmt.Errorf("load config: %w", err)
	}
	c, err := parseConfig(path, data, os.LookupEnv)
	if err != nil {
		return Config{}, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Config{}, fmt.Errorf("load config: %w", err)
	}
	tls := &c.Transport.TLS
	for _, file := range []*string{&tls.CA, &tls.Cert, &tls.Key} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(dir, *file)
		}
	}
	return c, nil
}

func readConfig(path string) ([]byte, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxConfigFile+1))
	if len(data) > maxConfigFile {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB: check that it is the config file", path)
	}
	return data, err
}

func parseConfig(name string, data []byte, env func(string) (string, bool)) (Config, error) {
	// Redis changes no result, and whatever needs the DSN refuses an empty one.
	c, file, err := yamlconf.Decode[Config](name, data, env, "redis.url", "database.dsn")
	if err != nil {
		return Config{}, err
	}
	file.Explain("outbox.batch", "is no longer a setting: remove it. A send takes what is due, up to 1000 messages and outbox.batch_bytes")
	file.Explain("outbox.senders", "is no longer a setting: remove it. Each instance sends up to 3 batches at once")
	file.Explain("outbox.refusals", "is no longer a setting: remove it. A message is poison when the transport has refused it 5 times")
	check := configCheck{file: file}
	check.sections(&c)
	check.config(c)
	if err := file.Err(check.problems, check.unused); err != nil {
		return Config{}, err
	}
	return c, nil
}

// sections sees to it that a section which switches something on does so. Only a file can tell an empty section from none.
func (k *configCheck) sections(c *Config) {
	for name, h := range c.Handlers {
		if key := yamlconf.Join("handlers", name) + ".breaker"; k.file.Has(key) && !k.file.Has(key+".failures") && !k.file.Has(key+".probe") {
			h.Breaker = defaultBreaker
			c.Handlers[name] = h
		}
	}
	k.require(!k.file.Has("reconcile") || k.file.Has("reconcile.every") || c.Reconcile.Resend, "reconcile.every",
		"is required, or nothing is searched: say how often, such as 5m, or remove the section")
	k.require(!k.file.Has("alerts.format") || k.file.Has("alerts.webhook"), "alerts.webhook", "is required with alerts.format, or no alert is sent: give the URL, or remove the format")
}

// UnmarshalText reads a size such as 4MiB, 512KB or 1000.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := yamlconf.ParseSize(string(text))
	*b = Bytes(size)
	return err
}

// MarshalText writes the size in the largest unit that divides it.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(yamlconf.FormatSize(int(b))), nil }

// UnmarshalText reads a rate such as 20/s.
func (r *Rate) UnmarshalText(text []byte) error {
	perSecond, err := yamlconf.ParseRate(string(text))
	*r = Rate(perSecond)
	return err
}

// MarshalText writes the rate in the shortest unit that makes it a whole number, or else for an hour.
func (r Rate) MarshalText() ([]byte, error) { return []byte(yamlconf.FormatRate(float64(r))), nil }
