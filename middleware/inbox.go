package middleware

import (
	"context"
	"database/sql"
	"errors"

	"github.com/millrace-go/millrace/internal/attempt"
	"github.com/millrace-go/millrace/internal/inbox"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/store"
)

// InboxConfig describes an [Inbox]. The zero value works.
type InboxConfig struct {
	// External is for handlers whose effects lie outside the database. They hold no transaction:
	// the inbox is read before and written after, so their effects happen at least once.
	External bool
	// Isolation is the level of the handler's transaction. Default READ COMMITTED.
	Isolation sql.IsolationLevel
	// GroupCommit lets up to this many waiting messages share a transaction. Default: none do.
	GroupCommit int
	// Concurrency is how many transactions run at once under GroupCommit. Default 10.
	Concurrency int
}

// Inbox is the [Deduper] that gives one effect: it records a message in the same transaction as the
// handler's writes, which the handler finds with [store.TxFrom]. [store.Store.Clean] expires its records.
type Inbox struct {
	db    *sqldb.DB
	cfg   InboxConfig
	group *group
}

// NewInbox returns the inbox in a store.
func NewInbox(st *store.Store, cfg InboxConfig) (*Inbox, error) {
	switch {
	case st == nil:
		return nil, errors.New("inbox: the store is required: pass one from store.New")
	case cfg.GroupCommit < 0 || cfg.GroupCommit > maxGroup || cfg.Concurrency < 0:
		return nil, errors.New("inbox: GroupCommit must be between 0 and 1000, and Concurrency must not be negative")
	case cfg.External && (cfg.GroupCommit > 0 || cfg.Isolation != sql.LevelDefault):
		return nil, errors.New("inbox: an external handler has no transaction, so GroupCommit and Isolation do not apply")
	}
	switch cfg.Isolation {
	case sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
	default:
		return nil, errors.New("inbox: Isolation must be read committed, repeatable read or serializable")
	}
	in := &Inbox{db: (*sqldb.DB)(st), cfg: cfg}
	if cfg.GroupCommit > 1 {
		in.group = newGroup(in)
	}
	return in, nil
}

// Once implements [Deduper].
func (in *Inbox) Once(ctx context.Context, key Key, handle func(context.Context) error) (duplicate bool, err error) {
	record := inbox.Record{Key: inbox.Key(key), Outcome: inbox.Handled, Attempts: attempt.Encode(historyOf(ctx))}
	switch {
	case in.cfg.External:
		return in.around(ctx, record, handle)
	case in.group != nil:
		return in.group.once(ctx, record, handle)
	default:
		return in.within(ctx, record, handle)
	}
}

// within inserts the record first, so that a concurrent duplicate waits for this transaction's fate.
func (in *Inbox) within(ctx context.Context, record inbox.Record, handle func(context.Context) error) (duplicate bool, err error) {
	work := sqldb.Work{
		Isolation: in.cfg.Isolation,
		Before: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			first, err := inbox.Insert(ctx, tx.Session, record)
			duplicate = !first
			return first, err
		},
		Run: func(ctx context.Context, _ *sql.Tx) error { return handle(ctx) },
	}
	if in.needsVerify() {
		work.Verify = func(ctx context.Context, tx *sqldb.Tx) (bool, error) { return inbox.Has(ctx, tx.Session, record.Key) }
	}
	err = in.db.RunWork(ctx, work)
	return duplicate && err == nil, err
}

// needsVerify is false on PostgreSQL, which refuses to commit a transaction that has failed.
func (in *Inbox) needsVerify() bool { return in.db.Dialect() != sqldb.Postgres }

func (in *Inbox) around(ctx context.Context, record inbox.Record, handle func(context.Context) error) (bool, error) {
	lookup, cancel := context.WithTimeout(ctx, sqldb.Timeout)
	defer cancel()
	if done, err := inbox.Has(lookup, in.db.Pool(), record.Key); err != nil || done {
		return done, Outage(err)
	}
	if err := handle(ctx); err != nil {
		return false, in.db.Blame(ctx, err, false)
	}
	// The effect has happened: try the record for as long as we may, even after a stop has begun.
	write := func(ctx context.Context, tx *sqldb.Tx) error {
		_, err := inbox.Insert(ctx, tx.Session, record)
		return err
	}
	if in.db.Tx(context.WithoutCancel(ctx), write) == nil {
		return false, nil
	}
	return false, Outage(in.db.Persist(ctx, "record a handled message", write))
}
