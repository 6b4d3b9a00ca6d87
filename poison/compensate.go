package poison

import (
	"context"
	"database/sql"
	"errors"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Compensate runs undo in a transaction that also marks the entry compensated, records that in the
// inbox and frees the key. So undo takes effect once, and the message never does. Compensate waits
// out an outage until ctx ends. Do not call it from a handler.
//
// If undo fails, the entry stays open with both errors, and that is no error of Compensate's.
// Undo does not run if the entry is resolved, or if another copy of the message has been handled.
func (s *Store) Compensate(ctx context.Context, id int64, undo func(ctx context.Context, tx *sql.Tx, d *Detail) error) error {
	var d *Detail
	work := sqldb.Work{
		Before: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			entry, err := poisonstore.Resolve(ctx, tx, s.service, id, tables.Compensated)
			if errors.Is(err, ErrResolved) || errors.Is(err, ErrNotFound) {
				return false, nil
			} else if err != nil {
				return false, err
			}
			// This frees the key before undo runs, so that it is freed even if undo commits by itself.
			first, err := poisonstore.GiveUp(ctx, tx, entry, tables.Compensated)
			if err != nil {
				return false, err
			}
			if d, err = detail(ctx, tx.Querier, entry); first || err != nil {
				return first, err
			}
			key := poisonstore.InboxKey(entry)
			done, err := tables.Inbox.Among(ctx, tx.Querier, key)
			if err == nil { // if the id was another message's, the entry stays open
				err = digest.Of(d.Message, digest.Opened{}).Compare(ctx, done[key])
			}
			if err != nil {
				return false, err
			}
			return false, tables.Poison.Resolve(ctx, tx.Querier, id, tables.Discarded)
		},
		Run: func(ctx context.Context, tx *sql.Tx, _ func()) error { return undo(ctx, tx, d) },
		Verify: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			entry, err := poisonstore.Get(ctx, tx.Querier, s.service, id)
			return entry.State == tables.Compensated, err
		},
	}
	try := func() (err error) {
		if work.Release, err = s.db.Connections.Acquire(ctx, ""); err != nil {
			return err
		}
		defer work.Release()
		return queue.Run(ctx, func() error { return s.db.RunWork(ctx, work) })
	}
	var failure error
	if queued := queue.From(ctx); queued != nil {
		work.Limit = queued.TxLimit
		failure = fault.OutlastBlips(ctx, try) // an outage is waited out in the queue
	} else {
		failure = fault.Outlast(ctx, try, func(err error) { s.db.Trouble("compensate", err) })
	}
	if failure == nil || ctx.Err() != nil || d == nil || fault.Of(failure) == fault.Outage {
		return failure
	}
	both := d.Error + "\ncompensation failed: " + tables.ErrorText(s.db.Redact.Text(failure.Error()))
	return s.db.Persist(ctx, "compensate", func(ctx context.Context, tx *sqldb.Tx) error {
		return tables.Poison.SetError(ctx, tx.Querier, id, both)
	})
}
