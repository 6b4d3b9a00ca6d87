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
	"kafka": "9092", "rocketmq": "9876", "nats": "4222",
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

// Transports lists the kinds of transport under test: SQL, with the integration build tag also AMQP, Redis and NATS,
// and with the brokers tag also the two that need Java.
func Transports() []string {
	switch {
	case brokers:
		return []string{"sql", "amqp", "kafka", "rocketmq", "redis", "nats"}
	case integration:
		return []string{"sql", "amqp", "redis", "nats"}
	}
	return []string{"sql"}
}

// EachTransport runs test as parallel subtests, on each of the [Transports] with a private database.
// To keep the suite short, only SQL gets every kind of database. Each kind also meets at least one broker.
func EachTransport(t *testing.T, test func(t *testing.T, kind string, database Database)) {
	t.Helper()
	for _, kind := range Transports() {
		drivers := map[string][]string{
			"sql": Drivers(), "amqp": {"sqlite", "mysql"}, "rocketmq": {"mysql"}, "kafka": {"postgres"}, "redis": {"postgres"}, "nats": {"postgres"},
		}[kind]
		if len(drivers) == 0 {
			t.Fatalf("name a database for the transport %s, or no test runs on it", kind)
		}
		for _, driver := range drivers {
			t.Run(kind+"/"+driver, func(t *testing.T) {
				t.Parallel()
				test(t, kind, NewDatabase(t, driver))
			})
		}
	}
}

// LinkBroker returns the URL of a link to a shared broker. Kafka and RocketMQ use it only to find their own addresses.
func LinkBroker(t testing.TB, kind string) (string, *Link) {
	t.Helper()
	return linkURL(t, BrokerURL(t, kind))
}
