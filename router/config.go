package router

import "time"

// Config tunes a [Router]. Only Service and Database.Driver are required: a zero field means its default, and a negative one is refused.
// Each field's tag is its key in the file that [LoadConfig] reads.
// What decides correctness, such as order and versions, is an option in code instead.
type Config struct {
	// Service owns its outbox rows and handlers. Several services may share a database.
	// Like every name, it has 1 to 100 characters of A-Z a-z 0-9 _ . : -
	Service   string          `yaml:"service"`
	Database  DatabaseConfig  `yaml:"database"`
	Transport TransportConfig `yaml:"transport"`
	Redis     RedisConfig     `yaml:"redis"`
	Retry     RetryConfig     `yaml:"retry"`
	Outbox    OutboxConfig    `yaml:"outbox"`
	Prepared  PreparedConfig  `yaml:"prepared"`
	Retention RetentionConfig `yaml:"retention"`
	Limits    LimitsConfig    `yaml:"limits"`
	Healing   HealingConfig   `yaml:"healing"`
	Reconcile ReconcileConfig `yaml:"reconcile"`
	Alerts    AlertsConfig    `yaml:"alerts"`
	Redact    RedactConfig    `yaml:"redact"`

	// Encryption seals topics. Default: none.
	Encryption EncryptionConfig `yaml:"encryption"`

	// Lease is how long a silent instance keeps its messages before others take over. Default 15s, at least 100ms.
	Lease time.Duration `yaml:"lease"`
	// Drain is how long running handlers get to finish at shutdown. Default 30s.
	Drain time.Duration `yaml:"drain"`

	// Topics and Handlers hold settings by the name in the code. Status reports a name that nothing uses.
	Topics   map[string]TopicConfig   `yaml:"topics"`
	Handlers map[string]HandlerConfig `yaml:"handlers"`
}

// Bytes is a size. A config file may write it as 4MiB, 512KB or a plain number.
type Bytes int

// Rate is a number of events in a second, from one a day to 1000000 a second. A config file writes it as 20/s, 100/m or 500/h.
//
// As a handler's limit, it can be exceeded by a fifth within one second. To keep that bound, a rate below 5/s runs up to a tenth slower.
// A duplicate uses a start too, and an idle handler saves none for later.
type Rate float64

// DatabaseConfig describes the service's own database.
type DatabaseConfig struct {
	// Driver is "mysql" (MariaDB too), "postgres" or "sqlite". Required.
	Driver string `yaml:"driver"`
	// DSN is used by [DatabaseConfig.Open], and so by the CLI. [New] takes the application's own pool. Default: none.
	DSN string `yaml:"dsn"`
	// Schema holds Millrace's tables, whatever a connection's search path is. On MySQL it is a database on the same server.
	// It must exist. Default: the connection's own.
	Schema string `yaml:"schema"`
	// SkipMigrations makes [New] check the schema instead of updating it.
	SkipMigrations bool `yaml:"skip_migrations"`
	// MaxHandlerConnections bounds the open transactions of all the handlers of a process, who share it fairly.
	// Default: a quarter of the server's connection limit, and at most three quarters of the pool. It must be smaller than the pool. SQLite always has one.
	MaxHandlerConnections int `yaml:"max_handler_connections"`
	// Notify says whether a router from package pgxrouter, or with pgxrouter.Notify, wakes other processes with LISTEN and NOTIFY. Other routers only poll.
	// It is "auto", "always" or "never". Default "auto", which notifies but does not listen through a pooler.
	Notify string `yaml:"notify"`
}

// TransportConfig chooses how messages travel. The keys of the other kinds are ignored, so that
// switching is one line.
type TransportConfig struct {
	// Kind is "sql", "amqp", or one that was passed to [WithTransports]: "kafka", "rocketmq", "nats", "redis" or your own.
	// Default "sql". It is required beside a URL.
	Kind string `yaml:"kind"`
	// URL is the broker, and its scheme is the kind, with an s after it for TLS. URLs lists further nodes of its cluster, tried in turn.
	URL  string   `yaml:"url"`
	URLs []string `yaml:"urls"`
	// TLS adjusts connections whose URL asks for TLS, such as amqps:// or kafkas://.
	TLS TLSConfig `yaml:"tls"`
	// Partitions is how many a topic gets when Millrace creates it. Default 8 on Kafka, and 4 queues on RocketMQ. At most 1024.
	Partitions int `yaml:"partitions"`
	// Replicas is how many a topic gets when Millrace creates it on Kafka or NATS. Default 3, or fewer in a smaller cluster.
	// At most 100, and 5 on NATS.
	Replicas int `yaml:"replicas"`
	// QueueType is that of AMQP queues: "quorum" or "classic". Default "quorum".
	QueueType string `yaml:"queue_type"`

	// Driver and DSN name a database that several services share as their SQL bus.
	// Default: the service's own database.
	Driver string `yaml:"driver"`
	DSN    string `yaml:"dsn"`
	// Schema is [DatabaseConfig.Schema] for the bus.
	Schema string `yaml:"schema"`
}

