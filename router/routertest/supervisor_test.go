package routertest_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

const book = "INSERT INTO ledger VALUES (1)"

// withLedger returns a harness with two tables, and a pool on its database. On a server, the harness does not know that pool.
func withLedger(t *testing.T, run testing.TB, driver string) (h *routertest.Harness, pool *sql.DB) {
	if driver == "sqlite" {
		h = routertest.New(run, router.Config{})
		pool = h.DB
	} else {
		database := testenv.NewDatabase(t, driver)
		h, pool = routertest.NewOn(run, database.Open(t), router.Config{Database: router.DatabaseConfig{Driver: driver}}), database.Open(t)
	}
	for _, statement := range []string{"CREATE TABLE ledger (cents INT)", "CREATE TABLE attempts (n INT)", book} {
		_, err := pool.Exec(statement)
		require.NoError(t, err)
	}
	return h, pool
}

func eachDriver(t *testing.T, test func(t *testing.T, driver string)) {
	t.Parallel()
	for _, driver := range testenv.Drivers() {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, driver)
		})
	}
}

func TestWriteOutsideTheTransactionFailsTheTest(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		for name, c := range map[string]struct {
			register func(r *router.Router, write func(statement string))
			culprit  string
		}{
			"beside an external handler": {func(r *router.Router, write func(string)) {
				Placed.HandleExternal(r, "sms", func(context.Context, Order) error { return nil })
				Placed.Handle(r, "ledger", func(context.Context, *sql.Tx, Order) error { write(book); return nil })
			}, `handler "ledger"`},
			"in a group": {func(r *router.Router, write func(string)) {
				Placed.Handle(r, "ledger", func(context.Context, *sql.Tx, Order) error { write("DELETE FROM ledger"); return nil }, router.GroupCommit(10))
			}, `handler "ledger"`},
			"in a batch": {func(r *router.Router, write func(string)) {
				Placed.HandleExternalBatch(r, "sms", func(context.Context, []Order) error { return nil })
				Placed.HandleBatch(r, "ledger", func(context.Context, *sql.Tx, []Order) error { write(book); return nil })
			}, `handler "ledger"`},
			"in a compensation": {func(r *router.Router, write func(string)) {
				Placed.Handle(r, "ledger", func(context.Context, *sql.Tx, Order) error { return middleware.Permanent(errors.New("no")) },
					Placed.Compensate(func(context.Context, *sql.Tx, Order, poison.Entry) error {
						write("UPDATE ledger SET cents = 2")
						return nil
					}))
			}, "a compensation"},
		} {
			require.Contains(t, failureOf(func(run testing.TB) {
				h, pool := withLedger(t, run, driver)
				c.register(h.Router, func(statement string) { _, _ = pool.Exec(statement) }) // with no context, and no look at the error
				routertest.Deliver(h, Placed, Order{"A", 1})
			}), c.culprit+" wrote to table ledger outside its transaction", name)
		}
	})
}

func TestWriteOutsideARequestsTransactionEndsTheWait(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		ask := router.NewRequest[int](Placed)
		require.Contains(t, failureOf(func(run testing.TB) {
			h, pool := withLedger(t, run, driver)
			h.Router.ReceiveAnswers()
			ask.Handle(h.Router, "ledger", func(ctx context.Context, tx *sql.Tx, o Order) (int, error) {
				exec := tx.ExecContext
				if o.ID == "wrong" {
					exec = pool.ExecContext
				}
				_, err := exec(ctx, book) //millracevet:ignore the test is about this mistake
				return o.Quantity, err
			})
			h.RunUntilIdle()
			answer, err := ask.Ask(t.Context(), h.Router, "1", Order{"right", 7})
			require.NoError(t, err)
			require.Equal(t, 7, answer)
			_, err = ask.Ask(t.Context(), h.Router, "2", Order{"wrong", 1})
			t.Errorf("the test went on after %v", err)
		}), `handler "ledger" wrote to table ledger outside its transaction`)
	})
}

func TestSecondTransactionOnSQLiteFailsTheTest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { // the handler waits out the busy timeout
		require.Contains(t, failureOf(func(run testing.TB) {
			h, pool := withLedger(t, run, "sqlite")
			Placed.Handle(h.Router, "ledger", func(ctx context.Context, _ *sql.Tx, _ Order) error {
				_, err := pool.BeginTx(ctx, nil)
				return err
			})
			routertest.Deliver(h, Placed, Order{"A", 1})
		}), `handler "ledger" wrote to the database outside its transaction`)
	})
}

func TestOtherWritersAreNotBlamed(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		h, pool := withLedger(t, t, driver)
		outside := func(context.Context, Order) error { _, err := pool.Exec(book); return err }
		inside := func(ctx context.Context, tx *sql.Tx, _ Order) error {
			_, err := tx.ExecContext(ctx, book)
			return errors.Join(err, pool.QueryRowContext(ctx, "SELECT COUNT(*) FROM ledger").Scan(new(int)))
		}
		Placed.Handle(h.Router, "first", inside)
		Placed.Handle(h.Router, "second", inside, router.GroupCommit(10))
		Placed.HandleExternal(h.Router, "external", outside)
		Placed.HandleExternalBatch(h.Router, "batch", func(ctx context.Context, orders []Order) (err error) {
			for _, o := range orders {
				err = errors.Join(err, outside(ctx, o))
			}
			return err
		})
		h.RunUntilIdle()

		const orders = 10
		for range orders { // the handlers start while the test still writes
			_, err := Placed.Send(t.Context(), h.Router, Order{"A", 1})
			require.NoError(t, errors.Join(err, outside(t.Context(), Order{})))
		}
		h.RequireNoPoison()
		var rows int
		require.NoError(t, pool.QueryRow("SELECT COUNT(*) FROM ledger").Scan(&rows))
		require.Equal(t, 1+5*orders, rows)
	})
}

func TestHandlersOfBothKindsCanWaitForEachOther(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		if driver == "sqlite" { // there the external handler needs the write lock to start
			return
		}
		h, pool := withLedger(t, t, driver)
		began, wrote := make(chan struct{}), make(chan struct{})
		Placed.Handle(h.Router, "inside", func(context.Context, *sql.Tx, Order) error {
			close(began)
			<-wrote
			return nil
		})
		Placed.HandleExternal(h.Router, "outside", func(context.Context, Order) error {
			<-began
			defer close(wrote)
			_, err := pool.Exec(book)
			return err
		})
		routertest.Deliver(h, Placed, Order{"A", 1})
		h.RequireNoPoison()
	})
}

func TestAllowedOutsideWrites(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		if driver == "sqlite" { // it has one writer
			require.Contains(t, failureOf(func(t testing.TB) {
				h := routertest.New(t, router.Config{})
				h.Advance(time.Second)
				h.AllowOutsideWrites()
			}), "has not started")
			return
		}
		require.Contains(t, failureOf(func(run testing.TB) {
			h, pool := withLedger(t, run, driver)
			h.AllowOutsideWrites("attempts")
			write := func(statement string) error { _, err := pool.Exec(statement); return err }
			Placed.Handle(h.Router, "counter", func(context.Context, *sql.Tx, Order) error { return write("INSERT INTO attempts VALUES (1)") }) //millracevet:ignore it is allowed
			Overdue.Handle(h.Router, "ledger", func(context.Context, *sql.Tx, Order) error { return write(book) })                              //millracevet:ignore the harness must find it
			routertest.Deliver(h, Placed, Order{"A", 1})
			routertest.Deliver(h, Overdue, Order{"A", 1})
		}), `routertest: handler "ledger" wrote to table ledger outside`)
	})
}
