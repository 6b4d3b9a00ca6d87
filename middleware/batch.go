package middleware

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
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
	repaired   bool // a second repair would delete the records of members that have run singly since
	err        error
}

func (b *batch) run() {
	work := sqldb.Work{Before: b.record, Run: b.handle, OnLimit: b.leaveHung}
	if b.needsVerify() {
		work.Verify = b.recorded
	}
	ctx := b.members[0].ctx
	b.err = b.runWork(ctx, b.members[0].record.InboxKey, work)

	switch {
	case len(b.unfinished) == 0 || b.repaired:
	case errors.Is(b.err, sqldb.ErrEnded) || errors.Is(b.err, sqldb.ErrTooLong):
		_ = b.db.Persist(context.WithoutCancel(ctx), "take back inbox records", b.takeBack(b.unfinished[1:]))
	default: // almost surely ended by a stop, which must not wait for the database
		_ = b.db.Tx(context.WithoutCancel(ctx), b.takeBack(b.unfinished[1:]))
	}
	if len(b.unfinished) > 0 && errors.Is(b.err, sqldb.ErrEnded) {
		b.bar()
	}
	b.freeSlot()
	for _, m := range b.members {
		m.tell(b.outcome(m))
	}
}

// leaveHung lets the others go on without a member that does not return. It may have committed before it hung.
func (b *batch) leaveHung(ctx context.Context) {
	hung := b.running.Load()
	neverRan := b.members[slices.Index(b.members, hung)+1:]
	if b.repaired = b.db.Persist(ctx, "take back inbox records", b.takeBack(neverRan)) == nil; !b.repaired {
		return
	}
	b.freeSlot()
	for _, m := range b.members {
		if m != hung {
			m.tell(errSingly)
		}
	}
}

// bar ends sharing for good, because a handler has ended a shared transaction.
func (b *batch) bar() {
	if !b.barred.Swap(true) {
		b.db.Log().Error("group commit is off for this handler", "handler", b.members[0].record.Handler, "error", sqldb.ErrEnded)
	}
}

// outcome has every member of a failed batch run again singly, except one that ended the transaction.
// That one may have committed its record, so a second run would look like a duplicate and hide its mistake.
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
	last := 0
	err := fault.Isolate(func() error {
		for i, m := range b.members {
			last = i
			b.running.Store(m)
			renewLimit()
			if err := cmp.Or(ctx.Err(), m.ctx.Err()); err != nil {
				return err
			}
			if err := m.handle(b.db.WithOwnTx(m.ctx, tx)); err != nil || sqldb.Ended(tx) {
				return err
			}
		}
		return nil
	})
	if sqldb.Ended(tx) {
		b.unfinished = b.members[last:]
		return cmp.Or(err, sql.ErrTxDone)
	}
	return err
}

// takeBack removes the records of the members that never ran, if a handler committed them.
func (b *batch) takeBack(neverRan []*member) func(context.Context, *sqldb.Tx) error {
	return func(ctx context.Context, tx *sqldb.Tx) error {
		if committed, err := b.recorded(ctx, tx); err != nil || !committed {
			return err
		}
		b.bar()
		for _, m := range neverRan {
			if err := tables.Inbox.Delete(ctx, tx.Querier, m.record.InboxKey); err != nil {
				return err
			}
		}
		return nil
	}
}
