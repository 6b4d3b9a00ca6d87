//go:build integration

package amqp_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

// fixture is a test's own service and topic on a broker. It deletes what its backends declare.
type fixture struct {
	testing.TB
	url       string
	queueType string
	sub       backends.Subscription
	conn      *amqp091.Connection

	mu       sync.Mutex
	backends []*amqp.Backend
}

func shared(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return on(t, testenv.AMQPURL(t))
}

func eachQueueType(t *testing.T, test func(*fixture)) {
	t.Helper()
	t.Parallel()
	for _, queueType := range []string{"quorum", "classic"} {
		t.Run(queueType, func(t *testing.T) {
			f := shared(t)
			f.queueType = queueType
			test(f)
		})
	}
}

func on(tb testing.TB, url string) *fixture {
	tb.Helper()
	f := &fixture{TB: tb, url: url, queueType: "quorum", sub: backends.Subscription{
		Service: testenv.Name(tb, "service"), Handler: "handler", Topic: testenv.Name(tb, "topic"),
	}}
	tb.Cleanup(f.clean)
	return f
}

func (f *fixture) clean() {
	var queues, exchanges []string
	for _, b := range f.backends {
		assert.NoError(f, b.Close())
		q, e := b.Owned()
		queues, exchanges = append(queues, q...), append(exchanges, e...)
	}
	ch := f.plain()
	for _, queue := range slices.Compact(slices.Sorted(slices.Values(queues))) {
		f.deleteQueue(ch, queue)
	}
	for _, exchange := range slices.Compact(slices.Sorted(slices.Values(exchanges))) {
		assert.NoError(f, ch.ExchangeDelete(exchange, false, false))
	}
	assert.NoError(f, f.conn.Close())
}

func (f *fixture) open(cfg amqp.Config) *amqp.Backend {
	f.Helper()
	if cfg.URLs == nil {
		cfg.URLs = []string{f.url}
	}
	if cfg.Logger == nil {
		cfg.Logger = testenv.Logger(f)
	}
	cfg.QueueType = f.queueType
	b, err := amqp.New(cfg)
	require.NoError(f, err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.backends = append(f.backends, b)
	return b
}

func (f *fixture) withQueue(q amqp.Queue) *amqp.Backend {
	return f.open(amqp.Config{Queues: map[string]amqp.Queue{f.sub.Handler: q}})
}

func (f *fixture) queue() string { return f.sub.Service + "/" + f.sub.Handler }

func (f *fixture) deadLetterQueue() string { return f.sub.Service + "/dead/letters" }

func (f *fixture) handler(name string) backends.Subscription {
	sub := f.sub
	sub.Handler = name
	return sub
}

// declare outlasts a busy broker, on which Declare may run out of time.
func (f *fixture) declare(b *amqp.Backend, sub backends.Subscription) {
	f.Helper()
	testenv.Eventually(f, "the declaration", func() bool {
		err := b.Declare(f.Context(), sub)
		require.NotErrorIs(f, err, backends.ErrRefused)
		return err == nil
	})
}

func (f *fixture) consume(b *amqp.Backend, sub backends.Subscription) <-chan *message.Message {
	f.Helper()
	f.declare(b, sub)
	messages, err := b.Consume(context.Background(), sub)
	require.NoError(f, err)
	return messages
}

func (f *fixture) batch(ids ...string) []backends.Outgoing {
	batch := make([]backends.Outgoing, len(ids))
	for i, id := range ids {
		batch[i] = backends.Outgoing{Topic: f.sub.Topic, Message: message.NewMessage(id, []byte("x"))}
	}
	return batch
}

func (f *fixture) send(b *amqp.Backend, ids ...string) error {
	return errors.Join(b.Send(f.Context(), f.batch(ids...))...)
}

// sendAfterOutage sends as the forwarder does: again, until the broker has it.
func (f *fixture) sendAfterOutage(b *amqp.Backend, ids ...string) {
	f.Helper()
	testenv.Eventually(f, "a send to succeed", func() bool {
		err := f.send(b, ids...)
		require.NotErrorIs(f, err, backends.ErrRefused)
		return err == nil
	})
}

// await acks messages until all the ids have come.
func (f *fixture) await(messages <-chan *message.Message, ids ...string) {
	f.Helper()
	for missing := slices.Clone(ids); len(missing) > 0; {
		msg := testenv.Receive(f, messages)
		require.NotEmpty(f, msg.UUID, "a phantom message")
		missing = slices.DeleteFunc(missing, func(id string) bool { return id == msg.UUID })
		msg.Ack()
	}
}

func (f *fixture) requireUnavailable(err error) {
	f.Helper()
	require.Error(f, err)
	for _, answer := range []error{backends.ErrRefused, backends.ErrUnroutable, backends.ErrFull} {
		require.NotErrorIs(f, err, answer)
	}
}

func numbers(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}
