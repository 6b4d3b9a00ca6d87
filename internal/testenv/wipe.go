package testenv

import (
	"testing"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
)

// WipeAMQP deletes from the shared broker what a test's service declares by default for the handlers of one topic.
func WipeAMQP(t testing.TB, service, topic string, handlers ...string) {
	t.Helper()
	conn, err := amqp091.Dial(AMQPURL(t))
	require.NoError(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	require.NoError(t, err)
	deadLetters := service + "/dead/letters"
	queues := []string{deadLetters, "millrace/dead-letters/" + service}
	for _, handler := range handlers {
		queues = append(queues, service+"/"+handler, service+"/"+handler+"/ordered")
	}
	for _, queue := range queues {
		_, err := ch.QueueDelete(queue, false, false, false)
		require.NoError(t, err)
	}
	for _, exchange := range []string{topic, deadLetters} {
		require.NoError(t, ch.ExchangeDelete(exchange, false, false))
	}
}
