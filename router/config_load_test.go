package router

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	configBase   = "service: shop\ndatabase: {driver: sqlite}\n"
	configSecret = "hunter2"
)

var configVariables = map[string]string{
	"MYSQL_DSN":     "shop:hunter2@tcp(db.example:3306)/shop",
	"AMQP_URL":      "amqp://shop:hunter2@mq.example/",
	"REDIS_URL":     "redis://:hunter2@cache.example:6379/0",
	"DB_PASSWORD":   configSecret,
	"AMQP_PASSWORD": configSecret,
	"HOOK_TOKEN":    configSecret,
	"WORKERS":       "32",
	"EMPTY":         "",
}

func configEnv(name string) (string, bool) {
	value, set := configVariables[name]
	return value, set
}

func configParse(text string) (Config, error) { return parseConfig("m.yaml", []byte(text), configEnv) }

func configResolved(t *testing.T, text string) Config {
	t.Helper()
	c, err := configParse(text)
	require.NoError(t, err)
	c, err = c.resolve()
	require.NoError(t, err)
	return c
}

func configRead(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func configWrite(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "millrace.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConfigLoadsAsWritten(t *testing.T) {
	for name, value := range configVariables {
		t.Setenv(name, value)
	}
	c, err := LoadConfig("testdata/shop.yaml")
	require.NoError(t, err)
	assert.Equal(t, Config{
		Service:   "shop",
		Database:  DatabaseConfig{Driver: "mysql", DSN: configVariables["MYSQL_DSN"]},
		Transport: TransportConfig{Kind: "amqp", URL: configVariables["AMQP_URL"]},
		Redis:     RedisConfig{URL: configVariables["REDIS_URL"]},
		Retry:     defaultRetry,
		Handlers:  map[string]HandlerConfig{"inventory": {Concurrency: 10, Timeout: 30 * time.Second}},
	}, c)
}

func TestConfigTLSPathsStartAtTheFile(t *testing.T) {
	absolute := filepath.Join(t.TempDir(), "shop.key")
	path := configWrite(t, configBase+"transport: {kind: amqp, url: amqps://mq, tls: {cert: tls/shop.pem, key: '"+absolute+"'}}")
	c, err := LoadConfig(path)
	require.NoError(t, err)
	assert.Equal(t, TLSConfig{Cert: filepath.Join(filepath.Dir(path), "tls", "shop.pem"), Key: absolute}, c.Transport.TLS)
}

func TestConfigFileLimit(t *testing.T) {
	full := configBase + strings.Repeat("#", 1<<20-len(configBase))
	_, err := LoadConfig(configWrite(t, full))
	require.NoError(t, err)

	path := configWrite(t, full+"#")
	_, err = LoadConfig(path)
	assert.ErrorContains(t, err, path+" is over the limit of 1 MiB")
}

func TestConfigUnreadableFile(t *testing.T) {
	_, err := LoadConfig("testdata/missing.yaml")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = LoadConfig("testdata")
	assert.ErrorContains(t, err, "testdata")
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	clean := configRead(t, "testdata/full.yaml")
	want := configResolved(t, clean)
	assert.Equal(t, RetryConfig{4, 500 * time.Millisecond, 1.5, 90 * time.Second, []time.Duration{time.Minute, time.Hour, 36 * time.Hour}}, want.Retry)
	assert.Equal(t, 720*time.Hour, want.Handlers["inventory"].Queue.TTL)
	assert.Equal(t, 32, want.Handlers["inventory"].Concurrency)
	assert.Equal(t, Bytes(512_000), want.Limits.Payload)

	swap := func(old, with string) string { return strings.ReplaceAll(clean, old, with) }
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(swap("\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for name, file := range map[string]struct{ text, problem string }{
		"byte order mark":     {text: "\uFEFF" + clean},
		"UTF-16 LE":           {text: utf16(unicode.LittleEndian, unicode.UseBOM)},
		"UTF-16 BE":           {text: utf16(unicode.BigEndian, unicode.UseBOM)},
		"CRLF":                {text: swap("\n", "\r\n")},
		"no final newline":    {text: strings.TrimSpace(clean)},
		"trailing blanks":     {text: swap("\n", " \t\n")},
		"tab after the colon": {text: swap(": ", ":\t")},
		"document marks":      {text: "---\n" + clean + "---\n"},
		"quoted number":       {text: swap("checks: 20", `checks: "20"`)},
		"quoted fraction":     {text: swap("1.5", "'1.5'")},
		"leading zero":        {text: swap("checks: 20", "checks: 020")},
		"yes for true":        {text: swap("true", "Yes")},
		"hours for days":      {text: swap("30d", "720h")},
		"spaced units":        {text: swap("90s", "1m 30 s")},

		"tab indentation":    {swap("\n  ", "\n\t"), "m.yaml:4: not valid YAML (found character that cannot start any token): indent evenly with spaces, not tabs"},
		"UTF-16 with no BOM": {utf16(unicode.LittleEndian, unicode.IgnoreBOM), "save the file as plain text in UTF-8"},
		"Latin-1":            {swap("é", "\xe9"), "save the file as plain text in UTF-8"},
		"no-break space":     {swap("service: ", "service:\u00a0"), "replace the no-break space on line 2"},
		"Markdown fence":     {"```yaml\n" + clean + "```\n", "remove any ``` line"},
		"decimal comma":      {swap("1.5", "1,5"), "m.yaml:33: retry.factor: must be a number, such as 2 or 1.5"},
	} {
		t.Run(name, func(t *testing.T) {
			require.NotEqual(t, clean, file.text)
			if file.problem == "" {
				assert.Equal(t, want, configResolved(t, file.text))
				return
			}
			_, err := configParse(file.text)
			assert.ErrorContains(t, err, file.problem)
		})
	}
}

// FuzzConfig holds that an error names the file, and that what loads is valid and prints as a file that loads.
func FuzzConfig(f *testing.F) {
	for _, name := range []string{"minimal", "shop", "full"} {
		f.Add(configRead(f, "testdata/"+name+".yaml"))
	}
	f.Add(configBase + "x-a: &a {timeout: 1.5d}\nhandlers: {a: *a, b: {<<: [*a], retry: {later: []}}}")
	f.Add(configBase + "handlers: &a {<<: *a}")
	f.Add("\xff\xfes\x00:\x00 \x00$\x00{\x00")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := configParse(text)
		if err != nil {
			for line := range strings.Lines(err.Error()) {
				require.True(t, strings.HasPrefix(line, "m.yaml:"), line)
			}
			return
		}
		resolved, err := c.resolve()
		require.NoError(t, err)
		again, err := resolved.resolve()
		require.NoError(t, err)
		require.Equal(t, resolved.String(), again.String())
		_, err = c.MarshalJSON()
		require.NoError(t, err)

		// A hidden URL need not be a valid one.
		c.Redis.URL, c.Alerts.Webhook, c.Transport = "", "", TransportConfig{}
		require.Equal(t, c.redacted().Retry, configResolved(t, c.String()).Retry)
	})
}
