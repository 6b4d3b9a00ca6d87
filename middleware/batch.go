package middleware

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

var errDuplicateInBatch = errors.New("a message of the batch is a duplicate")

// batch is one shared transaction of a [group].
type batch struct {
	*group
	members  []*member
	freeSlot func()
	running  atomic.Pointer[member]

	// stamp tells this batch's records from those that duplicates write the moment it rolls back.
	stamp int64
	// unfinished starts at the member under which the transaction ended, if it ended early.
	unfinished []*member
	err        error
}

func (b *batch) run() {
	defer b.letGo(nil) // also after runtime.Goexit
	work := sqldb.Work{Shared: true, Before: b.record, Run: b.handle, OnLimit: func() { b.letGo(b.running.Load()) }}
	if b.needsVerify() {
		work.Verify = b.recorded
	}
	ctx := b.members[0].ctx
	b.err = b.runWork(ctx, b.members[0].record.InboxKey, work)

	switch ctx = context.WithoutCancel(ctx); {
	case len(b.unfinished) == 0:
	case errors.Is(b.err, sqldb.ErrEnded):
		b.barred.Store(true)
		b.db.Log().Error("group commit is off for this handler", "handler", b.unfinished[0].record.Handler, "error", sqldb.ErrEnded)
		_ = b.db.Persist(ctx, "take back inbox records", b.takeBack)
	default: // almost surely ended by a stop, which must not wait for the database
		_ = b.db.Tx(ctx, b.takeBack)
	}
	b.freeSlot()
	for _, m := range b.members {
		m.tell(b.outcome(m))
	}
}

// letGo has every member but one run singly, unless it has its outcome already.
func (b *batch) letGo(except *member) {
	b.freeSlot()
	for _, m := range b.members {
		if m != except {
			m.tell(errSingly)
		}
	}
}

// outcome blames a member only for ending the transaction, since a second run could pass for a duplicate.
func (b *batch) outcome(m *member) error {
	if b.err == nil || errors.Is(b.err, sqldb.ErrEnded) && slices.Index(b.unfinished, m) == 0 {
		return b.err
	}
	return errSingly
}

func (b *batch) record(ctx context.Context, tx *sqldb.Tx) (bool, error) {
	records := make([]tables.Record, len(b.members))
	for i, m := range b.members {
		records[i] = m.record
	}
	// One order for all, so that batches with the same duplicates do not deadlock.
	slices.SortFunc(records, func(a, b tables.Record) int { return strings.Compare(a.ID, b.ID) })
	all, err := insert(ctx, tx, records...)
	if err != nil || !all {
		return false, cmp.Or(err, errDuplicateInBatch)
	}
	b.stamp, err = tables.Inbox.HandledAt(ctx, tx.Querier, b.members[0].record.InboxKey)
	return true, err
}

func (b *batch) recorded(ctx context.Context, tx *sqldb.Tx) (bool, error) {
	at, err := tables.Inbox.HandledAt(ctx, tx.Querier, b.members[0].record.InboxKey)
	return at == b.stamp, err
}

func (b *batch) handle(ctx context.Context, tx *sql.Tx, renewLimit func()) error {
	for i, m := range b.members {
		b.running.Store(m)
		renewLimit()
		err := cmp.Or(ctx.Err(), m.ctx.Err())
		if err == nil {
			err = fault.Recover(func() error { return m.handle(sqldb.WithTx(m.ctx, tx)) })
		}
		if sqldb.Ended(tx) {
			b.unfinished = b.members[i:]
			return cmp.Or(err, sql.ErrTxDone)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeBack removes the records of the members that never ran, if a handler committed them.
func (b *batch) takeBack(ctx context.Context, tx *sqldb.Tx) error {
	if committed, err := b.recorded(ctx, tx); err != nil || !committed {
		return err
	}
	for _, m := range b.unfinished[1:] {
		if err := tables.Inbox.Delete(ctx, tx.Querier, m.record.InboxKey); err != nil {
			return err
		}
	}
	return nil
}
