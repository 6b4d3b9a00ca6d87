package router

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConfigProblemsNameFileLineAndFix(t *testing.T) {
	const kafka = "transport: {kind: kafka, url: kafka://mq}\n"
	const broker = "transport: {kind: amqp, url: amqp://mq}\n"
	for text, want := range map[string]string{
		"retry:\n  atempts: 3":                       "4: retry.atempts: unknown key: did you mean attempts?",
		"redis:\n  url: ${NOWHERE}":                  "4: redis.url: environment variable NOWHERE is not set: export it",
		"lease: 30":                                  "3: lease: has no unit: add ms, s, m, h or d",
		"retry:\n  later:\n  - 5m\n  - '5'":          "6: retry.later[1]: has no unit",
		"retry:\n  later:":                           "4: retry.later: must be a list: write [a, b], or [] for none",
		"retry: {later: [-1s]}":                      "3: retry.later[0]: must not be negative",
		"retry: {attempts: 0}":                       "3: retry.attempts: must be more than 0; leave it out for the default",
		"retry: {factor: 0.5}":                       "3: retry.factor: must be a number of 1 or more",
		"retry: {initial: 5s, max: 1s}":              "3: retry.max: is shorter than retry.initial",
		"lease: 1ms":                                 "3: lease: is too short to be renewed in time: use 100ms or more",
		"limits: {payload: 2GiB}":                    "3: limits.payload: must be at most 1GiB",
		"retention: {history: 30d}":                  "3: retention.history: must be shorter than retention.inbox (30d)",
		"outbox: {batch: 50}":                        "3: outbox.batch: is no longer a setting: remove it",
		"outbox: {senders: 8}":                       "3: outbox.senders: is no longer a setting: remove it",
		"outbox: {refusals: 1}":                      "3: outbox.refusals: is no longer a setting: remove it",
		"redis: {ttl: 31d}":                          "3: redis.ttl: must be at most retention.inbox (30d)",
		"redis: {url: 'cache:6379'}":                 "3: redis.url: must start with redis:// or rediss://",
		`redis: {url: "redis://cache\n"}`:            "3: redis.url: ends in a space or a line break: remove it",
		"redis: {url: 'redis://u:12/34@cache'}":      "3: redis.url: has an @ after its host: percent-encode",
		"reconcile: {resend: true}":                  "3: reconcile.every: is required with reconcile.resend",
		"reconcile: {every: 1h, after: 8d}":          "3: reconcile.after: must be shorter than retention.history (7d)",
		"alerts: {webhook: http://a, format: xml}":   "3: alerts.format: must be one of json, slack, dingtalk, wecom",
		"handlers:\n  two words: {}":                 `4: handlers."two words": needs a handler name of 1 to 100 characters`,
		"handlers:\n  a.b: {concurrency: 10001}":     `4: handlers."a.b".concurrency: must be at most 10000`,
		"transport: {url: amqp://mq}":                "3: transport.kind: is required beside a broker's URL",
		"transport: {kind: '${EMPTY}'}":              "3: transport.kind: is empty",
		"transport: {kind: amqp}":                    "3: transport.url: is required when kind is amqp",
		"transport: {kind: ampq, url: amqp://mq}":    "3: transport.kind: must be one of sql, amqp, kafka, rocketmq, nats, redis",
		"transport: {kind: kafka}":                   "3: transport.url: is required when kind is kafka: write kafka://HOST:PORT",
		"transport: {kind: kafka, url: amqp://mq}":   "3: transport.url: must start with kafka:// or kafkas://",
		kafka + "topics: {a: {name: '${EMPTY}'}}":    "4: topics.a.name: is empty",
		kafka + "handlers: {a: {group: {name: ''}}}": "4: handlers.a.group.name: is empty",
		"transport: {driver: mysql, dsn: ''}":        "3: transport.dsn: is empty",
		"transport: {kind: sql, tls: {crt: a}}":      "3: transport.tls.crt: unknown key: did you mean cert?",
		broker + "topics: {a: {exchange_type: x}}":   "4: topics.a.exchange_type: must be one of fanout, direct, topic",

		"transport: {kind: amqp, url: amqp://mq, tls: {ca: a}}":                     "3: transport.url: would connect without TLS",
		"transport: {kind: amqp, url: amqps://mq, tls: {cert: a}}":                  "3: transport.tls.key: is required with cert",
		"transport: {kind: amqp, url: amqps://mq, tls: {ca: '-----BEGIN X'}}":       "3: transport.tls.ca: holds PEM text",
		broker + "handlers: {a: {queue: {existing: true, overflow: drop-head}}}":    "4: handlers.a.queue.existing: leaves the queue as its owner declared it",
		broker + "handlers:\n  a: {queue: {name: q}}\n  b: {queue: {name: q}}":      "6: handlers.b.queue.name: is also the queue of handlers.a",
		broker + "handlers: {a: {queue: {name: " + strings.Repeat("q", 256) + "}}}": "4: handlers.a.queue.name: is longer than the 255 bytes",
	} {
		_, err := configParse(configBase + text)
		if assert.ErrorContains(t, err, "m.yaml:"+want, text) {
			assert.NotContains(t, err.Error(), "\n", "one mistake is one problem")
		}
	}
}

