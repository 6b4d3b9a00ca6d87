package queue

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file lets the tenants of a handler take turns. Their due rows wait in lines, one for each tenant, apart from the other rows.
// While the lines are short, a claim takes their oldest rows. With a backlog, it takes a few rows of each line in turn.

// maxSearches bounds the statements that one claim uses to go through the lines. So a tenant's turn is at least that part of a claim.
const maxSearches = 8

type tenants struct {
	*Consumer
	watch *instance.Watch
	// seen says that the handler has tenants. Until then, only the poll looks at the lines.
	seen atomic.Bool
	// backlog says that the last claim has left rows in the lines, and changed that there may be new work since the round began.
	backlog, changed atomic.Bool
	oldest           bookmark

	// These belong to the claim.
	lines          turns
	served, before int // tenants that got rows in this round, and in the last
	cut            bool
	claims         int
	swept          time.Time

	mu        sync.Mutex
	returning int64 // the lowest id that may have come back into a line since the round began
}

func newTenants(c *Consumer) *tenants {
	t := &tenants{Consumer: c, returning: math.MaxInt64}
	t.seen.Store(c.cfg.Limits.perTenant())
	t.watch = &instance.Watch{Name: c.cfg.Queue, Ask: t.ask, Wake: func() { t.changed.Store(true) }, Eager: func() bool { return t.seen.Load() && c.eager.Load() }}
	return t
}

// inUse is false for nil.
func (t *tenants) inUse() bool { return t != nil && t.seen.Load() }

func (t *tenants) ask(q *sqldb.Query) (string, func(int64)) {
	s := t.oldest.beginPoll(t.db.Time())
	s.Lined = true
	return tables.Queue.FirstDueExpression(t.db.DB, q, t.cfg.Queue, s.DueTimes), func(first int64) {
		if more := t.oldest.endPoll(s, first); more || first >= 0 {
			t.seen.Store(true)
			t.wake()
		}
	}
}

// comeBack is for rows that have become due in their old place, or whose key's next row has.
func (t *tenants) comeBack(deliveries []*Delivery) {
	t.oldest.rewind(deliveries...)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range deliveries {
		t.returning = min(t.returning, d.ID)
	}
}

// lock takes rows of the lines, and others. Those others get the turn of one tenant. It reports whether more rows may be due.
func (t *tenants) lock(ctx context.Context, tx *sqldb.Tx, limit, extra int, free *allowance) (rows []tables.DueRow, more bool, err error) {
	t.claims++
	linesFirst := t.claims%(1+min(max(1, t.before), maxSearches)) != 0
	for _, lined := range [...]bool{linesFirst, !linesFirst} {
		var found []tables.DueRow
		var left bool
		if lined {
			found, left, err = t.lockLines(ctx, tx, limit-len(rows), extra, free)
		} else {
			found, left, err = t.lockDue(ctx, tx, limit-len(rows), false)
		}
		// A peer may move a row into or out of its line between the two searches, and a search does not skip our own locks.
		locked := tables.Among(rows)
		found = slices.DeleteFunc(found, func(f tables.DueRow) bool { return locked(f.ID) })
		if rows, more = append(rows, found...), more || left; err != nil || len(rows) == limit {
			break
		}
	}
	return rows, more, err
}

func (t *tenants) lockLines(ctx context.Context, tx *sqldb.Tx, limit, extra int, free *allowance) (rows []tables.DueRow, more bool, err error) {
	if !t.backlog.Load() && free == nil {
		rows, more, err = t.lockOldest(ctx, tx, &t.oldest, true, limit)
		t.backlog.Store(len(rows) == limit)
		return rows, more, err
	}
	// A line is read with no lock, so a tenant that is at its limit costs no write.
	ids, place, err := t.pick(ctx, tx, limit, extra, free)
	if more = len(t.lines.round) > 0 || len(ids) > 0 || t.changed.Load(); err != nil || len(ids) == 0 {
		return nil, more, err
	}
	rows, err = tables.Queue.LockListed(ctx, tx, ids, limit)
	slices.SortFunc(rows, func(a, b tables.DueRow) int { return cmp.Or(place[a.ID]-place[b.ID], cmp.Compare(a.ID, b.ID)) })
	return rows, more, err
}

// pick goes on with the round, and returns rows with their places in their lines. A tenant may give extra rows beyond its limit, to be parked.
func (t *tenants) pick(ctx context.Context, tx *sqldb.Tx, limit, extra int, free *allowance) (ids sqldb.IDs, place map[int64]int, err error) {
	place = map[int64]int{}
	began, picked := false, map[int64]bool{}
	for searches := 0; searches < maxSearches && len(ids) < limit; searches++ {
		if len(t.lines.round) == 0 {
			if began || searches > 0 && t.served == 0 {
				break
			}
			t.beginRound()
			began = true
		}
		want := limit - len(ids)
		rows, err := tables.Queue.PeekTurns(ctx, tx, t.cfg.Queue, t.lines.round[0], want)
		if err != nil {
			return nil, nil, err
		}
		t.lines.pass(rows, len(rows) == want)
		t.cut = t.cut || len(rows) == want
		for len(rows) > 0 {
			tenant, length := rows[0].Turn, 1
			for length < len(rows) && rows[length].Turn == tenant {
				length++
			}
			n := min(length, 1+(limit-1)/min(max(1, t.before), maxSearches))
			if allowed := free.of(tenant); allowed == 0 || picked[tenant] {
				n = 0
			} else {
				n, t.served, picked[tenant] = min(n, allowed+extra), t.served+1, true
			}
			for i, row := range rows[:n] {
				ids, place[row.ID] = append(ids, row.ID), i
			}
			rows, t.cut = rows[length:], t.cut || n < length
		}
		if len(t.lines.round) == 0 {
			t.backlog.Store(t.cut)
		}
	}
	return ids, place, nil
}

func (t *tenants) beginRound() {
	t.changed.Store(false)
	t.before, t.served, t.cut = t.served, 0, false
	t.mu.Lock()
	for turn, id := range t.lines.bookmarks {
		t.lines.bookmarks[turn] = min(id, t.returning)
	}
	t.returning = math.MaxInt64
	t.mu.Unlock()
	if time.Since(t.swept) > maxSweepGap { // for rows that have committed very late
		t.swept, t.lines.bookmarks = time.Now(), nil
	}
	t.lines.beginRound([]tables.Turns{tables.TurnsOf(t.cfg.Queue)}, 0, t.oldSnapshot.Load())
}

// lineUp moves the rows that belong in a line there, such as a retry that has become due. It returns the others.
func (t *tenants) lineUp(ctx context.Context, tx *sqldb.Tx, candidates []*Delivery) (others []*Delivery, err error) {
	if t == nil {
		return candidates, nil
	}
	var moving []*Delivery
	others = slices.DeleteFunc(candidates, func(d *Delivery) bool {
		moves := !d.lined && (d.tenant != 0 || t.cfg.Limits.perTenant())
		if moves {
			moving = append(moving, d)
		}
		return moves
	})
	if len(moving) == 0 {
		return others, nil
	}
	t.seen.Store(true)
	tx.OnEnd(func(bool) { t.comeBack(moving) })
	return others, tables.Queue.LineUp(ctx, tx, t.cfg.Queue, idsOf(moving))
}
