package poison

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// Compensate runs undo in a transaction that also marks the entry compensated, records that in the
// inbox and frees the key. So undo takes effect once, and the message never does. Compensate waits
// out an outage until ctx ends. Do not call it from a handler.
//
// If undo fails, the entry stays open with both errors, and that is no error of Compensate's.
// Undo does not run if the entry is resolved, or if another copy of the message has been handled.
func (s *Store) Compensate(ctx context.Context, id int64, undo func(ctx context.Context, tx *sql.Tx, d *Detail) error) error {
	c := &compensation{Store: s, id: id, undo: undo}
	try := func() error { return queue.Run(ctx, func() error { return c.try(ctx) }) }
	var failure error
	if queued := queue.From(ctx); queued != nil {
		c.limit = queued.TxLimit
		failure = fault.OutlastBlips(ctx, try) // an outage is waited out in the queue
	} else {
		failure = fault.Outlast(ctx, try, func(err error) { s.db.Trouble("compensate", err) })
	}
	if failure == nil || ctx.Err() != nil || c.detail == nil || fault.Of(failure) == fault.Outage {
		return failure
	}
	both := c.detail.Error + "\ncompensation failed: " + tables.ErrorText(s.db.Redact.Text(failure.Error()))
	return s.db.Persist(ctx, "compensate", func(ctx context.Context, tx *sqldb.Tx) error {
		return tables.Poison.SetError(ctx, tx.Querier, id, both)
	})
}

type compensation struct {
	*Store
	id     int64
	undo   func(context.Context, *sql.Tx, *Detail) error
	limit  time.Duration
	detail *Detail // set once the entry has been read
}

func (c *compensation) try(ctx context.Context) error {
	d, err := c.Get(ctx, c.id)
	if errors.Is(err, ErrNotFound) || err == nil && d.State != Open {
		return nil
	} else if err != nil {
		return fault.Outage.Mark(err)
	}
	c.detail = d

	key := tables.InboxKey{Service: c.service, Handler: d.Handler, Topic: d.Topic, ID: d.MessageID}
	// An external handler has no transaction to wait for. Its claim keeps a copy from taking effect beside the undo.
	if !poisonstore.IsTransactional(ctx) {
		claims := c.db.NewClaims(timing.DefaultLease)
		if got, err := claims.Take(ctx, key.ClaimID()); err != nil {
			return fault.Outage.Mark(err)
		} else if !got[0] && key.ID != "" {
			return fault.ErrCopyRunning
		}
		defer claims.Release(context.WithoutCancel(ctx), key.ClaimID())
	}

	opened := digest.Opened{Sealer: c.db.Sealer}
	if opened.Plain, opened.Err = c.db.Sealer.Incoming(ctx, d.Topic, d.Message); fault.Of(opened.Err) == fault.Outage {
		return opened.Err
	}
	content := digest.Of(d.Message, opened)
	done, err := tables.Inbox.Among(ctx, c.db.Pool(), key)
	if err == nil && len(done) == 0 {
		err = tables.Inbox.Register(ctx, c.db.DB, key)
	}
	if err != nil {
		return fault.Outage.Mark(err)
	}
	stored, wasDone := done[key]
	if err := content.Compare(ctx, stored); err != nil { // the id is another message's, so this one stays open
		return err
	}
	sum, err := content.Digest(ctx)
	if err != nil {
		return err
	}
	return c.commit(ctx, sum, wasDone)
}

func (c *compensation) commit(ctx context.Context, sum string, wasDone bool) (err error) {
	work := sqldb.Work{
		Limit: c.limit,
		Before: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			entry, err := poisonstore.Resolve(ctx, tx, c.service, c.id, tables.Compensated)
			if errors.Is(err, ErrResolved) || errors.Is(err, ErrNotFound) {
				return false, nil
			} else if err != nil {
				return false, err
			}
			// This frees the key before undo runs, so that it is freed even if undo commits by itself.
			switch first, err := poisonstore.GiveUp(ctx, tx, entry, tables.Compensated, sum); {
			case first || err != nil:
				return first, err
			case !wasDone: // that record has not been compared yet
				return false, fault.ErrCopyRunning
			}
			return false, tables.Poison.Resolve(ctx, tx.Querier, c.id, tables.Discarded)
		},
		Run: func(ctx context.Context, tx *sql.Tx, _ func()) error { return c.undo(ctx, tx, c.detail) },
		Verify: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			entry, err := poisonstore.Get(ctx, tx.Querier, c.service, c.id)
			return entry.State == tables.Compensated, err
		},
	}
	if work.Release, err = c.db.Connections.Acquire(ctx, ""); err != nil {
		return err
	}
	defer work.Release()
	return c.db.RunWork(ctx, work)
}
