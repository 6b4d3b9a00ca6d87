package admin_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/backfill"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func annsMessages(n int) (messages []*message.Message) {
	for i := range n {
		messages = append(messages, outbox.NewMessage([]byte("secret"), outbox.ID(fmt.Sprint("ann-", i)), outbox.Key(ann)))
	}
	return messages
}

// untilItEndsOrWaits starts work that should wait for a lock. No event shows that it does, so it gets time to end if it does not.
func untilItEndsOrWaits(work func()) (ended <-chan struct{}) {
	done := make(chan struct{})
	go func() { defer close(done); work() }()
	select {
	case <-done:
	case <-time.After(500 * time.Millisecond):
	}
	return done
}

// Promise: Erasure.
func TestAnErasedMessageIsNotResentOrBackfilled(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.start()()
		s.lose(append(annsMessages(2), outbox.NewMessage([]byte("kept"), outbox.ID("kept")))...)
		result := s.erase(admin.Erasure{Key: ann})
		require.Len(t, result.Erased, 2)
		assert.Contains(t, result.Erased[0].Note, "books has not had it")

		assert.Equal(t, []string{"kept"}, must(s.Reconcile(ctx, admin.Window{}))(t)[0].IDs)
		assert.Equal(t, 1, must(s.Resend(ctx, admin.Window{}, admin.Bulk{}))(t).Done)
		assert.Equal(t, 1, must(s.ResendAll(ctx, admin.Window{AllowDuplicates: true}, admin.Bulk{}))(t).Done)
		assert.Equal(t, []string{"kept", "kept"}, slices.Sorted(slices.Values(s.Stored().Queued().IDs())))

		s.Stored().Queued().Delete()
		s.Config.Handlers = map[string]router.HandlerConfig{"report": {Backfill: day}}
		r := s.Router()
		s.topic.HandleExternal(r, "report", s.book)
		s.Start(r)
		testenv.Eventually(t, "the backfill", func() bool {
			return len(s.booked()) > 0 && len(slices.Sorted(slices.Values(s.Stored().Queued().IDs()))) == 0
		})
		assert.Equal(t, []string{"kept"}, s.booked())
	})
}

// Each message must be either resent, and then left and named, or erased and not resent.
//
// Promise: Erasure.
func TestAResendAndAnErasureAtOnce(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.start()()
		s.lose(annsMessages(300)...)
		var result admin.ErasureResult
		var erasing sync.WaitGroup
		var err error
		begin := sync.OnceFunc(func() { erasing.Go(func() { result, err = s.Erase(t.Context(), admin.Erasure{Key: ann}) }) })
		must(s.Resend(t.Context(), admin.Window{}, admin.Bulk{Progress: func(admin.Result) { begin() }}))(t)
		erasing.Wait()

		require.NoError(t, err)
		assert.Equal(t, slices.Sorted(slices.Values(s.Stored().Queued().IDs())), itemIDs(result.Left))
		assert.Len(t, slices.Concat(result.Erased, result.Left), 300)
	})
}

func TestAResendFromAnotherDatabaseDropsWhatItReadBeforeAnErasure(t *testing.T) {
	eachMall(t, func(t *testing.T, m *mall) {
		ctx := t.Context()
		m.bank.start()()
		require.NoError(t, m.till.r.Outbox().Publish(m.till.topic.Name(), annsMessages(2)...))
		m.purge()
		// This is an erasure that has reached the bank, and not yet the till's history.
		require.NoError(t, instance.Of(m.bank.r.Store()).Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			_, err := tables.Audit.Write(ctx, tx, tables.Action{Service: m.bank.Service(), Action: tables.ActionErase}, tables.MessageRef{Topic: m.till.topic.Name(), ID: "ann-0"})
			return err
		}))

		result, _, err := m.Resend(ctx, m.till.Service(), admin.Window{}, admin.Bulk{})
		require.NoError(t, err)
		assert.Equal(t, []string{`message "ann-0" has been erased`}, result.Problems)
		assert.Equal(t, []string{"ann-1"}, slices.Sorted(slices.Values(m.bank.Stored().Queued().IDs())))
	})
}

// Promise: Erasure.
func TestAnErasureWaitsForThePageThatABackfillHasRead(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx, db, queue := t.Context(), instance.Of(s.r.Store()).DB, tables.HandlerQueue(s.Config.Service, "report")
		require.NoError(t, db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			return tables.History.Add(ctx, tx, s.Config.Service, s.topic.Name(), annsMessages(1)[0], time.Minute)
		}))
		require.NoError(t, tables.Backfills.Insert(ctx, db.Pool(), queue, day))

		erased := make(chan admin.ErasureResult, 1)
		inPage := func(*message.Message) bool {
			untilItEndsOrWaits(func() {
				result, err := s.Erase(ctx, admin.Erasure{Key: ann})
				assert.NoError(t, err)
				erased <- result
			})
			return true
		}
		require.NoError(t, backfill.Copier{DB: db, Log: testenv.Logger(t), Queue: queue, Topic: s.topic.Name(), Takes: inPage}.Run(ctx))

		result := testenv.Receive(t, erased)
		assert.Empty(t, result.Erased)
		assert.Equal(t, []string{"ann-0"}, itemIDs(result.Left))
		assert.Equal(t, []string{"ann-0"}, slices.Sorted(slices.Values(s.Stored().Queued().IDs())))
	})
}

func TestTrafficMovesDuringAnErasureAndCleanUpKeepsNoCorrelation(t *testing.T) {
	eachDumpedShop(t, func(t *testing.T, s *shop, database testenv.Database) {
		ctx, db := t.Context(), instance.Of(s.r.Store()).DB
		s.start()
		require.NoError(t, db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			msg := outbox.NewMessage(nil, outbox.ID("1"), outbox.Metadata(envelope.Correlation, "secret-correlation"))
			return tables.History.Add(ctx, tx, "till", "paid", msg, time.Hour)
		}))

		var indexed <-chan struct{}
		require.NoError(t, db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			require.NoError(t, tables.Erasure.Lock(ctx, tx))
			require.NoError(t, tables.Erasure.Remove(ctx, tx, must(tables.Erasure.Survey(ctx, tx.Querier, []tables.Sought{{MessageRef: tables.MessageRef{Topic: "paid", ID: "1"}}}))(t)))
			if database.Driver != "sqlite" { // it has one writer
				s.publish("2", "fine")
				testenv.Eventually(t, "the booking", func() bool {
					must(tx.Now(ctx))(t) // the server ends an idle transaction
					return len(s.booked()) == 1
				})
			}
			indexed = untilItEndsOrWaits(func() { assert.NoError(t, tables.Correlations.Fill(t.Context(), db, "till", time.Minute)) })
			return nil
		}))
		testenv.Receive(t, indexed)
		assert.False(t, database.Dump(t).Has("secret-correlation"))
	})
}

// Promise: Erasure.
func TestAnInterruptedErasureIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "sqlite")
	s := newShop(t, db, router.TransportConfig{})
	s.start()()
	s.lose(annsMessages(250)...)
	restore := s.Stored().Sent().RefuseDeletesBelow(150, "the disk is full")
	first, err := s.Erase(t.Context(), admin.Erasure{Key: ann})
	require.ErrorContains(t, err, "the disk is full")
	require.NotEmpty(t, first.Erased)

	restore()
	assert.Len(t, s.erase(admin.Erasure{Key: ann}).Erased, 250-len(first.Erased))
	assert.False(t, db.Dump(t).Has(ann))
}
