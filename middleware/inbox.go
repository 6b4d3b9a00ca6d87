package middleware

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/store"
)

// InboxConfig describes an [Inbox]. The zero value works.
type InboxConfig struct {
	// External is for handlers whose effects lie outside the database. They hold no transaction:
	// the inbox is read before and written after, so a crash can repeat their effects. Two copies of a message never run together.
	External bool
	// Lease is how long the copies of a message wait for an External handler whose process has died. Default 15s.
	Lease time.Duration
	// Isolation is the level of the handler's transaction. Default READ COMMITTED.
	Isolation sql.IsolationLevel
	// GroupCommit lets up to this many waiting messages share a transaction, at most 1000. Default: none do.
	GroupCommit int
	// Concurrency is how many transactions run at once under GroupCommit. Default 10.
	Concurrency int
	// TxLimit is how long a handler may keep its transaction open. Then that is rolled back, by the server
	// if the process is frozen. Set it well above the handler's timeout. Default: no limit, or on Millrace's router that of the handler.
	TxLimit time.Duration
}

// Inbox is the [Deduper] that gives one effect: it records a message in the same transaction as the
// handler's writes, which the handler finds with [store.TxFrom]. [store.Store.Clean] expires its records.
type Inbox struct {
	db       *instance.Instance
	cfg      InboxConfig
	group    *group
	external *external
}

// NewInbox returns the inbox in a store.
func NewInbox(st *store.Store, cfg InboxConfig) (*Inbox, error) {
	switch {
	case st == nil:
		return nil, errors.New("inbox: the store is required: pass one from store.New")
	case cfg.GroupCommit < 0 || cfg.GroupCommit > maxGroup || cfg.Concurrency < 0 || cfg.TxLimit < 0 || cfg.Lease < 0:
		return nil, errors.New("inbox: GroupCommit must be between 0 and 1000, and Concurrency, TxLimit and Lease must not be negative")
	case cfg.External && (cfg.GroupCommit > 0 || cfg.Isolation != sql.LevelDefault):
		return nil, errors.New("inbox: an external handler has no transaction, so GroupCommit and Isolation do not apply")
	}
	switch cfg.Isolation {
	case sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
	default:
		return nil, errors.New("inbox: Isolation must be read committed, repeatable read or serializable")
	}
	in := &Inbox{db: instance.Of(st), cfg: cfg}
	in.group = newGroup(in)
	if cfg.External {
		in.external = newExternal(in.db, cmp.Or(cfg.Lease, timing.DefaultLease))
	}
	return in, nil
}

// Once implements [Deduper].
func (in *Inbox) Once(ctx context.Context, key Key, handle func(context.Context) error) (duplicate bool, err error) {
	record := tables.Record{InboxKey: tables.InboxKey(key), Outcome: tables.Handled, Attempts: recordedAttempts(ctx)}
	if record.Digest, err = digest.From(ctx).Digest(ctx); err != nil {
		return false, err
	}
	if queue.From(ctx).Skipped() {
		record.Outcome = tables.Cancelled
	}
	switch shares := record.Outcome == tables.Handled && (in.cfg.GroupCommit > 1 || queue.From(ctx).Batching().Size > 0); {
	case in.cfg.External && shares:
		return in.external.once(ctx, record, func(ctx context.Context) error {
			_, err := in.group.once(ctx, record, handle)
			return err
		})
	case in.cfg.External:
		return in.external.once(ctx, record, handle)
	case shares:
		return in.group.once(ctx, record, handle)
	default:
		return in.within(ctx, record, handle, nil)
	}
}

// Has reports whether the message is done, with one read and no transaction. Like [Inbox.Once], it
// returns an error if another message has used the id.
func (in *Inbox) Has(ctx context.Context, key Key) (done bool, err error) {
	var found map[tables.InboxKey]string
	err = in.db.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		found, err = tables.Inbox.Among(ctx, s, tables.InboxKey(key))
		return err
	})
	if stored, done := found[tables.InboxKey(key)]; done {
		return isCopy(ctx, stored)
	}
	return false, Outage(err)
}

// isCopy compares the message that is being handled with the one that has the stored digest.
func isCopy(ctx context.Context, stored string) (bool, error) {
	err := digest.From(ctx).Compare(ctx, stored)
	return err == nil, err
}

// recordedAttempts encodes the message's failed attempts, if it had any, so that an erasure of its key finds them.
func recordedAttempts(ctx context.Context) string {
	attempts := tables.EncodeAttempts(failuresOf(ctx))
	if attempts == "" {
		return ""
	}
	if msg := envelope.Current(ctx); msg != nil {
		return tables.MarkAttempts(attempts, msg.Metadata[envelope.Key])
	}
	return attempts
}

// insert writes the records first in a transaction, so that a concurrent duplicate cannot run until that has ended.
// A duplicate that has a queue waits there: the other transaction may belong to a frozen process.
func insert(ctx context.Context, tx *sqldb.Tx, records ...tables.Record) (all bool, err error) {
	if all, err = tables.Inbox.InsertFirst(ctx, tx, !queue.From(ctx).HasQueue(), records...); errors.Is(err, sqldb.ErrLocked) {
		return false, fault.ErrCopyRunning
	}
	return all, err
}

// runWork waits for one of the handler's share of connections, and runs the transaction.
func (in *Inbox) runWork(ctx context.Context, key tables.InboxKey, work sqldb.Work) error {
	work.Isolation, work.Limit = in.cfg.Isolation, in.cfg.TxLimit
	return queue.From(ctx).RunWork(ctx, in.db, tables.HandlerQueue(key.Service, key.Handler), work)
}

// errNoRecord means that the handler has never had a message in this database, or that a copy's record has just been deleted.
var errNoRecord = fmt.Errorf("%w", fault.ErrCopyRunning)

// within runs the handler in a transaction of its own.
func (in *Inbox) within(ctx context.Context, record tables.Record, handle func(context.Context) error, onLimit func(context.Context)) (duplicate bool, err error) {
	var earlier map[tables.InboxKey]string
	work := sqldb.Work{
		OnLimit: onLimit,
		Before: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			first, err := insert(ctx, tx, record)
			if first || err != nil {
				return first, err
			}
			if earlier, err = tables.Inbox.Among(ctx, tx.Querier, record.InboxKey); err == nil && len(earlier) == 0 {
				err = errNoRecord
			}
			return false, err
		},
		Run: func(ctx context.Context, _ *sql.Tx, _ func()) error { return handle(ctx) },
	}
	if in.needsVerify() {
		work.Verify = func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
			return tables.Inbox.Has(ctx, tx.Querier, record.InboxKey)
		}
	}
	if err = in.runWork(ctx, record.InboxKey, work); errors.Is(err, errNoRecord) {
		if err = Outage(tables.Inbox.Register(ctx, in.db.DB, record.InboxKey)); err == nil {
			err = in.runWork(ctx, record.InboxKey, work)
		}
	}
	if err != nil || len(earlier) == 0 {
		return false, err
	}
	return isCopy(ctx, earlier[record.InboxKey])
}

// needsVerify is false on PostgreSQL, which refuses to commit a transaction that has failed.
func (in *Inbox) needsVerify() bool { return in.db.Dialect() != sqldb.Postgres }
