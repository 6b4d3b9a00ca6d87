package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Backfills has a row for each handler whose first registration asked for a backfill. It goes with the subscription.
var Backfills backfills

type backfills struct{}

// A Phase is how far a backfill has come. This is a stored format.
type Phase string

// The phases, in order.
const (
	PhaseWaiting  Phase = "waiting" // for the subscription, and for the sends that began before it
	PhaseCopying  Phase = "copying" // the history
	PhaseOrdering Phase = "ordering"
	PhaseDone     Phase = "done"
)

// A Backfill is a row of [Backfills].
type Backfill struct {
	Queue string
	Phase Phase
	// Since and Until bound when its messages were sent. Until is zero in the first phase.
	StartedAt, Since, Until time.Time
	// Read is the last row of the history that it is done with.
	Read   Place
	Copied int64
	// Error is the last failure, if nothing has succeeded since.
	Error string
}

const backfillColumns = "SELECT queue, phase, started_at, since_at, until_at, read_at, read_id, copied, COALESCE(error, '') FROM millrace_backfills "

func (backfills) read(ctx context.Context, s sqldb.Querier, where string, args ...any) ([]Backfill, error) {
	return collect(ctx, s, sqldb.Q(backfillColumns+where, args...), func(rows *sql.Rows, b *Backfill) error {
		return rows.Scan(&b.Queue, &b.Phase, micros{&b.StartedAt}, micros{&b.Since}, micros{&b.Until}, micros{&b.Read.SentAt}, &b.Read.Row, &b.Copied, &b.Error)
	})
}

func (t backfills) one(ctx context.Context, s sqldb.Querier, queue, lock string) (*Backfill, error) {
	found, err := t.read(ctx, s, "WHERE queue = $1"+lock, queue)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Get returns nil if the queue has no backfill.
func (t backfills) Get(ctx context.Context, s sqldb.Querier, queue string) (*Backfill, error) {
	return t.one(ctx, s, queue, "")
}

// TryLock is [backfills.Get] with a lock. It also returns nil if another transaction has that.
func (t backfills) TryLock(ctx context.Context, tx *sqldb.Tx, queue string) (*Backfill, error) {
	return t.one(ctx, tx.Querier, queue, " {trylock}")
}

// UnderWay returns the backfills of every service that are not done.
func (t backfills) UnderWay(ctx context.Context, s sqldb.Querier) ([]Backfill, error) {
	return t.read(ctx, s, "WHERE phase <> $1", string(PhaseDone))
}

// Insert begins a backfill that reaches back that far from now.
func (backfills) Insert(ctx context.Context, s sqldb.Querier, queue string, reach time.Duration) error {
	return s.Do(ctx, sqldb.Q("INSERT INTO millrace_backfills (queue, phase, started_at, since_at, read_at) VALUES ($1, $2, {now}, {now} - $3, {now} - $3)",
		queue, string(PhaseWaiting), reach.Microseconds()))
}

// StartCopying ends the first phase, unless a peer has done so. The backfill covers what was sent until now.
func (backfills) StartCopying(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_backfills SET phase = $2, until_at = {now}, error = NULL WHERE queue = $1 AND phase = $3",
		queue, string(PhaseCopying), string(PhaseWaiting)))
}

// Save stores the progress of a backfill that the caller has locked.
func (backfills) Save(ctx context.Context, tx *sqldb.Tx, b *Backfill) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_backfills SET phase = $2, read_at = $3, read_id = $4, copied = $5, error = NULL WHERE queue = $1",
		b.Queue, string(b.Phase), b.Read.SentAt.UnixMicro(), b.Read.Row, b.Copied))
}

// SetError tells operators why a backfill does not move.
func (backfills) SetError(ctx context.Context, s sqldb.Querier, queue, text string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_backfills SET error = $2 WHERE queue = $1", queue, []byte(text)))
}

// Delete removes the queue's backfill, done or not.
func (backfills) Delete(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q("DELETE FROM millrace_backfills WHERE queue = $1", queue))
}
