package middleware

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

var errDuplicateInBatch = errors.New("a message of the batch is a duplicate")

// batch is one shared run of a [group]. Unless the handler is external, that is one transaction.
type batch struct {
	*group
	members  []*member
	freeSlot func()
	running  atomic.Pointer[member]
	gathered queue.Gathering

	// stamp tells this batch's records from those that duplicates write the moment it rolls back.
	stamp int64
	// unfinished starts at the member under which the transaction ended, if it ended early.
	unfinished []*member
	repaired   bool // a second repair would delete the records of members that have run singly since
	// guilty is the member whose own run has failed, if any.
	guilty *member
	err    error
}

func (b *batch) run() {
	defer b.freeSlot()
	if b.cfg.External {
		b.runExternal()
	} else {
		b.runInTx()
	}
	ended := errors.Is(b.err, sqldb.ErrEnded)
	switch {
	case b.err == nil || len(b.members) == 1 || ended && b.gathered.Called:
		b.tellAll(b.err)
	case ended || b.repaired:
		// The member that ended the transaction may have committed its record. A second run would look like a duplicate, and hide its mistake.
		if ended && len(b.unfinished) > 0 {
			b.unfinished[0].tell(b.err)
		}
		b.tellAll(errSingly)
	case b.mustWait():
		b.tellAll(b.err)
	default:
		b.narrow()
		b.dispatch(0) // a batch that was set aside has no slot left to free
	}
}

// mustWait reports whether the function of a batch handler has met an outage or asked for a pause. Halving would only call it again at once.
func (b *batch) mustWait() bool {
	if !b.gathered.Called || slices.ContainsFunc(b.members, func(m *member) bool { return m.ctx.Err() != nil }) {
		return false
	}
	if classify := b.members[0].row.Batching().Classify; classify != nil && fault.Of(b.err) == fault.Own {
		b.err = cmp.Or(fault.Isolate(func() error { return classify(b.err) }), b.err)
	}
	return fault.Of(b.err) == fault.Outage
}

func (b *batch) tellAll(outcome error) {
	b.freeSlot()
	for _, m := range b.members {
		m.tell(outcome)
	}
}

// narrow has the guilty member and the duplicates run by themselves. The others run again, in smaller batches.
func (b *batch) narrow() {
	seen := map[tables.InboxKey]string{}
	if errors.Is(b.err, errDuplicateInBatch) {
		keys := make([]tables.InboxKey, len(b.members))
		for i, m := range b.members {
			keys[i] = m.record.InboxKey
		}
		_ = b.db.Read(b.members[0].ctx, func(ctx context.Context, s sqldb.Querier) error { // after an error, halving finds them
			done, err := tables.Inbox.Among(ctx, s, keys...)
			maps.Copy(seen, done)
			return err
		})
	}
	b.halve(slices.DeleteFunc(b.members, func(m *member) bool {
		_, duplicate := seen[m.record.InboxKey]
		if seen[m.record.InboxKey] = ""; duplicate || m == b.guilty {
			m.tell(errSingly)
			return true
		}
		return false
	}))
}

// runExternal sets a call that does not return aside, with all its members. None of them may run again meanwhile.
func (b *batch) runExternal() {
	if limit := b.members[0].row.TxLimit; limit > 0 {
		defer timing.StartStopwatch(limit, func(context.Context) {
			for _, m := range b.members {
				m.row.SetAside()
			}
			b.freeSlot()
		}).Stop()
	}
	b.err = fault.Isolate(func() error { return b.runMembers(func(ctx context.Context, m *member) error { return m.handle(ctx) }) })
}

func (b *batch) runInTx() {
	work := sqldb.Work{Before: b.record, Run: b.handle, OnLimit: b.leaveHung}
	if b.needsVerify() {
		work.Verify = b.recorded
	}
	ctx := b.members[0].ctx
	b.err = b.runWork(ctx, b.members[0].record.InboxKey, work)

	switch {
	case len(b.unfinished) == 0 || b.repaired:
	case errors.Is(b.err, sqldb.ErrEnded) || errors.Is(b.err, sqldb.ErrTooLong):
		_ = b.db.Persist(context.WithoutCancel(ctx), "take back inbox records", b.takeBack(b.neverRan(b.unfinished[0])))
	default: // almost surely ended by a stop, which must not wait for the database
		_ = b.db.Tx(context.WithoutCancel(ctx), b.takeBack(b.neverRan(b.unfinished[0])))
	}
	if len(b.unfinished) > 0 && errors.Is(b.err, sqldb.ErrEnded) {
		b.bar()
	}
}

// neverRan returns the members whose work had not begun while m was running. For a batch handler, the last member does all of it.
func (b *batch) neverRan(m *member) []*member {
	i := slices.Index(b.members, m)
	if m.row.Batching().Size > 0 && i < len(b.members)-1 {
		return slices.Delete(slices.Clone(b.members), i, i+1)
	}
	return b.members[i+1:]
}

// leaveHung lets the others go on without a member that does not return. It may have committed before it hung.
func (b *batch) leaveHung(ctx context.Context) {
	hung := b.running.Load()
	if hung == nil {
		return
	}
	neverRan := b.neverRan(hung)
	if b.repaired = b.db.Persist(ctx, "take back inbox records", b.takeBack(neverRan)) == nil; !b.repaired {
		return
	}
	outcome := errSingly
	if hung.row.Batching().Size > 0 && len(neverRan) == 0 && b.barred.Load() { // it may have committed only a part of their work
		outcome = sqldb.ErrEnded
	}
	b.freeSlot()
	for _, m := range b.members {
		if m != hung {
			m.tell(outcome)
		}
	}
}

// bar ends sharing for good, because a handler has ended a shared transaction.
func (b *batch) bar() {
	if !b.barred.Swap(true) {
		b.db.Log().Error("group commit is off for this handler", "handler", b.members[0].record.Handler, "error", sqldb.ErrEnded)
	}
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
	err := fault.Isolate(func() error {
		return b.runMembers(func(own context.Context, m *member) error {
			renewLimit()
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := m.handle(b.db.WithOwnTx(own, tx)); err != nil || !sqldb.Ended(tx) {
				return err
			}
			return sql.ErrTxDone
		})
	})
	if sqldb.Ended(tx) {
		b.unfinished = b.members[slices.Index(b.members, b.running.Load()):]
		return cmp.Or(err, sql.ErrTxDone)
	}
	return err
}

// runMembers stops at the first that fails.
func (b *batch) runMembers(run func(context.Context, *member) error) error {
	for i, m := range b.members {
		b.running.Store(m)
		ctx := m.ctx
		if m.row.Batching().Size > 0 {
			if b.gathered.Last = i == len(b.members)-1; b.gathered.Last {
				var stop func()
				ctx, stop = b.endWithAny(ctx)
				defer stop()
			}
			ctx = b.gathered.In(ctx)
		}
		err := ctx.Err()
		if err == nil {
			err = run(ctx, m)
		}
		if err != nil {
			if !b.gathered.Called {
				b.guilty = m
			}
			return err
		}
	}
	if len(b.members) == 1 { // a middleware may drop the error of its own message, but not that of others
		return nil
	}
	return b.gathered.Err()
}

// endWithAny returns a context that also ends when that of any member does.
func (b *batch) endWithAny(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stops := make([]func() bool, len(b.members))
	for i, m := range b.members {
		stops[i] = context.AfterFunc(m.ctx, cancel)
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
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
