//go:build integration

package pgxrouter_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
	"github.com/millrace-go/millrace/router/routertest"
)

// Promise: One effect per handler.
func TestPgxHandlerTakesEffectOnceAndIsTraced(t *testing.T) {
	s := newShop(t)
	r := s.Router()
	paid.Handle(r, "ledger", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, n int) error {
		err := errors.Join(record(ctx, tx, n), shipped.Publish(ctx, r, pgxrouter.Tx(tx), 10*n))
		if err == nil && firstAttempt(ctx) {
			return errBug
		}
		return err
	}))
	shipped.Handle(r, "mail", pgxrouter.Handler(record))
	s.Start(r)
	publish(s, r, 1, outbox.ID("order-1"))
	expect(s, 1, 10)

	log := traceOf(s, r, "order-1")
	assert.Equal(t, admin.Consumed, log.State)
	require.Len(t, log.Handlers, 1)
	require.Len(t, log.Handlers[0].Attempts, 1)
	assert.Equal(t, errBug.Error(), log.Handlers[0].Attempts[0].Error)
	assert.Len(t, log.Caused, 1, "the failed attempt took its message back")

	publish(s, r, 1, outbox.ID("order-1"))
	expect(s, 1, 10)
}

// Promise: Batches.
func TestABatchIsCopiedOnceAndARowThatTheServerRefusesFailsAlone(t *testing.T) {
	const messages, bad = 40, 13
	s := newShop(t)
	_, err := s.Pool.Exec(s.Context(), fmt.Sprintf("ALTER TABLE effects ADD CHECK (n <> %d)", bad))
	require.NoError(t, err)
	r := s.Router()
	paid.HandleBatch(r, "ledger", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, batch []int) error {
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"n"}, pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return []any{batch[i]}, nil }))
		return err
	}))
	var want []int
	for n := range messages {
		publish(s, r, n, outbox.ID(fmt.Sprint(n)))
		if n != bad {
			publish(s, r, n, outbox.ID(fmt.Sprint(n)))
			want = append(want, n)
		}
	}
	s.Start(r)
	assert.Equal(t, fmt.Sprint(bad), onlyPoison(s, r).MessageID)
	expect(s, want...)
	assert.Zero(t, s.Stored().Recorded().AfterFailures().Count())
}

func TestRawHandlerAndMiddlewareShareTheTransaction(t *testing.T) {
	s := newShop(t)
	r := s.Router()
	write := func(msg *message.Message, n int) error {
		tx, ok := pgxrouter.TxFrom(msg.Context())
		if !ok {
			return errors.New("no transaction")
		}
		return record(msg.Context(), tx, n)
	}
	audit := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if err := write(msg, 1); err != nil {
				return nil, err
			}
			return next(msg)
		}
	}
	r.HandleRaw("ledger", paid.Name(), func(msg *message.Message) ([]*message.Message, error) {
		out, err := shipped.Message(3)
		if err = errors.Join(err, write(msg, 2)); err == nil && firstAttempt(msg.Context()) {
			err = errBug
		}
		return []*message.Message{out}, err
	}, router.Use(audit), router.PublishTo(shipped.Name()))
	shipped.Handle(r, "mail", pgxrouter.Handler(record))
	paid.HandleExternal(r, "gateway", func(ctx context.Context, _ int) error {
		_, ok := pgxrouter.TxFrom(ctx)
		assert.False(t, ok, "an external handler has no transaction")
		return nil
	})
	s.Start(r)
	publish(s, r, 0)
	expect(s, 1, 2, 3)
}

func TestPgxCompensationCommitsWithItsEntry(t *testing.T) {
	s := newShop(t)
	r := serve(s, func(context.Context, pgx.Tx, int) error { return middleware.Permanent(errBug) },
		paid.Compensate(pgxrouter.Compensation(func(ctx context.Context, tx pgx.Tx, n int, cause poison.Entry) error {
			assert.Equal(t, errBug.Error(), cause.Error)
			if err := record(ctx, tx, -n); err != nil || n == 1 {
				return err
			}
			return tx.Commit(ctx) //millracevet:ignore the test is about this mistake
		})))
	publish(s, r, 1, outbox.ID("refunded"))
	publish(s, r, 2, outbox.ID("commits"))
	expect(s, -1)
	assert.Equal(t, admin.Compensated, traceOf(s, r, "refunded").State)
	log := traceOf(s, r, "commits")
	require.Equal(t, admin.Dead, log.State)
	assert.Contains(t, log.Handlers[0].Poison[0].Error, "committed or rolled back its transaction")
}

