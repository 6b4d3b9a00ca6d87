package router

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/dsn"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

// The values of keys that offer a choice. The first is the default, except that a driver has none.
var (
	databaseDrivers = []string{"mysql", "postgres", "sqlite"}
	notifyModes     = []string{"auto", notifyAlways, notifyNever}
	transportKinds  = []string{kindSQL, kindAMQP, "kafka", "rocketmq", "nats", "redis"}
	redisModes      = []string{"single", "cluster", "sentinel"}
	alertFormats    = []string{"json", "slack", "dingtalk", "wecom"}
)

const notifyAlways, notifyNever = "always", "never"

// The kinds of transport that are built in.
const kindSQL, kindAMQP = "sql", "amqp"

// configCheck validates a Config and fills its defaults in one pass.
// Its problems never quote a value: a secret pasted under the wrong key is still a secret.
type configCheck struct {
	file     yamlconf.File // zero for a Config built in code
	problems []yamlconf.Problem
	unused   []string // keys of the other transport kinds
}

func (k *configCheck) fail(key, format string, args ...any) {
	k.problems = append(k.problems, yamlconf.Problem{Key: key, Text: fmt.Sprintf(format, args...)})
}

func (k *configCheck) require(ok bool, key, format string, args ...any) {
	if !ok {
		k.fail(key, format, args...)
	}
}

// positive refuses a negative *value, and a zero that is written in a file. It replaces both, and an absent value, by fallback.
func positive[T ~int | ~int64 | ~float64](k *configCheck, key string, value *T, fallback T) {
	if *value < 0 || *value == 0 && k.file.Has(key) {
		k.fail(key, "must be more than 0; leave it out for the default")
	}
	*value = cmp.Or(max(*value, 0), fallback)
}

func (k *configCheck) count(key string, value *int, fallback, most int) {
	positive(k, key, value, fallback)
	k.require(*value <= most, key, "must be at most %d", most)
}

func (k *configCheck) choice(key string, value *string, options []string) {
	if *value != "" {
		k.require(slices.Contains(options, *value), key, "must be one of %s", strings.Join(options, ", "))
	}
	*value = cmp.Or(*value, options[0])
}

func (k *configCheck) driver(key, driver string) {
	k.require(slices.Contains(databaseDrivers, driver), key, "must be set to one of mysql (for MariaDB too), postgres, sqlite")
}

func (k *configCheck) name(key, kind, name string) {
	k.require(envelope.CheckName(kind, name) == nil, key, "needs a %s name of 1 to 100 characters of A-Z a-z 0-9 _ . : -", kind)
}

// url accepts the scheme with or without TLS, such as amqp and amqps.
func (k *configCheck) url(key, text, scheme string) (ok bool) {
	parsed, err := url.Parse(text)
	switch {
	case !hasScheme(text, scheme):
		k.fail(key, "must start with %s:// or %[1]ss://", scheme)
	case strings.TrimSpace(text) != text:
		k.fail(key, "ends in a space or a line break: remove it")
	case err != nil || parsed.Host == "":
		k.fail(key, "is not a valid URL: check the host and port, and %s", dsn.EscapeHint)
	default:
		return true
	}
	return false
}

func (k *configCheck) serverURL(key, text, scheme string) {
	if k.url(key, text, scheme) {
		k.require(!dsn.PasswordSpills(text), key, "has an @ after its host: %s", dsn.EscapeHint)
	}
}

func hasScheme(url, scheme string) bool {
	return strings.HasPrefix(url, scheme+"://") || strings.HasPrefix(url, scheme+"s://")
}
