//go:build integration

package middleware_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
)

// broker is RabbitMQ behind a link, and a subscription that is not yet declared.
type broker struct {
	*amqp.Backend
	*testenv.Link
	sub backends.Subscription
}

func newBroker(t *testing.T) broker {
	url, link := testenv.LinkAMQP(t)
	b := broker{Link: link, sub: backends.Subscription{Service: testenv.Name(t, service), Handler: handler, Topic: testenv.Name(t, "topic")}}
	b.Backend = must(amqp.New(amqp.Config{URLs: []string{url}, QueueType: "classic", Logger: testenv.Logger(t)}))
	t.Cleanup(func() { assert.NoError(t, b.Backend.Close()) })
	return b
}

func (b broker) declare(t *testing.T) {
	testenv.Eventually(t, "the queue", func() bool { return b.Declare(t.Context(), b.sub) == nil })
}

func (b broker) await(t *testing.T, n int64) {
	testenv.Eventually(t, "the backlog", func() bool { got, err := b.Backlog(t.Context(), b.sub); return err == nil && got == n })
}

func TestPoisonWaitsForAnUndeclaredTopic(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	var answers notes[error]
	result := start(chain(failWith(errBoom), poisonTo(t, sinkFunc(func(f poison.Failure) error {
		err := middleware.PoisonTopic(b.Backend, b.sub.Topic).Add(t.Context(), f)
		answers.add(err)
		return err
	}))), newMessage(t.Context(), "1"))
	testenv.Eventually(t, "two tries", func() bool { return len(answers.all()) >= 2 })
	require.ErrorIs(t, answers.all()[0], backends.ErrUnroutable)
	assert.Empty(t, result)
	b.declare(t)
	require.NoError(t, testenv.Receive(t, result))
	b.await(t, 1)
}

func TestPublisherDegradesAndRecovers(t *testing.T) {
	in, b := onSQLite(t), newBroker(t)
	b.declare(t)
	var last middleware.Outcome
	p := must(middleware.NewConfirmPublisher(b.Backend, middleware.ConfirmPublisherConfig{
		Outbox: newOutbox(t, in), Timeout: m, Probe: 20 * time.Millisecond, Logger: testenv.Logger(t),
		OnOutcome: func(o middleware.Outcome) { last = o },
	}))
	defer p.Close()
	send := func(deadline time.Duration) middleware.Route {
		ctx, cancel := context.WithTimeout(t.Context(), deadline)
		defer cancel()
		route, _ := p.Send(ctx, b.sub.Topic, newMessage(ctx, ""))
		return route
	}
	assert.Equal(t, middleware.Direct, send(m))

	b.HalfOpen()
	assert.Equal(t, middleware.ViaOutbox, send(6*s), "the outbox gets its share of the caller's deadline")
	assert.True(t, p.Degraded())
	assert.Equal(t, middleware.ViaOutbox, send(m))
	assert.Zero(t, last.Tries)
	assert.Equal(t, 2, in.Stored().Queued().Count())

	b.Cut()
	require.NoError(t, in.Pool.Close())
	assert.Empty(t, send(s))
	require.ErrorContains(t, last.Err, "write to the outbox")
	require.ErrorContains(t, last.Err, "send to")

	b.Heal()
	testenv.Eventually(t, "a probe to succeed", func() bool { return !p.Degraded() })
	assert.Equal(t, middleware.Direct, send(m))
	b.await(t, 2)
}