// Promise: One effect per handler.
func TestPgxGroupCommit(t *testing.T) {
	// The bad message is in one of the groups. Each kind of misuse must cost only that message.
	const commitsItsWrites = "COMMIT as a statement"
	for name, misuse := range map[string]step{
		"none":           nil,
		commitsItsWrites: statement("COMMIT"),
		"error":          func(context.Context, pgx.Tx) error { return errBug },
		"commit":         func(ctx context.Context, tx pgx.Tx) error { _ = tx.Commit(ctx); return nil },
		"open rows": func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, "SELECT 1") //nolint:sqlclosecheck // that is the mistake
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			const messages, bad = 40, 30
			s := newShop(t)
			s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Concurrency: 1}}
			r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
				if err := record(ctx, tx, n); err != nil || n != bad || misuse == nil {
					return err
				}
				return misuse(ctx, tx)
			}, router.GroupCommit(10))
			var want []int
			inPgxTx(s, func(tx pgx.Tx) (err error) {
				for n := range messages {
					err = errors.Join(err, paid.Publish(t.Context(), r, pgxrouter.Tx(tx), n, outbox.ID(fmt.Sprint(n))))
					if n != bad || misuse == nil || name == commitsItsWrites {
						want = append(want, n)
					}
				}
				return err
			})
			expect(s, want...)
			assert.Zero(t, s.Stored().Recorded().AfterFailures().Count(), "no neighbour lost an attempt")
			if misuse != nil {
				assert.Equal(t, fmt.Sprint(bad), onlyPoison(s, r).MessageID)
				return
			}
			assert.Less(t, s.Numbers("SELECT COUNT(DISTINCT xmin::text) FROM effects")[0], messages, "some shared a transaction")
			assert.Equal(t, admin.Consumed, traceOf(s, r, fmt.Sprint(bad)).State)
		})
	}
}

func TestPgxHandlerOnAnotherPoolWaitsForTheFix(t *testing.T) {
	s := newShop(t)
	s.Config.Database.Driver, s.Config.Retry.Attempts = "postgres", 1
	wrong, err := router.New(t.Context(), s.Config, s.Database.Open(t), s.Logger())
	require.NoError(t, err)
	paid.Handle(wrong, "ledger", pgxrouter.Handler(record))
	stop := s.Start(wrong)
	publish(s, wrong, 1)
	s.AwaitLog("make the router with pgxrouter.New")
	stop()

	serve(s, record)
	expect(s, 1)
}

func TestPgxHandlerInTheHarness(t *testing.T) {
	s := newShop(t)
	db := pgxrouter.OpenDB(s.Pool)
	t.Cleanup(func() { _ = db.Close() })
	h := routertest.NewOn(t, db, router.Config{Database: router.DatabaseConfig{Driver: "postgres"}})
	paid.Handle(h.Router, "ledger", pgxrouter.Handler(record))

	h.CrashBeforeAck("ledger")
	routertest.Deliver(h, paid, 1)
	h.RequireNoPoison()
	assert.Equal(t, []int{1}, s.Numbers("SELECT n FROM effects"))
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	s := newShop(t)
	_, err := pgxrouter.New(t.Context(), s.Config, nil)
	assert.ErrorContains(t, err, "the pool is nil")

	for field, database := range map[string]router.DatabaseConfig{
		"database.driver":                  {Driver: "mysql"},
		"database.notify":                  {Notify: "sometimes"},
		"database.max_handler_connections": {MaxHandlerConnections: int(s.Pool.Stat().MaxConns())},
	} {
		_, err := pgxrouter.New(t.Context(), router.Config{Service: "shop", Database: database}, s.Pool)
		assert.ErrorContains(t, err, field)
	}

	r := s.Router()
	paid.Handle(r, "ledger", pgxrouter.Handler[int](nil))
	assert.ErrorContains(t, r.Run(t.Context()), "its function is nil")
}

func TestTheExampleWorks(t *testing.T) {
	s, ctx := newShop(t), t.Context()
	s.Exec(`CREATE TABLE payments (order_id TEXT, cents INT); CREATE TABLE archive (id TEXT, payload BYTEA);
		CREATE TABLE shipments (order_id TEXT); CREATE TABLE refunds (order_id TEXT, cents INT, cause TEXT)`)
	r, err := newRouter(ctx, s.Pool)
	require.NoError(t, err)
	s.Start(r)
	order := Order{ID: "order-1", Cents: 1999}
	require.NoError(t, place(ctx, r, s.Pool, order))
	require.NoError(t, pay(ctx, r, s.Pool, order))

	s.Stored().Queued().Await(0)
	assert.Equal(t, []int{1999}, s.Numbers("SELECT cents FROM payments JOIN shipments USING (order_id) JOIN archive ON id = order_id"))
}
