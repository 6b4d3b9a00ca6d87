package testenv

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const advice = "run `make integration` or `make integration-brokers`, which start the servers"

// defaultPorts holds the URL schemes that the environment may use.
var defaultPorts = map[string]string{
	"amqp": "5672", "amqps": "5671",
	"kafka": "9092", "rocketmq": "9876",
	"postgres": "5432", "postgresql": "5432",
	"redis": "6379", "rediss": "6379",
}

// AMQPURL returns the URL of a RabbitMQ that other tests share.
func AMQPURL(t testing.TB) string {
	t.Helper()
	return reachable(t, "AMQP_URL")
}

// KafkaURL returns the URL of a Kafka that other tests share.
func KafkaURL(t testing.TB) string {
	t.Helper()
	return reachable(t, "KAFKA_URL")
}

// RocketMQURL returns the URL of the name server of a RocketMQ that other tests share.
func RocketMQURL(t testing.TB) string {
	t.Helper()
	return reachable(t, "ROCKETMQ_URL")
}

// BrokerURL returns the shared server of a kind of transport, or "" for "sql".
func BrokerURL(t testing.TB, kind string) string {
	t.Helper()
	if kind == "sql" {
		return ""
	}
	return reachable(t, strings.ToUpper(kind)+"_URL")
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
		t.Fatal("the URL of a server in the environment must look like scheme://user:password@host:port/path")
	}
	return u
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// brokers is set by the build tag of that name, for the tests that need Java.
var brokers bool

// Brokers lists the kinds of broker under test: AMQP with the integration build tag, and Kafka and RocketMQ with the brokers tag.
func Brokers() (kinds []string) {
	if integration {
		kinds = append(kinds, "amqp")
	}
	if brokers {
		kinds = append(kinds, "kafka", "rocketmq")
	}
	return kinds
}

// Transports lists the kinds of transport under test: SQL and the [Brokers].
func Transports() []string { return append([]string{"sql"}, Brokers()...) }
