package middleware

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/replies"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// maxRecords bounds how many inbox records one statement reads or writes.
const maxRecords = 500

// external is the inbox of a handler that has no transaction. It claims the message and reads its record before the handler.
// Afterwards it writes the record, and only then ends the claim. Messages that are waiting for the same step share its statements.
type external struct {
	db     *instance.Instance
	claims *instance.Claims
	begins *bundler[*call, map[tables.InboxKey]string]
	ends   *bundler[*call, struct{}]
}

// A call is one run of an external handler.
type call struct {
	record  tables.Record
	claim   int64
	claimed bool
	// write says that the record is to be written with those of other calls.
	write bool
}

func newExternal(db *instance.Instance, lease time.Duration) *external {
	e := &external{db: db, claims: db.NewClaims(lease)}
	e.begins, e.ends = newBundler(maxRecords, e.begin), newBundler(maxRecords, e.end)
	return e
}

func (e *external) once(ctx context.Context, record tables.Record, handle func(context.Context) error) (duplicate bool, err error) {
	// A stop cuts no step short. A claim would be left, and an effect that has happened would have no record.
	steady := context.WithoutCancel(ctx)
	c := &call{record: record, claim: record.ClaimID()}
	done, err := e.begins.Do(steady, c)
	defer func() {
		if c.claimed {
			c.write = false
			_, _ = e.ends.Do(steady, c)
		}
	}()
	switch stored, found := done[record.InboxKey]; {
	case err != nil || ctx.Err() != nil:
		return false, Outage(cmp.Or(err, ctx.Err()))
	case found:
		return isCopy(ctx, stored)
	case !c.claimed:
		return false, fault.ErrCopyRunning
	}
	if err := handle(replies.WithRecord(ctx, &c.record)); err != nil {
		return false, e.db.Blame(ctx, err, false)
	}
	if c.write = record.Attempts == ""; c.write { // attempts can be large
		if _, err := e.ends.Do(steady, c); err == nil {
			return false, nil
		}
	}
	// Now it is written alone, in case another message's record was the trouble.
	return false, Outage(timing.Retry(ctx, func() error { return e.write(record) }, func(err error) { e.db.Trouble("record a handled message", err) }))
}

func (e *external) begin(calls []*call) (done map[tables.InboxKey]string, err error) {
	ids, keys := make([]int64, len(calls)), make([]tables.InboxKey, len(calls))
	for i, c := range calls {
		ids[i], keys[i] = c.claim, c.record.InboxKey
	}
	got, err := e.claims.Take(context.Background(), ids...)
	if err != nil {
		return nil, err
	}
	for i, c := range calls {
		c.claimed = got[i]
	}
	err = e.db.Read(context.Background(), func(ctx context.Context, s sqldb.Querier) (err error) {
		done, err = tables.Inbox.Among(ctx, s, keys...)
		return err
	})
	return done, err
}

// end keeps the claim of a record that it could not write.
func (e *external) end(calls []*call) (none struct{}, err error) {
	var records []tables.Record
	for _, c := range calls {
		if c.write {
			records = append(records, c.record)
		}
	}
	if len(records) > 0 {
		err = e.write(records...)
	}
	var ended []int64
	for _, c := range calls {
		if c.claimed = c.write && err != nil; !c.claimed {
			ended = append(ended, c.claim)
		}
	}
	e.claims.Release(context.Background(), ended...)
	return none, err
}

func (e *external) write(records ...tables.Record) error {
	return e.db.Write(context.Background(), func(ctx context.Context, s sqldb.Querier) error {
		_, err := tables.Inbox.Insert(ctx, s, records...)
		return err
	})
}
