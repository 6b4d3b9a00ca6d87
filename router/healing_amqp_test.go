//go:build integration

package router_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// The two services call the topic by different names, and the subscriber's binding and tags take only a part of it.
func TestADeletedQueueIsHealedWithWhatItsBindingTakes(t *testing.T) {
	t.Parallel()
	publisher := newShop(t, testenv.NewDatabase(t, "mysql"), "amqp")
	subscriber := newShop(t, testenv.NewDatabase(t, "postgres"), "amqp")
	exchange := testenv.Name(t, "events")
	publisher.Config.Topics = map[string]router.TopicConfig{publisher.Topic.Name(): {Exchange: exchange, ExchangeType: "topic", RoutingKey: "eu.paid"}}
	subscriber.Config.Topics = map[string]router.TopicConfig{subscriber.Topic.Name(): {Exchange: exchange, ExchangeType: "topic", RoutingKey: "eu.*"}}
	wipe := func() { testenv.WipeAMQP(t, subscriber.Config.Service, exchange, "ledger") }
	t.Cleanup(wipe)
	open := func() *router.Router {
		r := subscriber.Router()
		subscriber.Topic.Handle(r, "ledger", recorder("ledger"), router.Ordered(), router.Tags("PAID"))
		return r
	}
	subscriber.Start(open())()
	from := publisher.Router()
	publisher.Start(from)
	key, paid := outbox.Key("a"), outbox.Tag("PAID")
	publisher.Publish(from, 0, key, paid)
	publisher.Publish(from, 100, key, outbox.Tag("OTHER"))
	publisher.Publish(from, 101, key, paid, outbox.RoutingKey("us.paid"), outbox.Optional())
	publisher.Publish(from, 1, key, paid, outbox.RoutingKey("eu.refunded"))
	publisher.Publish(from, 2, key, paid)
	publisher.AwaitStatus(from, "an empty outbox", func(s admin.Status) bool { return s.Outbox.Backlog == 0 })
	wipe()

	subscriber.Start(open())
	subscriber.Expect("ledger", 0, 1, 2)
	testenv.Eventually(t, "the publisher to say that nothing is missing", func() bool { return subscriber.Stored().NothingMissing(subscriber.Config.Service) })
	require.Equal(t, []int{0, 1, 2}, subscriber.Effects("ledger"))
}
