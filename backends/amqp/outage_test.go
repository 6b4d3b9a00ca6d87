//go:build integration

package amqp_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestStartWithTheBrokerDown(t *testing.T) {
	f := shared(t)
	url, link := testenv.LinkAMQP(t)
	link.Cut()
	log := newLog()
	b := f.open(amqp.Config{URLs: []string{url}, Logger: log.Logger})
	idle := f.handler("idle")
	f.requireUnavailable(b.Declare(t.Context(), f.sub))
	f.requireUnavailable(b.Declare(t.Context(), idle))
	messages, err := b.Consume(t.Context(), f.sub)
	require.NoError(t, err)
	f.requireUnavailable(f.send(b, "early"))
	f.requireUnavailable(b.Ping(t.Context()))

	link.Heal()
	f.sendAfterOutage(b, "late")
	f.await(messages, "late")
	assert.Equal(t, "late", f.plainReceive(f.sub.Service+"/idle").MessageId, "it was declared before the first send")
	assert.Equal(t, 1, strings.Count(log.String(), "unreachable"), log.String())
}

func TestFailOverAListOfURLs(t *testing.T) {
	f := shared(t)
	deadURL, dead := testenv.LinkAMQP(t)
	firstURL, first := testenv.LinkAMQP(t)
	secondURL, second := testenv.LinkAMQP(t)
	dead.Cut()
	second.Cut()
	b := f.open(amqp.Config{URLs: []string{deadURL, firstURL, secondURL}})
	messages := f.consume(b, f.sub)
	require.NoError(t, f.send(b, "held"))
	held := testenv.Receive(t, messages)

	second.Heal()
	first.Cut()
	testenv.Receive(t, held.Context().Done())
	held.Ack() // too late
	f.sendAfterOutage(b, "new")
	f.await(messages, "held", "new")
}

func TestASilentBrokerIsGivenUp(t *testing.T) {
	f := shared(t)
	silentURL, silent := testenv.LinkAMQP(t)
	b := f.open(amqp.Config{URLs: []string{silentURL + "?heartbeat=2", f.url}})
	messages := f.consume(b, f.sub)
	require.NoError(t, b.Ping(t.Context()))

	silent.HalfOpen()
	f.sendAfterOutage(b, "a")
	f.await(messages, "a")
}

// Modelled on https://github.com/rabbitmq/amqp091-go/issues/178
func TestALinkThatStopsReading(t *testing.T) {
	f := shared(t)
	url, link := testenv.LinkAMQP(t)
	// No heartbeat comes to the rescue.
	b := f.open(amqp.Config{URLs: []string{url + "?heartbeat=600"}})
	messages := f.consume(b, f.sub)
	require.NoError(t, f.send(b, "a"))
	held := testenv.Receive(t, messages)

	link.Stall()
	held.Ack()
	f.requireSendAndCloseReturn(b)
}

// requireSendAndCloseReturn sends more than the sockets can buffer to a broker that does not read.
func (f *fixture) requireSendAndCloseReturn(b *amqp.Backend) {
	f.Helper()
	batch, payload := f.batch(numbers(64)...), make([]byte, 512<<10)
	for _, out := range batch {
		out.Message.Payload = payload
	}
	for range 2 { // the second finds the first one's write still stuck
		ctx, cancel := context.WithTimeout(f.Context(), 500*time.Millisecond)
		answers := testenv.Receive(f, background(func() []error { return b.Send(ctx, batch) }))
		cancel()
		f.requireUnavailable(answers[len(answers)-1])
	}
	patient := background(func() error { return errors.Join(b.Send(f.Context(), batch)...) })
	require.NoError(f, testenv.Receive(f, background(b.Close)))
	f.requireUnavailable(testenv.Receive(f, patient))
}

func background[T any](fn func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- fn() }()
	return result
}

func TestNoPasswordInLogsOrErrors(t *testing.T) {
	f := shared(t)
	const password = "s3cr3t"
	linked, link := testenv.LinkAMQP(t)
	link.Cut()
	for raw, cause := range map[string]string{f.url: "username or password", linked: "refused"} {
		u, err := url.Parse(raw)
		require.NoError(t, err)
		u.User = url.UserPassword("stranger", password+"@/?")
		log := newLog()
		b := f.open(amqp.Config{URLs: []string{u.String() + "?connection_timeout=60000"}, Logger: log.Logger})

		err = f.send(b, "a")
		f.requireUnavailable(err) // a wrong password is no fault of the message
		for _, said := range []string{err.Error(), log.String()} {
			assert.Contains(t, said, cause)
			assert.NotContains(t, said, password)
		}
	}
}
