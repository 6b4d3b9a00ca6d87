package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Decisions says what became of each prepared message.
var Decisions decisions

type decisions struct{}

// The decisions.
const (
	Undecided  = "unknown"
	Committed  = "committed"
	RolledBack = "rolled_back"
)

// Prepared names a prepared message.
type Prepared struct{ Service, Topic, ID string }

const wherePrepared = " WHERE msg_id = $1 AND service = $2 AND topic = $3"

// query binds the message's name to $1, $2 and $3.
func (p Prepared) query(sql string, more ...any) sqldb.Query {
	return sqldb.Q(sql, append([]any{[]byte(p.ID), p.Service, p.Topic}, more...)...)
}

// Insert adds an undecided message, and reports whether it is new.
func (decisions) Insert(ctx context.Context, s sqldb.Querier, p Prepared) (bool, error) {
	return changed(s.Exec(ctx, p.query(s.InsertNew("millrace_decisions (msg_id, service, topic, decision, prepared_at) VALUES ($1, $2, $3, $4, {now})"), Undecided)))
}

// Lock returns the decision, or [sql.ErrNoRows].
func (decisions) Lock(ctx context.Context, tx *sqldb.Tx, p Prepared) (decision string, err error) {
	err = tx.Get(ctx, p.query("SELECT decision FROM millrace_decisions"+wherePrepared+" {lock}"), &decision)
	return decision, err
}

// Decide does nothing to a message that has been decided.
func (decisions) Decide(ctx context.Context, s sqldb.Querier, p Prepared, decision string) error {
	return s.Do(ctx, p.query("UPDATE millrace_decisions SET decision = $4, decided_at = {now}"+wherePrepared+" AND decision = $5", decision, Undecided))
}

// Decision is a row of [Decisions].
type Decision struct {
	Prepared
	Decision string
	// PreparedAt is zero for a row that the first release wrote.
	PreparedAt time.Time
}

// ByMessage returns the messages' decisions in every service.
func (decisions) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Decision, error) {
	q := ofMessages(s.DB, "SELECT msg_id, service, topic, decision, prepared_at FROM millrace_decisions", "service", ids)
	return collect(ctx, s, q, func(rows *sql.Rows, d *Decision) error {
		return rows.Scan(&d.ID, &d.Service, &d.Topic, &d.Decision, micros{&d.PreparedAt})
	})
}

// Expire deletes the service's decisions that were made longer than keep ago.
func (decisions) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_decisions", "decided_at", service, keep)
}