func TestAnEmptyBreakerIsTheDefaultOne(t *testing.T) {
	c := configResolved(t, configBase+"x-safe: &safe {breaker: {}}\nhandlers:\n  a.b: {breaker: {}}\n  bare:\n    breaker:\n  merged: {<<: *safe}\n  none: {}")
	for _, name := range []string{"a.b", "bare", "merged"} {
		assert.Equal(t, BreakerConfig{Failures: 10, Probe: 5 * time.Second}, c.handler(name).Breaker, name)
	}
	assert.Zero(t, c.handler("none").Breaker)
}

func TestASettingThatWouldDoNothingIsRefused(t *testing.T) {
	const broker = "transport: {kind: amqp, url: amqp://mq}\n"
	for text, want := range map[string]string{
		"alerts: {webhook: '${EMPTY}'}":                                   "alerts.webhook: is empty",
		"alerts: {format: slack}":                                         "alerts.webhook: is required with alerts.format",
		"transport: {schema: bus}":                                        "transport.schema: is for a shared bus",
		"reconcile: {}":                                                   "reconcile.every: is required",
		"reconcile: {after: 1h}":                                          "reconcile.every: is required",
		"transport: {kind: amqp, url: amqp://mq, tls: {}}":                "transport.url: would connect without TLS: use amqps://",
		"transport: {kind: kafka, url: kafka://mq, tls: }":                "transport.url: would connect without TLS: use kafkas://",
		"transport: {kind: amqp, url: amqps://mq, tls: {ca: '${EMPTY}'}}": "transport.tls.ca: is empty",
		broker + "handlers: {a: {queue: {name: '${EMPTY}'}}}":             "handlers.a.queue.name: is empty",
		broker + "topics: {a: {exchange: ''}}":                            "topics.a.exchange: is empty",
		broker + "topics: {a: {routing_key: eu}}":                         "topics.a.exchange_type: is required with routing_key",
	} {
		_, err := configParse(configBase + text)
		if assert.ErrorContains(t, err, want, text) {
			assert.NotContains(t, err.Error(), "\n", "one mistake is one problem")
		}
	}
}

func TestConfigInCodeListsEveryProblem(t *testing.T) {
	_, err := Config{Drain: -1}.resolve()
	assert.EqualError(t, err, `config: service: needs a service name of 1 to 100 characters of A-Z a-z 0-9 _ . : -
config: database.driver: must be set to one of mysql (for MariaDB too), postgres, sqlite
config: drain: must be more than 0; leave it out for the default`)
}

func TestConfigLaterEmptyIsNoneAndAbsentIsInherited(t *testing.T) {
	const handlers = "handlers: {none: {retry: {later: []}}, own: {retry: {later: [1h]}}, absent: {retry: {attempts: 1}}}\n"
	for top, inherited := range map[string][]time.Duration{
		"":                     {5 * time.Minute, 5 * time.Minute, 5 * time.Minute},
		"retry: {later: []}":   {},
		"retry: {later: [1s]}": {time.Second},
	} {
		c := configResolved(t, configBase+handlers+top)
		assert.Equal(t, inherited, c.Retry.Later)
		assert.Equal(t, inherited, c.handler("absent").Retry.Later)
		assert.Equal(t, inherited, c.handler("unlisted").Retry.Later)
		assert.Empty(t, c.handler("none").Retry.Later)
		assert.Equal(t, []time.Duration{time.Hour}, c.handler("own").Retry.Later)
	}
}

func TestConfigDefaultsGiveWayToWhatIsSet(t *testing.T) {
	c := configResolved(t, configBase+"retention: {inbox: 2h}\nretry: {initial: 1m}\nhandlers: {quick: {retry: {max: 5s}}}")
	assert.Equal(t, time.Hour, c.Retention.History)
	assert.Equal(t, 2*time.Hour, c.Redis.TTL)
	assert.Equal(t, time.Minute, c.Retry.Max)
	assert.Equal(t, 5*time.Second, c.handler("quick").Retry.Initial)
}

func TestConfigTransportIsOneLine(t *testing.T) {
	const rest = ", url: '${NOWHERE}'}\ntopics: {a: {exchange: b}}\nhandlers: {a: {queue: {ttl: '${NOWHERE}'}}}"
	c := configResolved(t, configBase+"transport: {kind: sql"+rest)
	assert.Equal(t, TransportConfig{Kind: "sql"}, c.Transport)
	assert.Empty(t, c.Topics)

	c = configResolved(t, configBase+"transport: {kind: kafka, url: kafka://mq, queue_type: '${NOWHERE}'}\n"+
		"topics: {a: {exchange: '${NOWHERE}', name: A}}\nhandlers: {a: {queue: {ttl: '${NOWHERE}'}, group: {name: G}}}")
	assert.Equal(t, TransportConfig{Kind: "kafka", URL: "kafka://mq"}, c.Transport)
	assert.Equal(t, TopicConfig{Name: "A"}, c.Topics["a"])
	assert.Equal(t, GroupConfig{Name: "G"}, c.Handlers["a"].Group)

	_, err := configParse(configBase + "transport: {kind: amqp" + rest)
	assert.ErrorContains(t, err, "transport.url: environment variable NOWHERE is not set")
}

func TestConfigResolveLeavesTheCallersCopyAlone(t *testing.T) {
	text := configRead(t, "testdata/full.yaml")
	c, err := configParse(text)
	require.NoError(t, err)
	resolved, err := c.resolve()
	require.NoError(t, err)
	resolved.Retry.Later[0], resolved.Transport.URLs[0] = 0, ""
	clear(resolved.Topics)

	untouched, err := configParse(text)
	require.NoError(t, err)
	assert.Equal(t, untouched, c)
}
