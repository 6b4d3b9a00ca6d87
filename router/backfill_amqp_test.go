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

func TestABackfillWaitsForABrokerThatIsDown(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	till, operator := s.till(), s.router()
	s.sendRange(till, 0, 10)
	s.awaitHistory(10)

	url, link := testenv.LinkAMQP(t)
	link.Cut()
	s.cfg.Transport.URL = url
	s.backfill("audit")
	var got arrivals
	s.startAudit(&got)
	s.awaitFirstHandler(operator, "the reason", func(h admin.HandlerStatus) bool { return h.Backfill != nil && h.Backfill.Error != "" })
	s.sendRange(till, 10, 20) // the publisher still reaches the broker, which has no queue for the handler
	s.awaitHistory(20)
	link.Heal()
	s.sendRange(till, 20, 30)
	got.expect(s, 30)
}

func TestABackfillFollowsTheBinding(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	s.cfg.Topics = map[string]router.TopicConfig{s.topic.Name(): {ExchangeType: "direct", RoutingKey: "eu"}}
	till := s.till()
	for n, key := range []string{"eu", "us", ""} {
		s.inTx(func(tx *sql.Tx) error {
			return s.topic.Optional().Publish(t.Context(), till, tx, event{n}, outbox.RoutingKey(key))
		})
	}
	s.awaitHistory(3)

	s.backfill("audit")
	r := s.router()
	s.topic.Handle(r, "audit", recorder("audit"))
	s.run(r)
	s.expect("audit", 0, 2)
	s.awaitEmptyQueues()
	s.expect("audit", 0, 2)
}