// TLSConfig names PEM files. Default: the system's roots and no client certificate.
type TLSConfig struct {
	// CA holds the trusted roots.
	CA string `yaml:"ca"`
	// Cert and Key are the client's certificate and its private key. Set both or neither.
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	// ServerName is the name expected in the broker's certificate. Default: the URL's host.
	ServerName string `yaml:"server_name"`
}

// RedisConfig puts Redis in front of the inbox, to answer duplicates without the database.
type RedisConfig struct {
	// URL is a redis:// or rediss:// URL. Default: no Redis.
	URL string `yaml:"url"`
	// Mode is "single", "cluster" or "sentinel". For the last two, the URL lists further nodes as ?addr=HOST:PORT,
	// and a sentinel's names its primary as master_name. Default "single".
	Mode string `yaml:"mode"`
	// TTL is how long Redis remembers a message. Default 24h, and at most Retention.Inbox.
	TTL time.Duration `yaml:"ttl"`
}

// RetryConfig says how often a failing message is tried before it is poison.
type RetryConfig struct {
	// Attempts is how many come close together, counting the first. Default 3.
	Attempts int `yaml:"attempts"`
	// Initial is the first pause between them. Default 1s, or Max if that is shorter.
	Initial time.Duration `yaml:"initial"`
	// Factor multiplies each further pause. Default 2, at least 1.
	Factor float64 `yaml:"factor"`
	// Max caps the pause. Default 10s, or Initial if that is longer.
	Max time.Duration `yaml:"max"`
	// Later adds one more attempt after each of its pauses.
	// Nil means 5m, 5m, 5m; empty means none.
	Later []time.Duration `yaml:"later"`
}

// OutboxConfig tunes the forwarder and direct sends.
type OutboxConfig struct {
	// BatchBytes bounds one send, and so the forwarder's memory: it holds up to 3 batches, or 7 while a broker is slow. Default 8MiB.
	BatchBytes Bytes `yaml:"batch_bytes"`
	// UnroutableFor is how long a message waits for a subscriber before it is poison. Default 1h.
	UnroutableFor time.Duration `yaml:"unroutable_for"`
	// Probe is how often degraded publishing checks whether the transport is back. Default 10s.
	Probe time.Duration `yaml:"probe"`
}

// PreparedConfig schedules the checks of prepared messages that got no answer.
type PreparedConfig struct {
	// FirstCheck is the wait before the first check. Default 6s.
	FirstCheck time.Duration `yaml:"first_check"`
	// Interval is the wait between checks. Default 30s.
	Interval time.Duration `yaml:"interval"`
	// Checks is how many are made before the message is poison. Default 15.
	Checks int `yaml:"checks"`
	// Concurrency is how many checks an instance runs at once. Default 10, at most 10000.
	Concurrency int `yaml:"concurrency"`
}

// RetentionConfig says how long finished records are kept. Waiting messages and open poison never expire.
type RetentionConfig struct {
	// Inbox is how long a duplicate is recognised. It must outlast History. Default 30d.
	Inbox time.Duration `yaml:"inbox"`
	// History is how long a sent message can be traced and resent. Default 7d, or half of Inbox if that is shorter.
	History time.Duration `yaml:"history"`
	// Resolved covers settled poison, decisions on prepared messages, ended sagas and jobs, and the audit log. Default 30d.
	Resolved time.Duration `yaml:"resolved"`
}

// LimitsConfig bounds messages.
type LimitsConfig struct {
	// Payload is the largest payload. Default 4MiB, at most 1GiB.
	Payload Bytes `yaml:"payload"`
}

// ReconcileConfig schedules the search for messages that were sent and never consumed.
type ReconcileConfig struct {
	// Every is the time between searches. Default: never.
	Every time.Duration `yaml:"every"`
	// After is how long a message may be under way before it counts as missing. Default 10m. It must be shorter than Retention.History.
	After time.Duration `yaml:"after"`
	// Resend sends what is missing again, instead of only logging it. It needs Every.
	Resend bool `yaml:"resend"`
}

// AlertsConfig says where incidents are announced.
type AlertsConfig struct {
	// Webhook is the URL that alerts are posted to. Default: none.
	Webhook string `yaml:"webhook"`
	// Format is "json", "slack", "dingtalk" or "wecom". Default "json". It needs Webhook.
	Format string `yaml:"format"`
	// Lag is how long a due message may wait before that is an incident. Default 30s.
	Lag time.Duration `yaml:"lag"`
}

// TopicConfig maps a topic onto a broker. The SQL transport ignores it.
type TopicConfig struct {
	// Exchange receives the topic's messages on AMQP. Default: the topic's name.
	Exchange string `yaml:"exchange"`
	// ExchangeType is "fanout", "direct" or "topic". Default "fanout".
	ExchangeType string `yaml:"exchange_type"`
	// RoutingKey is used to publish and to bind. Default: none. It needs ExchangeType, unless the exchange is Existing.
	// It and Exchange have at most 255 bytes.
	RoutingKey string `yaml:"routing_key"`
	// Existing says that someone else owns the exchange or the topic, so Millrace does not create it.
	Existing bool `yaml:"existing"`
	// Name is the topic's name on a linked broker, such as Kafka. Default: one that the backend derives.
	Name string `yaml:"name"`
	// Compacted lets handlers read a Kafka topic that keeps only the last message of each key. What it drops is not healed.
	Compacted bool `yaml:"compacted"`
}

