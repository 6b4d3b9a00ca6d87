package heal

import (
	"context"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// These bound what one transaction looks at, and what it moves.
const (
	earlyPage    = 5000
	releaseRows  = 500
	releaseBytes = 8 << 20
)

// A leniency says which early messages go on although the one that they name has not come.
type leniency int

const (
	none leniency = iota
	unheard
	all
)

// release gives their place to the early messages whose predecessor has got its own. It goes
// through them until nothing moves, and returns the ledger.
func release(ctx context.Context, db *sqldb.DB, queue string, free leniency) (l *ledger, err error) {
	for pass := (releasePass{moved: true}); pass.moved && err == nil; {
		pass = releasePass{queue: queue, free: free, awaited: map[int64][]int64{}}
		for !pass.ended && err == nil {
			before := pass
			err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
				pass = before
				l, err = pass.page(ctx, tx)
				return err
			})
		}
		pass.moved = pass.moved && (pass.pages > 1 || free == all) // within a page, one look is enough
	}
	return l, err
}

type releasePass struct {
	queue        string
	free         leniency
	after        int64
	pages        int
	moved, ended bool
	awaited      map[int64][]int64 // by log
}

func (p *releasePass) page(ctx context.Context, tx *sqldb.Tx) (*ledger, error) {
	books, err := openBooks(ctx, tx, p.queue)
	b := books[p.queue]
	if err != nil || b == nil {
		p.ended = true
		return nil, err
	}
	// The rows are read first, so the ledger then has the note of each.
	rows, err := tables.Queue.Early(ctx, tx, p.queue, p.after, earlyPage)
	if err == nil {
		err = takeNotes(ctx, tx, books)
	}
	if err != nil {
		return nil, err
	}
	arrivals := make([]Arrival, len(rows))
	for i, row := range rows {
		arrivals[i] = Arrival{Label: Peel(row.Message), place: i}
	}
	placed, early := arrange(arrivals, func(l Label) bool {
		return b.mayFollow(l, b.Now) || p.free == unheard && b.isUnheard(l) || p.free == all && !b.Early.has(l.prev)
	})
	if p.free == all && len(placed) == 0 && p.after == 0 && len(rows) < earlyPage { // only damaged labels can name each other in a circle
		placed, early = early, nil
	}
	var ids sqldb.Ints
	var numbers []int64
	for size := 0; len(ids) < min(len(placed), releaseRows) && size < releaseBytes; {
		a := placed[len(ids)]
		ids, numbers, size = append(ids, rows[a.place].ID), append(numbers, a.Label.number), size+rows[a.place].Size
	}
	if err := requeue(ctx, tx, p.queue, ids); err != nil {
		return nil, err
	}
	b.Early = b.Early.minus(setOf(numbers...))
	if p.moved = p.moved || len(ids) > 0; len(ids) < len(placed) { // the same page again
		return b.ledger, b.save(ctx, tx)
	}

	for _, a := range early {
		if !b.Had.has(a.Label.prev) {
			p.awaited[a.Label.log] = append(p.awaited[a.Label.log], a.Label.prev)
		}
	}
	if p.pages, p.ended = p.pages+1, len(rows) < earlyPage; !p.ended {
		p.after = rows[len(rows)-1].ID
		return b.ledger, b.save(ctx, tx)
	}
	for log, from := range b.Publishers {
		switch from.Awaited = setOf(p.awaited[log]...); {
		case len(from.Awaited) == 0:
			from.Longest, from.LongestAt = 0, 0
		case !from.Awaited.has(from.Longest):
			from.Longest, from.LongestAt = from.Awaited[0].first, b.Now
		}
	}
	return b.ledger, b.save(ctx, tx)
}

// requeue gives rows new ids, in this order, because a key's messages run in the order of their ids.
func requeue(ctx context.Context, tx *sqldb.Tx, queue string, ids sqldb.Ints) error {
	if len(ids) == 0 {
		return nil
	}
	content, err := tables.Queue.Load(ctx, tx.Querier, sqldb.IDs(ids))
	if err != nil {
		return err
	}
	var rows []tables.Row
	for _, id := range ids {
		if c, found := content[id]; found {
			Peel(c.Message)
			rows = append(rows, tables.NewRow(queue, c.Topic, c.Message))
		}
	}
	if _, err := tables.Queue.DeleteLeased(ctx, tx, sqldb.IDs(ids), tables.NeverLeased); err != nil {
		return err
	}
	return tables.Queue.Insert(ctx, tx, rows...)
}

// Free gives all early messages of a queue their place, in the best order that is known. It is for a handler that will no longer wait for any.
func Free(ctx context.Context, db *sqldb.DB, queue string) error {
	_, err := release(ctx, db, queue, all)
	return err
}

// Stop is [Free] for a subscription that is no longer healed. It also deletes the ledger.
func Stop(ctx context.Context, db *sqldb.DB, queue string) error {
	if l, err := release(ctx, db, queue, all); err != nil || l == nil {
		return err
	}
	return db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error { return tables.Ledgers.Delete(ctx, s, queue) })
}
