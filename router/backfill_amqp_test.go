//go:build integration

package router_test

import (
	"database/sql"
	"testing"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Promise: Backfill.
func TestABackfillWaitsForABrokerThatIsDown(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	till, operator := newTill(s), s.Router()
	sendRange(s, till, 0, 10)
	awaitHistory(s, 10)

	url, link := testenv.LinkAMQP(t)
	link.Cut()
	s.Config.Transport.URL = url
	setBackfill(s, "audit")
	var got arrivals
	startAudit(s, &got)
	awaitFirstHandler(s, operator, "the reason", func(h admin.HandlerStatus) bool { return h.Backfill != nil && h.Backfill.Error != "" })
	sendRange(s, till, 10, 20) // the publisher still reaches the broker, which has no queue for the handler
	awaitHistory(s, 20)
	link.Heal()
	sendRange(s, till, 20, 30)
	got.expect(s, 30)
}

func TestABackfillFollowsTheBinding(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	s.Config.Topics = map[string]router.TopicConfig{s.Topic.Name(): {ExchangeType: "direct", RoutingKey: "eu"}}
	till := newTill(s)
	for n, key := range []string{"eu", "us", ""} {
		s.InTx(func(tx *sql.Tx) error {
			return s.Topic.Optional().Publish(t.Context(), till, tx, event{N: n}, outbox.RoutingKey(key))
		})
	}
	awaitHistory(s, 3)

	setBackfill(s, "audit")
	r := s.Router()
	s.Topic.Handle(r, "audit", recorder("audit"))
	s.Start(r)
	s.Expect("audit", 0, 2)
	s.Stored().Queued().Await(0)
	s.Expect("audit", 0, 2)
}