// HandlerConfig tunes one handler.
type HandlerConfig struct {
	// Concurrency is how many messages an instance handles at once. Default 10, at most 10000.
	Concurrency int `yaml:"concurrency"`
	// Timeout ends the context of one attempt. Default 30s.
	Timeout time.Duration `yaml:"timeout"`
	// Prefetch is how many messages an instance holds, running or about to.
	// Default: four times Concurrency, or twice what it can run in groups or batches, and less under a low Rate. At most 65535.
	Prefetch int `yaml:"prefetch"`
	// PrefetchBytes bounds the size of the messages held from the handler's SQL queue, and of those from the transport. Default 32MiB.
	PrefetchBytes Bytes `yaml:"prefetch_bytes"`
	// MaxStored bounds the messages that are copied from a broker or a bus and wait for their turn, over all instances.
	// Those behind a held key do not count. The rest of the backlog stays in the transport. Default 10000, at most 1000000.
	// It is not exact: each instance can exceed it by a tenth, and two batches of 500. Replays, resends and a backfill are stored regardless.
	MaxStored int `yaml:"max_stored"`
	// Backfill is how much of the database's history the handler gets at its first registration, ahead of live messages.
	// It must not be longer than Retention.History. Default: none.
	Backfill time.Duration `yaml:"backfill"`
	// Retry overrides the fields of Config.Retry that it sets.
	Retry RetryConfig `yaml:"retry"`
	// Queue adjusts the handler's AMQP queue. Other transports ignore it.
	Queue QueueConfig `yaml:"queue"`
	// Group adjusts the handler's consumer group on a linked broker, such as Kafka. Other transports ignore it.
	Group GroupConfig `yaml:"group"`
	// Rate is how many attempts may start in a second, over all instances. Default: no limit.
	Rate Rate `yaml:"rate"`
	// MaxRunning is how many messages may run at once, over all instances. Default: no limit.
	MaxRunning int `yaml:"max_running"`
	// PerTenant limits each tenant by itself. The messages with no tenant are one tenant.
	PerTenant TenantConfig `yaml:"per_tenant"`
	// Batch describes the batches of a [Topic.HandleBatch] handler.
	Batch BatchConfig `yaml:"batch"`
	// Breaker stops the handler while its attempts keep failing. In code it is off unless one of its fields is set.
	// In a file, "breaker: {}" gives the default one.
	Breaker BreakerConfig `yaml:"breaker"`
}

// TenantConfig limits one tenant of a handler, over all instances. Default: no limit.
type TenantConfig struct {
	// Rate is how many attempts may start in a second.
	Rate Rate `yaml:"rate"`
	// MaxRunning is how many messages may run at once.
	MaxRunning int `yaml:"max_running"`
}

// BatchConfig says when a batch starts.
type BatchConfig struct {
	// Size is the most messages in a batch, up to 1000. Default 100.
	Size int `yaml:"size"`
	// Wait is how long a message waits for its batch to fill, up to 3s. Default 20ms.
	Wait time.Duration `yaml:"wait"`
}

// BreakerConfig describes a handler's breaker. While that is open, the handler runs only one message
// at a time, as a probe, and closes the breaker when one succeeds. No message uses an attempt meanwhile.
type BreakerConfig struct {
	// Failures is how many failures or outages in a row, in one instance, open the breaker for all instances. Default 10.
	Failures int `yaml:"failures"`
	// Probe is the pause between probes. Default 5s.
	Probe time.Duration `yaml:"probe"`
}

// QueueConfig adjusts an AMQP queue. What the broker drops because of it lands in the poison store.
// An ordered handler cannot have a TTL, "drop-head" or a DeliveryLimit.
type QueueConfig struct {
	// Name is the queue's name. Default "service/handler", and "service/handler/ordered" for an ordered handler.
	Name string `yaml:"name"`
	// Existing says that someone else owns the queue, so Millrace neither declares nor binds it. The fields below must then be zero.
	Existing bool `yaml:"existing"`
	// TTL is how long a message may wait in the queue, from 1ms to 3650d. Default: for ever.
	TTL time.Duration `yaml:"ttl"`
	// MaxLength bounds the queue. Default: no bound.
	MaxLength int `yaml:"max_length"`
	// Overflow is what a full queue does: "reject-publish" keeps new messages in the outbox,
	// and "drop-head" dead-letters the oldest. Default "reject-publish".
	Overflow string `yaml:"overflow"`
	// DeliveryLimit is how often a quorum queue redelivers a message. Default: without end.
	DeliveryLimit int `yaml:"delivery_limit"`
}

// GroupConfig adjusts a consumer group.
type GroupConfig struct {
	// Name is the group's name. Default: one that the backend derives from the service and the handler.
	Name string `yaml:"name"`
	// Existing says that someone else owns the group, so Millrace neither creates nor deletes it.
	Existing bool `yaml:"existing"`
}
