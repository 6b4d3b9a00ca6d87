package backendtest

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
)

const (
	patience = 30 * time.Second
	quiet    = 200 * time.Millisecond // how long to watch for what must not happen
)

// fixture is one test's backend, service and topic.
type fixture struct {
	*testing.T
	features       Features
	open           Open
	service, topic string
	backend        backends.Backend
}

func newFixture(t *testing.T, features Features, open Open) *fixture {
	t.Helper()
	f := &fixture{T: t, features: features, open: open, service: unique("service"), topic: unique("topic")}
	f.backend = f.another()
	return f
}

func unique(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:12]) }

// another opens one more backend, as a second instance of the service would.
func (f *fixture) another() backends.Backend {
	backend := f.open(f.T, f.service)
	f.Cleanup(func() { assert.NoError(f, backend.Close()) })
	return backend
}

func (f *fixture) subscription(handler string) backends.Subscription {
	return backends.Subscription{Service: f.service, Handler: handler, Topic: f.topic}
}

func (f *fixture) declare(sub backends.Subscription) backends.Subscription {
	f.Helper()
	require.NoError(f, f.backend.Declare(f.Context(), sub))
	return sub
}

// consumer is a running Consume.
type consumer struct {
	*fixture
	messages <-chan *message.Message
	cancel   context.CancelFunc
}

// consume declares the subscription on the backend, and consumes it there.
func (f *fixture) consume(backend backends.Backend, sub backends.Subscription) *consumer {
	f.Helper()
	ctx, cancel := context.WithCancel(f.Context())
	f.Cleanup(cancel)
	require.NoError(f, backend.Declare(ctx, sub))
	messages, err := backend.Consume(ctx, sub)
	require.NoError(f, err)
	return &consumer{f, messages, cancel}
}

func (c *consumer) next() *message.Message {
	c.Helper()
	msg, open := receive(c.T, c.messages)
	require.True(c, open, "the channel closed early")
	return msg
}

// either returns the next message of two consumers and the index of its consumer, or nil if none comes.
func either(first, second *consumer) (msg *message.Message, from int) {
	select {
	case msg = <-first.messages:
	case msg = <-second.messages:
		from = 1
	case <-time.After(patience):
	}
	return msg, from
}

// take acks n messages and returns their ids.
func (c *consumer) take(n int) []string {
	c.Helper()
	ids := make([]string, n)
	for i := range ids {
		msg := c.next()
		ids[i] = msg.UUID
		msg.Ack()
	}
	return ids
}

func (c *consumer) requireQuiet() {
	c.Helper()
	select {
	case msg := <-c.messages:
		require.Failf(c, "unexpected delivery", "%+v", msg)
	case <-time.After(quiet):
	}
}

// stop ends the consumer's context and waits for its channel to close.
func (c *consumer) stop() {
	c.Helper()
	c.cancel()
	c.awaitClose()
}

func (c *consumer) awaitClose() {
	c.Helper()
	for open := true; open; {
		_, open = receive(c.T, c.messages)
	}
}

func receive[T any](t *testing.T, c <-chan T) (value T, open bool) {
	t.Helper()
	select {
	case value, open = <-c:
	case <-time.After(patience):
		require.FailNow(t, "nothing happened in "+patience.String())
	}
	return value, open
}

// send sends messages to the fixture's topic, as one batch.
func (f *fixture) send(messages ...*message.Message) {
	f.Helper()
	for _, err := range f.backend.Send(f.Context(), to(f.topic, messages...)) {
		require.NoError(f, err)
	}
}

func to(topic string, messages ...*message.Message) []backends.Outgoing {
	batch := make([]backends.Outgoing, len(messages))
	for i, msg := range messages {
		batch[i] = backends.Outgoing{Topic: topic, Message: msg}
	}
	return batch
}

// numbered returns n messages with the ids prefix0, prefix1 and so on.
func numbered(prefix string, n int) message.Messages {
	messages := make(message.Messages, n)
	for i := range messages {
		messages[i] = message.NewMessage(prefix+strconv.Itoa(i), []byte("x"))
	}
	return messages
}
