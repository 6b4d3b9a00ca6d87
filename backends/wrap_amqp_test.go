//go:build integration

package backends_test

import (
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/backendtest"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestWrapStockAMQP(t *testing.T) {
	t.Parallel()
	url := testenv.AMQPURL(t)
	var mu sync.Mutex
	topics := map[string]string{} // by queue
	t.Cleanup(func() {
		conn, err := amqp091.Dial(url)
		require.NoError(t, err)
		ch, err := conn.Channel()
		require.NoError(t, err)
		for queue, topic := range topics {
			_, err := ch.QueueDelete(queue, false, false, false)
			require.NoError(t, err)
			require.NoError(t, ch.ExchangeDelete(topic, false, false))
		}
		require.NoError(t, conn.Close())
	})

	backendtest.Run(t, backendtest.Features{Durable: true, Short: true}, func(t *testing.T, group string) backends.Backend {
		t.Helper()
		cfg := stock.NewDurablePubSubConfig(url, nil)
		cfg.Publish.ConfirmDelivery = true
		publisher, err := stock.NewPublisher(cfg, watermill.NopLogger{})
		require.NoError(t, err)
		return backends.Wrap(publisher, func(sub backends.Subscription) (message.Subscriber, error) {
			queue := group + "/" + sub.Handler
			if sub.Service != "" {
				queue = sub.Service + "/" + sub.Handler
			}
			mu.Lock()
			topics[queue] = sub.Topic
			mu.Unlock()
			return stock.NewSubscriber(stock.NewDurablePubSubConfig(url, stock.GenerateQueueNameConstant(queue)), watermill.NopLogger{})
		})
	})
}
