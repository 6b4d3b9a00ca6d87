package saga_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

var order = Order{ID: "A", Cents: 25_00}

// shop is a harness with a ledger in its database, so that a test sees only the effects that were committed.
type shop struct {
	*routertest.Harness
	t     *testing.T
	admin *admin.Admin

	refusals sync.Map // the entries that are refused after they were written
	paused   atomic.Pointer[[]string]

	stop     func()        // set by runProgram
	released []cardPayment // the holds that the card saga has released
}

func onSQLite(t *testing.T) *shop {
	t.Parallel()
	return shopOn(t, routertest.New(t, router.Config{}, router.WithLogger(testenv.Logger(t))))
}

func eachShop(t *testing.T, test func(*testing.T, *shop)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) { test(t, newShop(t, db.Driver, db.Open(t))) })
}

func newShop(t *testing.T, driver string, db *sql.DB) *shop {
	return shopOn(t, routertest.NewOn(t, db, router.Config{Database: router.DatabaseConfig{Driver: driver}}, router.WithLogger(testenv.Logger(t))))
}

func shopOn(t *testing.T, h *routertest.Harness) *shop {
	_, err := h.DB.Exec("CREATE TABLE ledger (n INT NOT NULL, entry VARCHAR(100) NOT NULL)")
	require.NoError(t, err)
	s := &shop{Harness: h, t: t, admin: h.Router.Admin()}
	h.Router.Use(s.holdPaused)
	return s
}

func (s *shop) Stored() teststore.Stored { return teststore.Of(s.t, s.Router.Store()) }

// withCheckout registers the checkout and its three participants.
func (s *shop) withCheckout() *saga.Saga[Checkout] {
	for _, a := range []struct {
		action saga.Action[Order]
		undo   string
	}{{Reserve, "release"}, {Ship, "recall"}} {
		a.action.Handle(s.Router,
			func(ctx context.Context, tx *sql.Tx, _ *Order) error { return s.book(ctx, tx, a.action.Name()) },
			func(ctx context.Context, tx *sql.Tx, _ Order) error { return s.book(ctx, tx, a.undo) })
	}
	Charge.Handle(s.Router,
		func(ctx context.Context, tx *sql.Tx, p *Payment) error {
			p.Receipt = "R-1"
			return s.book(ctx, tx, "charge")
		},
		func(ctx context.Context, tx *sql.Tx, p Payment) error { return s.book(ctx, tx, "refund "+p.Receipt) })
	return registerCheckout(s.Router)
}

func (s *shop) book(ctx context.Context, tx *sql.Tx, entry string) error {
	if _, err := tx.ExecContext(ctx, "INSERT INTO ledger SELECT COUNT(*), '"+entry+"' FROM ledger"); err != nil {
		return err
	}
	if _, refused := s.refusals.Load(entry); refused {
		return fmt.Errorf("wrapped: %w", saga.Refuse("no "+entry+" today"))
	}
	return nil
}

func (s *shop) requireLedger(want ...string) {
	s.t.Helper()
	s.RunUntilIdle()
	rows, err := s.DB.Query("SELECT entry FROM ledger ORDER BY n")
	require.NoError(s.t, err)
	defer rows.Close()
	var got []string
	for rows.Next() {
		var entry string
		require.NoError(s.t, rows.Scan(&entry))
		got = append(got, entry)
	}
	require.NoError(s.t, rows.Err())
	require.Equal(s.t, want, got)
}

// require checks the status of instance A, and returns it.
func (s *shop) require(name string, status admin.SagaStatus) admin.SagaDetail {
	s.t.Helper()
	s.RunUntilIdle()
	d, err := s.admin.Saga(s.t.Context(), name, order.ID)
	require.NoError(s.t, err)
	require.Equal(s.t, status, d.Status, "%+v", d)
	return d
}

// pause makes handlers silent until resume is called. Unlike an operator's pause, it takes effect at once.
func (s *shop) pause(handlers ...string) (resume func()) {
	s.paused.Store(&handlers)
	return func() {
		s.paused.Store(nil)
		s.Stored().Queued().WaitingFor("not now").MakeDue()
		s.RunUntilIdle()
	}
}

func (s *shop) holdPaused(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if paused := s.paused.Load(); paused != nil && slices.Contains(*paused, message.HandlerNameFromCtx(msg.Context())) {
			return nil, middleware.NotNow(nil, 100*24*time.Hour)
		}
		return next(msg)
	}
}

func (s *shop) handler(name string) admin.HandlerStatus {
	s.t.Helper()
	s.RunUntilIdle()
	status, err := s.admin.Status(s.t.Context())
	require.NoError(s.t, err)
	return status.Handlers[slices.IndexFunc(status.Handlers, func(h admin.HandlerStatus) bool { return h.Handler == name })]
}

// timerRows counts the timers in a saga's queue.
func (s *shop) timerRows(name string) int64 { return s.handler(name).Scheduled }

// runProgram returns a shop with no ledger, which can stop before the test ends.
func runProgram(t *testing.T, db testenv.Database, cfg router.Config, opts ...router.Option) *shop {
	pool, run := db.Open(t), &program{TB: t}
	t.Cleanup(run.stop)
	cfg.Database.Driver = db.Driver
	h := routertest.NewOn(run, pool, cfg, opts...)
	return &shop{Harness: h, t: t, admin: h.Router.Admin(), stop: run.stop}
}

// deploys returns a function that stops the last program, and returns another on the same database.
func deploys(t *testing.T) func() *shop {
	db, last := testenv.NewDatabase(t, "sqlite"), &shop{stop: func() {}}
	return func() *shop {
		last.stop()
		last = runProgram(t, db, router.Config{}, router.WithLogger(testenv.Logger(t)))
		return last
	}
}

// program lets a harness stop before the test ends.
type program struct {
	testing.TB
	cleanups []func()
}

func (p *program) Cleanup(fn func()) { p.cleanups = append(p.cleanups, fn) }

func (p *program) stop() {
	for _, fn := range slices.Backward(p.cleanups) {
		fn()
	}
	p.cleanups = nil
}

// tap collects the messages of a topic, for a test that plays the other side itself.
type tap struct {
	mu       sync.Mutex
	messages []*message.Message
}

func (p *tap) listen(r *router.Router, topics ...string) *tap {
	for _, topic := range topics {
		r.HandleRaw("tap."+topic, topic, func(msg *message.Message) ([]*message.Message, error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			msg.Metadata["topic"] = topic
			p.messages = append(p.messages, msg)
			return nil, nil
		})
	}
	return p
}

// take returns the messages that have come since the last call.
func (p *tap) take() []*message.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := p.messages
	p.messages = nil
	return taken
}

// answer replies as a participant does that is written without this package.
func answer(h *routertest.Harness, request *message.Message, event string) {
	routertest.Deliver(h, router.NewTopic[[]byte](request.Metadata[envelope.SagaReplyTo]), []byte(request.Payload),
		outbox.Metadata("millrace_saga_call", request.Metadata["millrace_saga_call"]), outbox.Metadata("millrace_saga_event", event))
}
