//go:build integration

package amqp_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func (f *fixture) requireDenied(err error, grant string) {
	f.Helper()
	f.requireUnavailable(err)
	require.ErrorIs(f, err, backends.ErrDenied)
	require.ErrorContains(f, err, "grant "+grant)
}

func publisherWithoutConfigure(f *fixture, _ *servers.RabbitMQ) {
	f.sub.Topic = testenv.Name(f, "allowed")
	writer := f.open(amqp.Config{URLs: f.as("writer")})
	f.requireDenied(f.send(writer, "early"), `configure and write on exchange "`+f.sub.Topic)

	messages := f.consume(f.open(amqp.Config{}), f.sub) // the subscriber declares the exchange
	require.NoError(f, f.send(writer, "a"))
	marked := f.open(amqp.Config{URLs: f.as("writer"), Topics: map[string]amqp.Topic{f.sub.Topic: {Existing: true}}})
	require.NoError(f, f.send(marked, "b"))
	f.await(messages, "a", "b")
}

func oneTopicDenied(f *fixture, _ *servers.RabbitMQ) {
	forbidden := f.plainExchange(testenv.Name(f, "forbidden"), "fanout", false)
	f.sub.Topic = testenv.Name(f, "allowed")
	owner, writer := f.open(amqp.Config{}), f.open(amqp.Config{URLs: f.as("writer")})
	send := func() {
		const at = 10
		bad := backends.Outgoing{Topic: forbidden, Message: message.NewMessage("bad", nil)}
		answers := writer.Send(f.Context(), slices.Insert(f.batch(numbers(20)...), at, bad))
		f.requireDenied(answers[at], "")
		require.ErrorContains(f, answers[at], `write on exchange "`+forbidden)
		require.NoError(f, errors.Join(slices.Delete(answers, at, at+1)...))
	}
	f.declare(owner, f.sub)
	send()

	// Now that the denial is known, it closes no channel that the other topic is using.
	second := f.handler("second")
	f.declare(owner, second)
	send()
	backlog, err := owner.Backlog(f.Context(), second)
	require.NoError(f, err)
	assert.EqualValues(f, 20, backlog)
}

func oneKeyDenied(f *fixture, _ *servers.RabbitMQ) {
	topics := map[string]amqp.Topic{f.sub.Topic: {Exchange: "allowed.keys", ExchangeType: "topic", RoutingKey: "#"}}
	messages := f.consume(f.open(amqp.Config{Topics: topics}), f.sub)
	batch := f.batch("secret.a", "public.a")
	for _, out := range batch {
		outbox.RoutingKey(out.Message.UUID)(out.Message)
	}
	answers := f.open(amqp.Config{URLs: f.as("writer"), Topics: topics}).Send(f.Context(), batch)
	f.requireDenied(answers[0], `write on exchange "allowed.keys" (with topic permissions, also on routing key "secret.a")`)
	require.NoError(f, answers[1])
	f.await(messages, "public.a")
}

// A whole service starts with no permission at all, and gets them later.
func waitForAGrant(f *fixture, broker *servers.RabbitMQ) {
	log, db := newLog(), testenv.NewDatabase(f, "sqlite").Open(f)
	r, err := router.New(f.Context(), router.Config{
		Service: f.sub.Service, Database: router.DatabaseConfig{Driver: "sqlite"},
		Transport: router.TransportConfig{Kind: "amqp", URLs: f.as("late")},
	}, db, router.WithLogger(log.Logger))
	require.NoError(f, err)
	const count = 200
	handled := make(chan string, 2*count)
	router.NewTopic[[]byte](f.sub.Topic).HandleExternal(r, "handler", func(ctx context.Context, _ []byte) error {
		handled <- router.Message(ctx).ID
		return nil
	})
	var messages []*message.Message
	for _, out := range f.batch(numbers(count)...) {
		messages = append(messages, out.Message)
	}
	require.NoError(f, r.Outbox().Publish(f.sub.Topic, messages...))
	ctx, stop := context.WithCancel(f.Context())
	done := background(func() error { return r.Run(ctx) })
	defer func() { stop(); assert.NoError(f, testenv.Receive(f, done)) }()

	teststore.Of(f, r.Store()).Queued().WaitingFor("unavailable").Await(count)
	assert.Contains(f, log.String(), `grant configure, write and read on \"`+f.queue())

	_, err = broker.Ctl(f.Context(), "set_permissions", "late", ".*", ".*", ".*")
	require.NoError(f, err)
	for seen := map[string]bool{}; len(seen) < count; {
		seen[testenv.Receive(f, handled)] = true
	}
	dead, err := r.Poison().List(f.Context(), poison.Filter{})
	require.NoError(f, err)
	assert.Empty(f, dead)
}

