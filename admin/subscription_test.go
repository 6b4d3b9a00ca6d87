package admin_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// eachTransport runs test with the SQL transport on each database, and with each other transport on one.
func eachTransport(t *testing.T, test func(t *testing.T, s *shop)) {
	t.Helper()
	eachShop(t, test)
	drivers := testenv.Drivers()
	for i, kind := range append([]string{"bus"}, testenv.Transports()[1:]...) {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, shopOn(t, testenv.NewDatabase(t, drivers[len(drivers)-1-i%len(drivers)]), kind))
		})
	}
}

func shopOn(t *testing.T, db testenv.Database, kind string) *shop {
	switch kind {
	case "bus":
		bus := testenv.NewDatabase(t, db.Driver)
		return newShop(t, db, router.TransportConfig{Driver: bus.Driver, DSN: bus.DSN})
	case "amqp":
		var s *shop
		t.Cleanup(func() { testenv.WipeAMQP(t, s.Config.Service, s.topic.Name(), "books") }) // after its routers have closed
		s = newShop(t, db, router.TransportConfig{Kind: kind, URL: testenv.AMQPURL(t)})
		return s
	}
	return newShop(t, db, router.TransportConfig{Kind: kind, URL: testenv.BrokerURL(t, kind)})
}

func waiting(h admin.HandlerStatus) int64 {
	if h.Broker != nil {
		return h.Backlog + *h.Broker
	}
	return h.Backlog
}

func TestChangingOrderWithMessagesInFlight(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *shop) {
		const keys = 4
		ctx := t.Context()
		s.Exec("CREATE TABLE tally (k INT PRIMARY KEY, seen INT, misplaced INT)")
		s.Exec("INSERT INTO tally VALUES (0, 0, 0), (1, 0, 0), (2, 0, 0), (3, 0, 0)")
		consume := func(opts ...router.HandlerOption) (stop func()) {
			r := s.Router()
			s.topic.Handle(r, "books", func(ctx context.Context, tx *sql.Tx, n []byte) error {
				_, err := tx.ExecContext(ctx, fmt.Sprintf(
					"UPDATE tally SET misplaced = misplaced + CASE WHEN seen * %[1]d + k = %[2]s THEN 0 ELSE 1 END, seen = seen + 1 WHERE k = %[2]s %% %[1]d", keys, n))
				return err
			}, opts...)
			return s.Start(r)
		}
		consume()()
		s.Start(s.Router()) // forwards throughout

		published := 0
		publish := func() {
			assert.NoError(t, s.r.Outbox().Publish(s.topic.Name(), outbox.NewMessage(fmt.Append(nil, published), outbox.Key(fmt.Sprint(published%keys)))))
			published++
		}
		change := func(ordered bool) {
			for range 2 * keys {
				publish()
			}
			s.awaitSent()
			publishing, stop := context.WithCancel(ctx)
			var producer sync.WaitGroup
			producer.Go(func() {
				for i := 0; i < 40 && timing.Sleep(publishing, 5*time.Millisecond) == nil; i++ {
					publish()
				}
			})
			_, err := s.SetOrdered(ctx, "books", ordered)
			stop()
			producer.Wait()
			require.NoError(t, err)
			publish()
		}
		drain := func(opts ...router.HandlerOption) (misplaced int) {
			defer consume(opts...)()
			s.awaitSent()
			var seen int
			s.await("every message", func(h admin.HandlerStatus) bool {
				require.NoError(t, s.DB.QueryRowContext(ctx, "SELECT SUM(seen), SUM(misplaced) FROM tally").Scan(&seen, &misplaced))
				return seen >= published && waiting(h) == 0
			})
			assert.Equal(t, published, seen)
			return misplaced
		}

		// Nothing is handled while it is unordered, so the order must have survived both directions.
		change(true)
		change(false)
		change(true)
		assert.Zero(t, drain(router.Ordered()))
		change(false)
		drain()
		assert.Equal(t, slices.Repeat([]string{"ops set_ordered 0", "ops set_unordered 0"}, 2), s.audit())
	})
}

func TestARemovedSubscriptionLeavesPoison(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.buggy.Store(true)
		stop := s.start(router.Ordered())
		s.publish("1", "flaky", outbox.Key("a"))
		s.awaitLaterAttempt("1")
		stop()
		stop = s.Start(s.Router())
		s.publish("2", "second", outbox.Key("a"))
		s.publish("3", "third", outbox.Key("a"))
		s.awaitSent()
		s.await("two waiting", func(h admin.HandlerStatus) bool { return waiting(h) == 2 })

		assert.Equal(t, 3, must(s.RemoveSubscription(ctx, "books"))(t))
		_, err := s.RemoveSubscription(ctx, "books")
		require.ErrorIs(t, err, admin.ErrNotFound)
		removed := admin.Selection{Filter: poison.Filter{Reason: poison.Removed}}
		assert.Len(t, must(s.Detail(ctx, must(s.Poison(ctx, removed))(t)[0].ID))(t).Attempts, 2)
		s.publish("4", "fourth", outbox.Key("a"))
		s.awaitState("4", admin.SendFailed)
		stop()

		// Replayed with nobody to take them, they stay in sight.
		must(s.Replay(ctx, removed, admin.Bulk{}))(t)
		h := s.status().Handlers[0]
		assert.Equal(t, []any{false, int64(3)}, []any{h.Subscribed, h.Backlog})
		s.buggy.Store(false)
		s.start(router.Ordered())
		s.awaitBooked(4)
		assert.Equal(t, []string{"flaky", "second", "third", "fourth"}, s.booked())
		assert.Equal(t, []string{"ops remove 3", "ops replay 3"}, s.audit())
	})
}

func TestUnorderingFreesHeldKeys(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		stop := s.start(router.Ordered())
		s.publish("1", "hopeless", outbox.Key("a"))
		s.publish("2", "fine", outbox.Key("a"))
		s.await("a held key", func(h admin.HandlerStatus) bool { return h.HeldKeys == 1 && h.Blocked == 1 })
		stop()
		must(s.SetOrdered(t.Context(), "books", false))(t)
		assert.Zero(t, s.status().Handlers[0].HeldKeys)
		s.start()
		s.awaitBooked(1)
	})
}

func TestAHandlerAtWorkIsNotChanged(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		r, working := s.Router(), make(chan struct{})
		s.topic.HandleExternal(r, "books", func(context.Context, []byte) error {
			close(working)
			<-t.Context().Done()
			return nil
		})
		s.Start(r)
		s.publish("1", "fine")
		testenv.Receive(t, working)
		_, err := s.RemoveSubscription(t.Context(), "books")
		require.ErrorIs(t, err, admin.ErrRefused)
		_, err = s.SetOrdered(t.Context(), "books", true)
		require.ErrorIs(t, err, admin.ErrRefused)
		assert.Empty(t, s.audit())
	})
}

func TestAPausedHandlerThatRunsIsNotChanged(t *testing.T) {
	t.Parallel()
	s := shopOn(t, testenv.NewDatabase(t, "sqlite"), "bus")
	s.start()
	s.awaitInstances(1)
	require.NoError(t, s.Pause(t.Context(), "books"))
	_, err := s.RemoveSubscription(t.Context(), "books")
	require.ErrorIs(t, err, admin.ErrRefused)
	_, err = s.SetOrdered(t.Context(), "books", true)
	require.ErrorContains(t, err, "is running in process")

	instance.Of(s.r.Store()).Advance(time.Minute) // for the operator, the instance has now died
	must(s.RemoveSubscription(t.Context(), "books"))(t)
}
