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

// Promise: Sent if and only if committed.
func TestAHandlersTransactionIsUsedOnlyOnItsOwnDatabase(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		for _, driver := range slices.Compact([]string{database.Driver, "sqlite"}) {
			a, b := newShop(t, database, "sql"), newShop(t, testenv.NewDatabase(t, driver), "sql")
			ra, rb := a.Router(), b.Router()
			b.Topic.Handle(rb, "b", recorder("b"))
			a.Topic.Handle(ra, "a", func(ctx context.Context, tx *sql.Tx, e event) error {
				assert.ErrorContains(t, b.Topic.Publish(ctx, rb, tx, e), "another database")
				_, err := b.Topic.Cancel(ctx, rb, tx, "1")
				assert.ErrorContains(t, err, "another database")
				_, err = b.Topic.Send(ctx, rb, e)
				return err
			})
			b.Start(rb)
			stop := a.Start(ra)
			a.Publish(ra, 1)
			b.Expect("b", 1)
			a.Stored().Queued().Await(0)
			stop()

			tx, err := a.DB.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, err = b.Topic.Send(store.WithTx(t.Context(), tx), rb, event{N: 2})
			if driver != database.Driver { // the question itself is in the wrong dialect
				assert.ErrorContains(t, err, "which database")
			} else {
				assert.ErrorContains(t, err, "another database")
			}
			_ = tx.Commit() // PostgreSQL refuses after that error
			assert.Zero(t, a.Stored().Queued().Count())
			_, err = a.DB.Exec("DROP TABLE effects")
			require.NoError(t, err)
		}
	})
}

func TestAnotherPoolOnTheSameDatabaseSharesTheTransaction(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		a := newShop(t, database, "sql")
		b := *a
		b.DB, b.Config.Service = database.Open(t), "other"
		ra, rb := a.Router(), b.Router()
		a.Topic.Handle(ra, "a", func(ctx context.Context, _ *sql.Tx, e event) error {
			_, err := b.Topic.Send(ctx, rb, e)
			if assert.NoError(t, err); e.N == 0 {
				return middleware.Permanent(errors.New("rolled back"))
			}
			return nil
		})
		a.Start(ra)
		a.PublishAll(ra, 2, nil)
		a.AwaitPoison(ra, poison.Open, 1)
		awaitHandled(a, 1)
		assert.Equal(t, 1, a.Stored().Queued().Count(), "only the message of the handler that committed")
	})
}

func TestSQLiteRefusesASecondWriterInsideAHandler(t *testing.T) {
	s := onSQLite(t)
	r, errs := s.Router(), make(chan error, 3)
	s.Topic.Handle(r, "stock", func(ctx context.Context, _ *sql.Tx, e event) error {
		_, err := s.Topic.Prepare(ctx, r, e)
		errs <- err
		errs <- s.Topic.Settle(ctx, r, "1", outbox.Commit)
		errs <- r.Poison().Replay(ctx, 1)
		return nil
	})
	s.Start(r)
	s.Publish(r, 0)
	for range cap(errs) {
		assert.ErrorContains(t, testenv.Receive(t, errs), "SQLite has one writer")
	}
}
