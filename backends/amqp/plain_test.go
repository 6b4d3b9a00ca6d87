//go:build integration

package amqp_test

import (
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

func (f *fixture) deleteQueue(ch *amqp091.Channel, name string) {
	_, err := ch.QueueDelete(name, false, false, false)
	require.NoError(f, err)
}

// plainConnection belongs to a client that knows nothing of Millrace.
func (f *fixture) plainConnection() *amqp091.Connection {
	f.Helper()
	if f.conn == nil || f.conn.IsClosed() {
		var err error
		f.conn, err = amqp091.Dial(f.url)
		require.NoError(f, err)
	}
	return f.conn
}

func (f *fixture) plain() *amqp091.Channel {
	f.Helper()
	ch, err := f.plainConnection().Channel()
	require.NoError(f, err)
	require.NoError(f, ch.Confirm(false))
	return ch
}

func (f *fixture) plainQueue(name string, args amqp091.Table) string {
	f.Helper()
	_, err := f.plain().QueueDeclare(name, true, false, false, false, args)
	require.NoError(f, err)
	f.Cleanup(func() { f.deleteQueue(f.plain(), name) })
	return name
}

func (f *fixture) plainExchange(name, kind string, internal bool) string {
	f.Helper()
	require.NoError(f, f.plain().ExchangeDeclare(name, kind, true, false, internal, false, nil))
	f.Cleanup(func() { assert.NoError(f, f.plain().ExchangeDelete(name, false, false)) })
	return name
}

func (f *fixture) plainPublish(exchange, key string, p amqp091.Publishing) {
	f.Helper()
	confirm, err := f.plain().PublishWithDeferredConfirm(exchange, key, false, false, p)
	require.NoError(f, err)
	require.True(f, confirm.Wait())
}

func (f *fixture) plainReceive(queue string) amqp091.Delivery {
	f.Helper()
	deliveries, err := f.plain().Consume(queue, "", false, false, false, false, nil)
	require.NoError(f, err)
	return testenv.Receive(f, deliveries)
}

func (f *fixture) hasQueue(name string) bool {
	_, err := f.plain().QueueDeclarePassive(name, true, false, false, false, nil)
	return f.found(err)
}

func (f *fixture) hasExchange(name string) bool {
	return f.found(f.plain().ExchangeDeclarePassive(name, "fanout", true, false, false, false, nil))
}

func (f *fixture) found(err error) bool {
	if err != nil {
		require.ErrorContains(f, err, "NOT_FOUND")
	}
	return err == nil
}

func (f *fixture) awaitConsumer(queue string) {
	f.Helper()
	ch := f.plain()
	testenv.Eventually(f, "a consumer of "+queue, func() bool {
		state, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		require.NoError(f, err)
		return state.Consumers > 0
	})
}
