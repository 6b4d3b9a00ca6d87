//go:build integration

package router_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

// onEachBroker runs test on every transport that holds messages outside the service's database.
func onEachBroker(t *testing.T, test func(s *shop)) {
	t.Parallel()
	testenv.EachTransport(t, func(t *testing.T, kind string, database testenv.Database) {
		s := newShop(t, database, kind)
		if kind == "sql" {
			bus := testenv.NewDatabase(t, database.Driver)
			s.cfg.Transport.Driver, s.cfg.Transport.DSN = bus.Driver, bus.DSN
		}
		test(s)
	})
}

func (s *shop) ordered() *router.Router {
	r := s.router()
	s.topic.Handle(r, "ledger", inOrder, router.Ordered())
	return r
}

// leaveBacklog stops the service with n messages in its transport, and as many in its outbox.
func (s *shop) leaveBacklog(n int) {
	s.run(s.ordered())()
	forwarder := s.router()
	stop := s.run(forwarder)
	s.publishAll(forwarder, n, keyed)
	s.awaitEmptyQueues()
	stop()
	publisher := s.router()
	for i := n; i < 2*n; i++ {
		s.publish(publisher, i, keyed(i)...)
	}
}

func TestASwitchWithABacklogIsRefusedUntilItIsDrained(t *testing.T) {
	onEachBroker(t, func(s *shop) {
		s.leaveBacklog(20)
		old := s.router()
		s.cfg.Transport = router.TransportConfig{}
		for _, r := range []*router.Router{s.ordered(), s.router()} { // a forwarder alone would let later messages overtake
			assert.ErrorContains(s, s.refusal(r), "millrace transport drain")
		}
		_, err := s.router().Admin().DrainTransport(s.Context())
		require.ErrorIs(s, err, admin.ErrRefused, "the new config cannot reach it")

		moved, err := old.Admin().DrainTransport(s.Context())
		require.NoError(s, err)
		assert.Equal(s, 20, moved)
		s.run(s.ordered())
		s.expectInOrder(40)
	})
}

func TestASwitchOfOneLineDrainsTheOldTransport(t *testing.T) {
	onEachBroker(t, func(s *shop) {
		s.leaveBacklog(20)
		if s.cfg.Transport.Kind == "sql" {
			kind := testenv.Transports()[1]
			s.cfg.Transport.Kind, s.cfg.Transport.URL = kind, testenv.BrokerURL(s, kind)
		} else {
			s.cfg.Transport.Kind = "sql"
		}
		var starting sync.WaitGroup
		for _, r := range []*router.Router{s.ordered(), s.ordered(), s.ordered()} {
			starting.Go(func() { s.run(r) })
		}
		starting.Wait()
		s.expectInOrder(40)
	})
}

func TestASwitchWaitsForTheOldInstancesAndKeepsOtherProcessesHandlers(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
	stop := s.run(s.deploy("ledger"))
	s.run(s.deploy("elsewhere", router.Beside("ledger")))()
	testenv.Eventually(s, "a heartbeat", func() bool { return len(s.status(s.router()).Instances) == 1 })
	s.use("amqp")
	assert.ErrorContains(t, s.refusal(s.deploy("ledger")), "stop the old instances")
	stop()

	r := s.deploy("ledger")
	s.run(r)
	s.publish(r, 1)
	s.expect("ledger", 1)
	s.run(s.deploy("elsewhere"))
	s.expect("ledger", 1, 1)
}

func TestASwitchIsRefusedWhileSomeoneElsesQueueHasABacklog(t *testing.T) {
	onAMQP(t, func(s *shop) {
		s.leaveBacklog(3)
		s.cfg.Handlers = map[string]router.HandlerConfig{"ledger": {Queue: router.QueueConfig{Name: s.cfg.Service + "/ledger/ordered", Existing: true}}}
		_, err := s.router().Admin().DrainTransport(s.Context())
		require.ErrorIs(s, err, admin.ErrRefused)
		assert.ErrorContains(s, err, "still holds 3 messages")
	})
}

func TestATransportThatIsGoneCanBeAbandoned(t *testing.T) {
	onEachBroker(t, func(s *shop) {
		s.leaveBacklog(5)
		s.cfg.Transport = router.TransportConfig{}
		operator := s.router().Admin()
		require.NoError(s, operator.AbandonTransport(s.Context()))
		s.run(s.ordered())
		audit, err := operator.Audit(s.Context(), 0, 0)
		require.NoError(s, err)
		assert.True(s, slices.ContainsFunc(audit, func(a admin.Action) bool { return a.Action == "abandon" }))
	})
}
