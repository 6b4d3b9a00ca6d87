package router_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

var backlog = flag.Int("backlog", 300, "the messages that wait in TestABacklogIsNotSentAgain")

// betweenServices runs test with a publisher and a subscriber that have separate databases, on each transport but the local one.
// The cases mostly wait for healing's pauses, so they run side by side, and the transports share the kinds of database out.
func betweenServices(t *testing.T, test func(publisher, subscriber *shop)) {
	t.Helper()
	t.Parallel()
	var cases sync.WaitGroup
	defer cases.Wait()
	kinds, drivers := testenv.Transports(), testenv.Drivers()
	for i := range max(len(kinds), len(drivers)) {
		kind, driver := kinds[i%len(kinds)], drivers[i%len(drivers)]
		cases.Go(func() {
			t.Run(kind+"/"+driver, func(t *testing.T) {
				publisher := newShop(t, testenv.NewDatabase(t, driver), kind)
				if kind == "sql" {
					publisher.UseBus(driver)
				}
				subscriber := besides(publisher)
				subscriber.Config.Service = testenv.Name(t, "bank")
				test(publisher, subscriber)
			})
		})
	}
}

// besides returns the same service on another database.
func besides(s *shop) *shop {
	other := newShop(s.T, testenv.NewDatabase(s.T, s.Database.Driver), "sql")
	other.Config, other.Topic = s.Config, s.Topic
	return other
}

// Promise: The transport need not be trusted.
func TestWhatTheTransportLosesIsHealedInOrder(t *testing.T) {
	const lost, keys = 60, 4
	betweenServices(t, func(publisher, subscriber *shop) {
		var mu sync.Mutex
		var order [keys][]int
		open := func(s *shop) *router.Router {
			r := s.Router()
			s.Topic.Handle(r, "plain", recorder("plain"))
			s.Topic.Handle(r, "ordered", func(ctx context.Context, tx *sql.Tx, e event) error {
				mu.Lock()
				defer mu.Unlock()
				if s == subscriber && e.N != lost && !slices.Contains(order[e.N%keys], e.N) {
					order[e.N%keys] = append(order[e.N%keys], e.N)
				}
				return record(ctx, tx, "ordered", e.N)
			}, router.Ordered(), router.AllowKeyless())
			return r
		}
		keyed := func(n int) []outbox.Option {
			return []outbox.Option{outbox.Key(fmt.Sprint(n % keys)), outbox.ID(fmt.Sprint("m", n))}
		}
		subscriber.Start(open(subscriber))()
		from := publisher.Router()
		publisher.Start(from)

		// To the subscriber, what another database takes from its queues is lost.
		thief := besides(subscriber)
		stop := thief.Start(open(thief))
		publisher.PublishAll(from, lost, keyed)
		_, err := publisher.Topic.Send(publisher.Context(), from, event{N: lost})
		require.NoError(publisher, err)
		thief.Expect("plain", upTo(lost+1)...)
		thief.Expect("ordered", upTo(lost+1)...)
		stop()
		for n := lost + 1; n <= lost+keys; n++ {
			publisher.Publish(from, n, keyed(n)...)
		}

		r := open(subscriber)
		subscriber.Start(r)
		subscriber.Start(open(subscriber))
		subscriber.Expect("plain", upTo(lost+keys+1)...)
		subscriber.Expect("ordered", upTo(lost+keys+1)...)
		mu.Lock()
		defer mu.Unlock()
		for _, ofKey := range order {
			require.IsIncreasing(subscriber, ofKey)
		}
		subscriber.AwaitStatus(r, "the count of what was healed", func(s admin.Status) bool {
			return s.Handlers[0].Healed > 0 && s.Handlers[1].Healed > 0 && s.Handlers[0].Early == 0
		})
	})
}

// Promise: The transport need not be trusted.
func TestABacklogIsNotSentAgain(t *testing.T) {
	betweenServices(t, func(publisher, subscriber *shop) {
		open := func() *router.Router {
			r := subscriber.Router()
			subscriber.Topic.Handle(r, "ledger", recorder("ledger"))
			return r
		}
		subscriber.Start(open())()
		from := publisher.Router()
		publisher.Start(from)
		publisher.PublishAll(from, *backlog, nil)
		publisher.AwaitStatus(from, "an empty outbox", func(s admin.Status) bool { return s.Outbox.Backlog == 0 })

		r := open()
		subscriber.Start(r)
		for n := 0; n < *backlog; { // each step has the whole patience
			n = min(n+10_000, *backlog)
			testenv.Eventually(subscriber, "the backlog", func() bool { return subscriber.Numbers("SELECT COUNT(*) FROM effects")[0] >= n })
		}
		testenv.Eventually(subscriber, "the publisher to say that nothing is missing", func() bool { return subscriber.Stored().NothingMissing(subscriber.Config.Service) })
		require.Zero(publisher, publisher.Logs.Count("sending messages again"))
		require.Len(subscriber, subscriber.Effects("ledger"), *backlog)
	})
}
