package testenv

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

const advice = "run `make integration`, which starts the servers"

// defaultPorts holds the URL schemes that the environment may use.
var defaultPorts = map[string]string{
	"amqp": "5672", "amqps": "5671",
	"postgres": "5432", "postgresql": "5432",
	"redis": "6379", "rediss": "6379",
}

// AMQPURL returns the URL of a RabbitMQ that other tests share.
func AMQPURL(t testing.TB) string {
	t.Helper()
	return reachable(t, "AMQP_URL")
}

// RedisURL returns the URL of a Redis that other tests share.
func RedisURL(t testing.TB) string {
	t.Helper()
	return reachable(t, "REDIS_URL")
}

func reachable(t testing.TB, variable string) string {
	t.Helper()
	raw := setting(t, variable)
	conn, err := net.DialTimeout("tcp", hostPort(parseURL(t, raw)), patience)
	require.NoError(t, err, "nothing answers at %s: %s", variable, advice)
	_ = conn.Close()
	return raw
}

func setting(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set: %s", variable, advice)
	}
	return value
}

func parseURL(t testing.TB, raw string) *url.URL {
	t.Helper()
	u, err := url.Parse(raw)
	if err != nil || defaultPorts[u.Scheme] == "" {
		// The parser's error would quote the password.
		t.Fatal("AMQP_URL, POSTGRES_URL and REDIS_URL must look like scheme://user:password@host:port/path")
	}
	return u
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// Transports lists the kinds of transport under test: SQL, and with the integration build tag also AMQP.
func Transports() []string {
	if integration {
		return []string{"sql", "amqp"}
	}
	return []string{"sql"}
}
