package tables

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Barriers says whether the work behind a prepared message was done in this database.
var Barriers barriers

type barriers struct{}

// Insert reports whether this is the message's first decision. It waits for a transaction that is inserting one.
func (barriers) Insert(ctx context.Context, db *sqldb.DB, tx sqldb.Execer, p Prepared, decision string) (bool, error) {
	return changed(db.ExecOn(ctx, tx, p.query(db.InsertNew("millrace_barriers (msg_id, service, topic, decision, created_at) VALUES ($1, $2, $3, $4, {now})"), decision)))
}

// Get returns the decision.
func (barriers) Get(ctx context.Context, s sqldb.Querier, p Prepared) (decision string, err error) {
	err = s.Get(ctx, p.query("SELECT decision FROM millrace_barriers"+wherePrepared), &decision)
	return decision, err
}

// Expire deletes the service's rows that are older than keep.
func (barriers) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_barriers", "created_at", service, keep)
}
