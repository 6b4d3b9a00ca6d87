package middleware

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/inbox"
	"github.com/millrace-go/millrace/internal/sqldb"
)

const maxGroup = 1000

// group lets messages that are waiting for a transaction share one. Whoever gets a turn runs the
// waiting messages, so nothing ever waits for a batch to fill. After any trouble each runs singly,
// and only that run is judged.
type group struct {
	*Inbox
	turns chan struct{}
	// A handler that commits its own transaction would commit its neighbours' records with it.
	// So sharing starts after one clean run, and ends for good if that is ever seen.
	proven, barred atomic.Bool

	mu      sync.Mutex
	waiting []*member
}

type member struct {
	ctx       context.Context
	record    inbox.Record
	handle    func(context.Context) error
	taken     chan struct{}
	committed chan bool
}

func newGroup(in *Inbox) *group {
	return &group{Inbox: in, turns: make(chan struct{}, cmp.Or(in.cfg.Concurrency, 10))}
}

func (g *group) once(ctx context.Context, record inbox.Record, handle func(context.Context) error) (bool, error) {
	// A message that has failed before would only spoil another batch.
	if record.Attempts == "" && g.share(&member{ctx, record, handle, make(chan struct{}), make(chan bool, 1)}) {
		return false, nil
	}
	select {
	case g.turns <- struct{}{}:
		defer func() { <-g.turns }()
	case <-ctx.Done():
		return false, Outage(ctx.Err())
	}
	return g.alone(ctx, record, handle)
}

func (g *group) alone(ctx context.Context, record inbox.Record, handle func(context.Context) error) (bool, error) {
	duplicate, err := g.within(ctx, record, handle)
	if err == nil && !duplicate {
		g.proven.Store(true)
	}
	if errors.Is(err, sqldb.ErrEnded) {
		g.barred.Store(true)
	}
	return duplicate, err
}

// share reports whether m was committed in a batch.
func (g *group) share(m *member) bool {
	g.mu.Lock()
	g.waiting = append(g.waiting, m)
	g.mu.Unlock()
	select {
	case g.turns <- struct{}{}:
		batch := g.take(m)
		committed := len(batch) > 1 && g.run(batch)
		<-g.turns
		for _, m := range batch {
			m.committed <- committed
		}
	case <-m.taken:
	}
	return <-m.committed
}

// take removes the leader and those who have waited longest, or nobody if the leader is in a batch already.
func (g *group) take(leader *member) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, leader)
	if i < 0 {
		return nil
	}
	g.waiting = slices.Delete(g.waiting, i, i+1)
	n := min(len(g.waiting), g.cfg.GroupCommit-1)
	if !g.proven.Load() || g.barred.Load() {
		n = 0
	}
	batch := append([]*member{leader}, g.waiting[:n]...)
	g.waiting = slices.Delete(g.waiting, 0, n)
	for _, m := range batch {
		close(m.taken)
	}
	return batch
}

var errDuplicateInBatch = errors.New("a message of the batch is a duplicate")

func (g *group) run(batch []*member) bool {
	records := make([]inbox.Record, len(batch))
	for i, m := range batch {
		records[i] = m.record
	}
	// One order for all, so that batches with the same duplicates do not deadlock.
	slices.SortFunc(records, func(a, b inbox.Record) int { return strings.Compare(a.ID, b.ID) })

	ctx := batch[0].ctx
	var notRun []*member // matters if a handler commits the transaction that recorded them
	err := g.db.RunWork(ctx, sqldb.Work{
		Isolation: g.cfg.Isolation,
		Shared:    true,
		Before: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			if all, err := inbox.Insert(ctx, tx.Session, records...); err != nil || !all {
				return false, cmp.Or(err, errDuplicateInBatch)
			}
			return true, nil
		},
		Run: func(ctx context.Context, tx *sql.Tx) error {
			for i, m := range batch {
				err := cmp.Or(m.ctx.Err(), ctx.Err())
				if notRun = batch[i:]; err == nil {
					notRun = batch[i+1:]
					err = m.handle(sqldb.WithTx(m.ctx, tx))
				}
				if errors.Is(err, sql.ErrTxDone) {
					notRun = batch[i:]
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
		Verify: g.verify(records[0].Key),
	})
	if errors.Is(err, sqldb.ErrEnded) {
		g.bar(ctx, notRun)
	}
	return err == nil
}

// bar ends sharing, and takes back the records of messages that never ran.
func (g *group) bar(ctx context.Context, notRun []*member) {
	g.barred.Store(true)
	g.db.Log().Error("group commit is off for this handler", "error", sqldb.ErrEnded)
	_ = g.db.Persist(context.WithoutCancel(ctx), "take back inbox records", func(ctx context.Context, tx *sqldb.Tx) error {
		for _, m := range notRun {
			if err := inbox.Delete(ctx, tx.Session, m.record.Key); err != nil {
				return err
			}
		}
		return nil
	})
}
