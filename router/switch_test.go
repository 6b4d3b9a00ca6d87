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
			s.Config.Transport.Driver, s.Config.Transport.DSN = bus.Driver, bus.DSN
		}
		test(s)
	})
}

func orderedLedger(s *shop) *router.Router {
	r := s.Router()
	s.Topic.Handle(r, "ledger", inOrder, router.Ordered())
	return r
}

// leaveBacklog stops the service with n messages in its transport, and as many in its outbox.
func leaveBacklog(s *shop, n int) {
	s.Start(orderedLedger(s))()
	forwarder := s.Router()
	stop := s.Start(forwarder)
	s.PublishAll(forwarder, n, keyed)
	s.Stored().Queued().Await(0)
	stop()
	publisher := s.Router()
	for i := n; i < 2*n; i++ {
		s.Publish(publisher, i, keyed(i)...)
	}
}

// Promise: The transport is configuration.
func TestASwitchWithABacklogIsRefusedUntilItIsDrained(t *testing.T) {
	onEachBroker(t, func(s *shop) {
		leaveBacklog(s, 20)
		old := s.Router()
		s.Config.Transport = router.TransportConfig{}
		for _, r := range []*router.Router{orderedLedger(s), s.Router()} { // a forwarder alone would let later messages overtake
			assert.ErrorContains(s, refusalOf(s, r), "millrace transport drain")
		}
		_, err := s.Router().Admin().DrainTransport(s.Context())
		require.ErrorIs(s, err, admin.ErrRefused, "the new config cannot reach it")

		moved, err := old.Admin().DrainTransport(s.Context())
		require.NoError(s, err)
		assert.Equal(s, 20, moved)
		s.Start(orderedLedger(s))
		expectInOrder(s, 40)
	})
}

func TestASwitchOfOneLineDrainsTheOldTransport(t *testing.T) {
	onEachBroker(t, func(s *shop) {
		leaveBacklog(s, 20)
		if s.Config.Transport.Kind == "sql" {
			kind := testenv.Transports()[1]
			s.Config.Transport.Kind, s.Config.Transport.URL = kind, testenv.BrokerURL(s, kind)
		} else {
			s.Config.Transport.Kind = "sql"
		}
		var starting sync.WaitGroup
		for _, r := range []*router.Router{orderedLedger(s), orderedLedger(s), orderedLedger(s)} {
			starting.Go(func() { s.Start(r) })
		}
		starting.Wait()
		expectInOrder(s, 40)
	})
}

func TestASwitchWaitsForTheOldInstancesAndKeepsOtherProcessesHandlers(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
	stop := s.Start(deploy(s, "ledger"))
	s.Start(deploy(s, "elsewhere", router.Beside("ledger")))()
	testenv.Eventually(s, "a heartbeat", func() bool { return len(s.StatusOf(s.Router()).Instances) == 1 })
	s.Use("amqp")
	assert.ErrorContains(t, refusalOf(s, deploy(s, "ledger")), "stop the old instances")
	stop()

	r := deploy(s, "ledger")
	s.Start(r)
	s.Publish(r, 1)
	s.Expect("ledger", 1)
	s.Start(deploy(s, "elsewhere"))
	s.Expect("ledger", 1, 1)
}

func TestASwitchIsRefusedWhileSomeoneElsesQueueHasABacklog(t *testing.T) {
	onAMQP(t, func(s *shop) {
		leaveBacklog(s, 3)
		s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Queue: router.QueueConfig{Name: s.Config.Service + "/ledger/ordered", Existing: true}}}
		_, err := s.Router().Admin().DrainTransport(s.Context())
		require.ErrorIs(s, err, admin.ErrRefused)
		assert.ErrorContains(s, err, "still holds 3 messages")
	})
}

func TestATransportThatIsGoneCanBeAbandoned(t *testing.T) {
	onEachBroker(t, func(s *shop) {
		leaveBacklog(s, 5)
		s.Config.Transport = router.TransportConfig{}
		operator := s.Router().Admin()
		require.NoError(s, operator.AbandonTransport(s.Context()))
		s.Start(orderedLedger(s))
		audit, err := operator.Audit(s.Context(), 0, 0)
		require.NoError(s, err)
		assert.True(s, slices.ContainsFunc(audit, func(a admin.Action) bool { return a.Action == "abandon" }))
	})
}
