//go:build integration

package stocktest_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Four stock subscribers compete for the messages, so these reach Millrace in any order.
func TestAWrappedPubSubThatReordersKeepsEachKeysOrder(t *testing.T) {
	t.Parallel()
	const messages, keys = 300, 3
	url := testenv.BrokerURL(t, "nats")
	start := func(handle func(*testshop.Shop, *router.Router)) (*testshop.Shop, *router.Router) {
		publisher, err := stock.NewPublisher(stock.PublisherConfig{URL: url}, nil)
		require.NoError(t, err)
		backend := backends.Wrap(publisher, func(sub backends.Subscription) (message.Subscriber, error) {
			group := strings.ReplaceAll(sub.Service+"_"+sub.Handler, ".", "_")
			return stock.NewSubscriber(stock.SubscriberConfig{
				URL: url, SubscribersCount: 4, QueueGroupPrefix: group, JetStream: stock.JetStreamConfig{AutoProvision: true, DurablePrefix: group},
			}, nil)
		})
		t.Cleanup(func() { assert.NoError(t, backend.Close()) })
		s := testshop.New(t, testenv.NewDatabase(t, "sqlite"), "sql")
		r := s.Router(router.WithBackend(backend))
		handle(s, r)
		s.Start(r)
		return s, r
	}

	handled := make(chan int, messages)
	ledger, _ := start(func(s *testshop.Shop, r *router.Router) {
		s.Topic.HandleExternal(r, "ledger", func(_ context.Context, e testshop.Event) error { handled <- e.N; return nil }, router.Ordered())
	})
	shop, r := start(func(s *testshop.Shop, _ *router.Router) { s.Topic = ledger.Topic })
	shop.InOwnTx(func(tx outbox.Tx) error {
		for n := range messages {
			require.NoError(t, shop.Topic.Publish(t.Context(), r, tx, testshop.Event{N: n}, outbox.Key(strconv.Itoa(n%keys))))
		}
		return nil
	})
	var want, got [keys][]int
	for n := range messages {
		next := testenv.Receive(t, handled)
		want[n%keys], got[next%keys] = append(want[n%keys], n), append(got[next%keys], next)
	}
	assert.Equal(t, want, got)
}
