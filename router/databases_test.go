package router_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

func TestAHandlersTransactionIsUsedOnlyOnItsOwnDatabase(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		for _, driver := range slices.Compact([]string{database.Driver, "sqlite"}) {
			a, b := newShop(t, database, "sql"), newShop(t, testenv.NewDatabase(t, driver), "sql")
			ra, rb := a.router(), b.router()
			b.topic.Handle(rb, "b", recorder("b"))
			a.topic.Handle(ra, "a", func(ctx context.Context, tx *sql.Tx, e event) error {
				assert.ErrorContains(t, b.topic.Publish(ctx, rb, tx, e), "another database")
				_, err := b.topic.Cancel(ctx, rb, tx, "1")
				assert.ErrorContains(t, err, "another database")
				_, err = b.topic.Send(ctx, rb, e)
				return err
			})
			b.run(rb)
			stop := a.run(ra)
			a.publish(ra, 1)
			b.expect("b", 1)
			a.awaitEmptyQueues()
			stop()

			tx, err := a.db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, err = b.topic.Send(store.WithTx(t.Context(), tx), rb, event{2})
			if driver != database.Driver { // the question itself is in the wrong dialect
				assert.ErrorContains(t, err, "which database")
			} else {
				assert.ErrorContains(t, err, "another database")
			}
			_ = tx.Commit() // PostgreSQL refuses after that error
			assert.Equal(t, []int{0}, a.numbers("SELECT COUNT(*) FROM millrace_queue"))
			_, err = a.db.Exec("DROP TABLE effects")
			require.NoError(t, err)
		}
	})
}

func TestAnotherPoolOnTheSameDatabaseSharesTheTransaction(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		a := newShop(t, database, "sql")
		b := *a
		b.db, b.cfg.Service = database.Open(t), "other"
		ra, rb := a.router(), b.router()
		a.topic.Handle(ra, "a", func(ctx context.Context, _ *sql.Tx, e event) error {
			_, err := b.topic.Send(ctx, rb, e)
			if assert.NoError(t, err); e.N == 0 {
				return middleware.Permanent(errors.New("rolled back"))
			}
			return nil
		})
		a.run(ra)
		a.publishAll(ra, 2, nil)
		a.awaitPoison(ra, poison.Open, 1)
		a.awaitHandled(1)
		assert.Equal(t, []int{1}, a.numbers("SELECT COUNT(*) FROM millrace_queue"), "only the message of the handler that committed")
	})
}

func TestSQLiteRefusesASecondWriterInsideAHandler(t *testing.T) {
	s := onSQLite(t)
	r, errs := s.router(), make(chan error, 3)
	s.topic.Handle(r, "stock", func(ctx context.Context, _ *sql.Tx, e event) error {
		_, err := s.topic.Prepare(ctx, r, e)
		errs <- err
		errs <- s.topic.Settle(ctx, r, "1", outbox.Commit)
		errs <- r.Poison().Replay(ctx, 1)
		return nil
	})
	s.run(r)
	s.publish(r, 0)
	for range cap(errs) {
		assert.ErrorContains(t, testenv.Receive(t, errs), "SQLite has one writer")
	}
}
