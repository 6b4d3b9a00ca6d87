package outbox

import (
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
)

// An Option describes one message.
type Option func(*message.Message)

// NewMessage returns a Watermill message with options. Without [ID] it gets a time-ordered UUID.
func NewMessage(payload []byte, opts ...Option) *message.Message {
	msg := message.NewMessage("", payload)
	for _, opt := range opts {
		opt(msg)
	}
	if msg.UUID == "" {
		msg.UUID = envelope.NewID()
	}
	return msg
}

// ID gives the message a business id, such as "PAYMENT:42". Each handler takes one id of a topic
// once, however often it is published.
//
// An empty id counts as none. The message then gets a random one, so publishing it again repeats its
// effect. ID warns of that in [slog.Default]; the router's Topic.RequireID refuses such a message.
func ID(id string) Option {
	if id == "" {
		warnOfEmptyID()
	}
	return func(msg *message.Message) { msg.UUID = id }
}

// emptyIDWarnings has a *rate.Sometimes for each line of code that has passed an empty id.
var emptyIDWarnings sync.Map

func warnOfEmptyID() {
	_, file, line, _ := runtime.Caller(2)
	caller := fmt.Sprint(file, ":", line)
	warning, _ := emptyIDWarnings.LoadOrStore(caller, &rate.Sometimes{Interval: time.Minute})
	warning.(*rate.Sometimes).Do(func() {
		slog.Warn("outbox.ID was given an empty id, so a duplicate of this message would not be recognised", "caller", caller)
	})
}

// Key puts the message in order with the topic's other messages of that key, for ordered handlers.
func Key(key string) Option { return Metadata(envelope.Key, key) }

// Tag labels the message, so that a handler can take only some of a topic.
func Tag(tag string) Option { return Metadata(envelope.Tag, tag) }

// Optional says that it is fine if nobody subscribes. Otherwise such a message waits, then is poison.
func Optional() Option { return Metadata(envelope.Optional, "1") }

// Metadata sets a header. Keys that begin with "millrace_" are reserved.
func Metadata(key, value string) Option {
	return func(msg *message.Message) { msg.Metadata[key] = value }
}

// After delays the message by d, counted on the database's clock from the publish.
// A delayed message stands outside its key's order.
func After(d time.Duration) Option { return Metadata(envelope.After, d.String()) }

// At delays the message until t on the database's clock. It stands outside its key's order.
func At(t time.Time) Option { return Metadata(envelope.At, t.UTC().Format(time.RFC3339Nano)) }

// Deadline is the time, on the database's clock, after which no handler may start on the message.
// A handler that has not handled it by then gets it as poison, so its compensation runs. The zero time sets no deadline.
func Deadline(t time.Time) Option {
	if t.IsZero() {
		return func(*message.Message) {}
	}
	return Metadata(envelope.Deadline, t.UTC().Format(time.RFC3339Nano))
}

// DeadlineAfter is [Deadline], counted from the publish.
func DeadlineAfter(d time.Duration) Option { return Metadata(envelope.DeadlineAfter, d.String()) }
