package router_test

import (
	"context"
	"database/sql"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// onABus gives a shop a transport outside its database, so that it sends directly.
func onABus(t *testing.T, test func(s *shop, bus teststore.Stored)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		s, bus := newShop(t, database, "sql"), testenv.NewDatabase(t, "sqlite")
		s.Config.Transport = router.TransportConfig{Kind: "sql", Driver: bus.Driver, DSN: bus.DSN}
		test(s, teststore.Open(t, bus, 0).Stored())
	})
}

func sendDirectly(s *shop, r *router.Router, n int) {
	route, err := s.Topic.Send(testenv.Patience(s), r, event{N: n}, outbox.ID(strconv.Itoa(n)), outbox.Optional())
	assert.NoError(s, err)
	assert.Equal(s, middleware.Direct, route)
}

// sendSlowly returns when the bus has message 0. Its sender hears of that only in finish.
func sendSlowly(s *shop) (finish func()) {
	bus := teststore.Open(s.T, testenv.Database{Driver: "sqlite", DSN: s.Config.Transport.DSN}, 0)
	backend, err := sqlbackend.New(s.Context(), bus.Store, sqlbackend.Config{})
	require.NoError(s, err)
	late, confirm := context.WithCancel(s.Context())
	sent := make(chan struct{}, 1)
	r := s.Router(router.WithBackend(lateConfirms{backend, sent, late}))
	var sending sync.WaitGroup
	sending.Go(func() { sendDirectly(s, r, 0) })
	testenv.Receive(s, sent)
	return func() {
		confirm()
		sending.Wait()
		require.NoError(s, r.Close())
	}
}

func TestADirectSendIsTracedRecoveredAndErased(t *testing.T) {
	onABus(t, func(s *shop, bus teststore.Stored) {
		keys := testkeys.New("k1") // the handler then takes only what is sealed
		handle := func() (stop func()) {
			r := withSealing(s, "require", keys)
			s.Topic.Handle(r, "stock", recorder("stock"))
			return s.Start(r)
		}
		handle()()
		r, ctx := withSealing(s, "require", keys), s.Context()
		var sending sync.WaitGroup
		for n := range 3 {
			sending.Go(func() { sendDirectly(s, r, n) })
		}
		sending.Wait()
		awaitHistory(s, 3)
		bus.Queued().Delete()

		logs, err := r.Admin().Trace(ctx, "1")
		require.NoError(s, err)
		assert.Equal(s, s.Config.Service, logs[0].Service)
		assert.False(s, logs[0].SentAt.Before(logs[0].CommittedAt))
		fleet, err := admin.NewFleet(r.Admin())
		require.NoError(s, err)
		assert.Len(s, fleet.Follow(ctx, "1").Steps, 1)
		window := admin.Window{Since: time.Now().Add(-time.Hour)}
		gaps, err := r.Admin().Reconcile(ctx, window)
		require.NoError(s, err)
		require.Len(s, gaps, 1)
		assert.ElementsMatch(s, []string{"0", "1", "2"}, gaps[0].IDs)
		_, err = r.Admin().Resend(ctx, window, admin.Bulk{})
		require.NoError(s, err)
		handle()
		s.Expect("stock", 0, 1, 2)

		s.Stored().Queued().Await(0)
		_, err = r.Admin().Erase(ctx, admin.Erasure{MessageID: "1"})
		require.NoError(s, err)
		assert.ElementsMatch(s, []string{"0", "2"}, s.Stored().Sent().IDs())
	})
}

func TestABackfillGetsDirectSends(t *testing.T) {
	onABus(t, func(s *shop, _ teststore.Stored) {
		sendDirectly(s, s.Router(), 1)
		awaitHistory(s, 1)
		finish := sendSlowly(s)
		setBackfill(s, "stock")
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		s.Expect("stock", 1)

		finish() // it was sent before the subscription, and comes to the history after the backfill
		s.Expect("stock", 0, 1)
		s.Stored().Sent().WithID("0").Await(1)
	})
}

func TestALateRecordDoesNotUndoAnErasure(t *testing.T) {
	onABus(t, func(s *shop, _ teststore.Stored) {
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		finish := sendSlowly(s)
		s.Expect("stock", 0)
		s.Stored().Queued().Await(0)
		result, err := r.Admin().Erase(s.Context(), admin.Erasure{MessageID: "0"})
		require.NoError(s, err)
		require.Len(s, result.Erased, 1)

		finish()
		assert.Zero(s, s.Stored().Sent().Count())
		instance.Of(r.Store()).Advance(time.Hour) // a send in the same millisecond would count as erased
		sendDirectly(s, r, 0)                     // a new message with that id
		awaitHistory(s, 1)
	})
}

func TestASendDoesNotWaitForTheCallersConnection(t *testing.T) {
	onABus(t, func(s *shop, _ teststore.Stored) {
		s.DB.SetMaxOpenConns(1)
		r := s.Router()
		s.InTx(func(*sql.Tx) error {
			for n := range 250 {
				sendDirectly(s, r, n)
			}
			return nil
		})
		s.AwaitLog("not recorded yet")
		require.NoError(s, r.Close())
		assert.Equal(s, 250, s.Stored().Sent().Count())
	})
}

func TestASendFromAHandlerOfAnotherDatabaseIsRecorded(t *testing.T) {
	onABus(t, func(s *shop, _ teststore.Stored) {
		other, sender := newShop(s.T, testenv.NewDatabase(s, "sqlite"), "sql"), s.Router()
		r := other.Router()
		other.Topic.Handle(r, "relay", func(ctx context.Context, _ *sql.Tx, e event) error {
			_, err := s.Topic.Send(ctx, sender, e, outbox.Optional())
			return err
		})
		other.Start(r)
		other.Publish(r, 1, outbox.ID("cause"))
		s.Stored().Sent().CausedBy("cause").Await(1)
	})
}

// acceptAll is a publisher that confirms everything, and keeps nothing.
type acceptAll struct{}

func (acceptAll) Publish(string, ...*message.Message) error { return nil }
func (acceptAll) Close() error                              { return nil }

func TestRecordsThatCannotBeWrittenAreReported(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	r := s.Router(router.WithBackend(backends.Wrap(acceptAll{}, nil)))
	defer s.Stored().Sent().RefuseNew("the disk is full")()
	big := make([]byte, 1<<20)
	for n := range 66 {
		_, err := router.NewTopic[[]byte]("scans").Send(t.Context(), r, big, outbox.ID("scan-"+strconv.Itoa(n)))
		require.NoError(t, err)
	}
	expectSeries(s, r, series{"unrecorded_total": 2})
	s.AwaitLog(`id=scan-64 error="too many records wait`)

	require.NoError(t, r.Close())
	expectSeries(s, r, series{"unrecorded_total": 66})
	s.AwaitLog("id=scan-0 error=")
}
