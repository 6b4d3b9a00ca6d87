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

// What can decide a prepared message.
const (
	ByProgram  = "program"
	ByChecker  = "checker"
	ByOperator = "operator"
	ByDiscard  = "discard"
)

// Decide does nothing to a message that has been decided.
func (decisions) Decide(ctx context.Context, s sqldb.Querier, p Prepared, decision, by string) error {
	return s.Do(ctx, p.query("UPDATE millrace_decisions SET decision = $4, decided_by = $6, decided_at = {now}"+wherePrepared+" AND decision = $5", decision, Undecided, by))
}

// KeepChecks stores the failed checks of a message that leaves its queue. The key lets an erasure find them.
func (decisions) KeepChecks(ctx context.Context, s sqldb.Querier, p Prepared, attempts []byte, key string) error {
	if len(attempts) == 0 {
		return nil
	}
	return s.Do(ctx, p.query("UPDATE millrace_decisions SET attempts = $4"+wherePrepared, []byte(MarkAttempts(string(attempts), key))))
}

// Decision is a row of [Decisions].
type Decision struct {
	Prepared
	// By is empty, and PreparedAt zero, in a row that an earlier release wrote.
	Decision, By          string
	PreparedAt, DecidedAt time.Time
	// Attempts are the failed checks that no poison entry has.
	Attempts []byte
}

// ByMessage returns the messages' decisions in every service.
func (decisions) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Decision, error) {
	q := ofMessages(s.DB, "SELECT msg_id, service, topic, decision, COALESCE(decided_by, ''), prepared_at, decided_at, attempts FROM millrace_decisions", "service", ids)
	return collect(ctx, s, q, func(rows *sql.Rows, d *Decision) error {
		return rows.Scan(&d.ID, &d.Service, &d.Topic, &d.Decision, &d.By, micros{&d.PreparedAt}, micros{&d.DecidedAt}, &d.Attempts)
	})
}

// Expire deletes the service's decisions that were made longer than keep ago.
func (decisions) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_decisions", "decided_at", service, keep)
}
