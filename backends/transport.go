package backends

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"
)

// A Transport is a kind of broker that the config can name. Pass it to router.WithTransports.
type Transport struct {
	// Kind is the value of transport.kind that selects it.
	Kind string
	// New checks the settings and returns a backend, without connecting. Its errors quote no secret.
	New func(Settings) (Backend, error)
}

// Settings is what the router's config says about a [Transport]. A zero field means the backend's default.
type Settings struct {
	// URLs lists the broker's nodes, and may hold a user and a password. There is at least one.
	URLs []string
	// TLS is nil unless the config has transport.tls.
	TLS *tls.Config
	// Service is also the consumer group of the backend's own Subscribe.
	Service string
	// Partitions and Replicas describe the topics that the backend creates.
	Partitions, Replicas int
	// Topics holds settings by the name of a topic, and Groups by the name of one of the service's handlers.
	Topics, Groups map[string]Resource
	// MaxPayload is the service's largest payload, in bytes. Default 4 MiB.
	MaxPayload int
	// Lease is about how long a silent consumer may keep its messages from its peers. Default 15s.
	Lease time.Duration
	// Logger reports outages. Default [slog.Default].
	Logger *slog.Logger
	// Memory is nil if the backend has no database.
	Memory Memory
}

// Memory keeps a backend's notes in the service's database, where they outlive a process, and a broker that is away or wiped.
// All instances of the service share them. `millrace transport retire` deletes the notes about one broker.
type Memory interface {
	// Load returns the notes on a subject.
	Load(ctx context.Context, subject string) (map[Note]int64, error)
	// Save adds or replaces notes, all or none.
	Save(ctx context.Context, subject string, notes map[Note]int64) error
	// Forget deletes the notes on a subject.
	Forget(ctx context.Context, subject string) error
}

// A Note names one number about one broker. Its Name, like a subject, is a short word with no slash.
type Note struct{ Broker, Name string }

// A Resource is a topic or a consumer group in a broker.
type Resource struct {
	// Name is its name in the broker. Default: one that the backend derives.
	Name string
	// Existing says that someone else owns it, so the backend neither creates nor deletes it.
	Existing bool
	// Compacted says that the broker may delete all but the last message of each key from this topic.
	Compacted bool
}

// Traits tells the code above a backend how its transport behaves. The zero value is safe for any transport.
type Traits struct {
	// System is the transport's name in traces, as OpenTelemetry's messaging.system. Default "millrace".
	System string
	// OneQueue says that a handler's ordered and unordered subscriptions are the same queue,
	// so a change of order moves no message.
	OneQueue bool
	// FinalRemove says that no sender can add to a subscription once [Manager.Remove] has returned.
	FinalRemove bool
	// AckDelay is how long an ack usually needs to reach the broker. A message that may have crashed
	// a process rests that long before it runs, so that another crash does not make another copy of it.
	AckDelay time.Duration
}

// TraitsOf returns what the backend says in its method Traits, or the zero value if it has no such method.
func TraitsOf(backend Backend) Traits {
	if described, ok := backend.(interface{ Traits() Traits }); ok {
		return described.Traits()
	}
	return Traits{}
}