func readOnlyConsumer(f *fixture, broker *servers.RabbitMQ) {
	exchange, queue := f.foreignTopology("direct", "key")
	log := newLog()
	b := f.open(amqp.Config{URLs: f.as("reader"), Logger: log.Logger, Queues: map[string]amqp.Queue{f.sub.Handler: {Name: queue, Existing: true}}})
	f.declare(b, f.sub)
	_, err := b.DeadLetters(f.Context(), f.sub.Service)
	require.NoError(f, err)
	messages := f.consume(b, f.sub)
	f.plainPublish(exchange, "key", amqp091.Publishing{MessageId: "a"})
	f.await(messages, "a")
	require.NoError(f, b.Close())
	assert.Empty(f, log.String())

	// The broker logs in order. Once it has logged this refusal, it has logged any earlier one.
	marker := testenv.Name(f, "marker")
	conn, err := amqp091.Dial(f.as("reader")[0])
	require.NoError(f, err)
	defer conn.Close()
	ch, err := conn.Channel()
	require.NoError(f, err)
	_, err = ch.QueueDeclare(marker, true, false, false, false, nil)
	require.Error(f, err)
	var logged string
	testenv.Eventually(f, "the broker's log", func() bool {
		logged = broker.Log()
		return strings.Contains(logged, marker)
	})
	assert.Equal(f, 1, strings.Count(logged, "refused for user 'reader'"))
}

// The users have the permissions that docs/rabbitmq.md gives.
func leastPermissions(f *fixture, _ *servers.RabbitMQ) {
	f.sub.Service, f.sub.Topic = "shop", "order.paid"
	log := newLog()
	open := func(user string) *amqp.Backend { return f.open(amqp.Config{URLs: f.as(user), Logger: log.Logger}) }
	consumer, publisher, operator := open("shop"), open("checkout"), open("operator")
	f.declare(consumer, f.sub)
	require.NoError(f, f.send(publisher, "rejected"))
	require.NoError(f, f.plainReceive(f.queue()).Reject(false))
	require.NoError(f, f.conn.Close()) // or that client would take the next message too
	assert.Equal(f, "rejected", f.nextDeadLetter(consumer).Message.UUID)
	messages := f.consume(consumer, f.sub)
	require.NoError(f, f.send(publisher, "handled"))
	f.await(messages, "handled")
	require.NoError(f, consumer.Close())

	require.NoError(f, f.send(publisher, "left"))
	backlog, err := operator.Backlog(f.Context(), f.sub)
	require.NoError(f, err)
	assert.Positive(f, backlog)
	require.NoError(f, operator.Remove(f.Context(), f.sub, func([]*message.Message) error { return nil }))
	assert.False(f, f.hasQueue(f.queue()))
	assert.Empty(f, log.String())
}

func expiredToken(f *fixture, _ *servers.RabbitMQ) {
	f.declare(f.open(amqp.Config{}), f.sub)
	var b *amqp.Backend
	testenv.Eventually(f, "a send before the token expires", func() bool {
		b = f.open(amqp.Config{URLs: f.login("app", token(time.Now().Add(3*time.Second)))})
		return f.send(b, "early") == nil
	})
	// RabbitMQ 3 keeps the connection and refuses what is new on it. RabbitMQ 4 closes it.
	var err error
	testenv.Eventually(f, "the token to expire", func() bool {
		err = b.Publish(testenv.Name(f, "topic"), order())
		return !errors.Is(err, backends.ErrUnroutable)
	})
	f.requireUnavailable(err)
	testenv.Eventually(f, "an error that names the token", func() bool {
		err = b.Publish(testenv.Name(f, "topic"), order())
		f.requireUnavailable(err)
		return strings.Contains(err.Error(), "new token")
	})
	require.NoError(f, f.send(f.open(amqp.Config{URLs: f.login("app", token(time.Now().Add(time.Hour)))}), "late"))
}
