package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Pauses lists the queues that an operator has paused.
var Pauses pauses

type pauses struct{}

// Set pauses or resumes a queue's consumers in every instance, and reports whether that was a change.
func (pauses) Set(ctx context.Context, s sqldb.Querier, queue string, paused bool) (bool, error) {
	q := sqldb.Q("DELETE FROM millrace_pauses WHERE queue = $1", queue)
	if paused {
		q.SQL = s.InsertNew("millrace_pauses (queue, since) VALUES ($1, {now})")
	}
	return changed(s.Exec(ctx, q))
}

// All returns the paused queues of every service.
func (pauses) All(ctx context.Context, s sqldb.Querier) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT queue FROM millrace_pauses"))
}

// SetActor notes who paused the queue.
func (pauses) SetActor(ctx context.Context, s sqldb.Querier, queue, actor string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_pauses SET actor = $2 WHERE queue = $1", queue, []byte(envelope.Text(actor, 200))))
}

// A Pause is a row of [Pauses].
type Pause struct {
	Actor string
	Since time.Time
}

// Describe returns the pauses of every service, by queue.
func (pauses) Describe(ctx context.Context, s sqldb.Querier) (map[string]*Pause, error) {
	all := map[string]*Pause{}
	return all, s.Each(ctx, sqldb.Q("SELECT queue, COALESCE(actor, ''), since FROM millrace_pauses"), func(rows *sql.Rows) error {
		queue, p := "", new(Pause)
		err := rows.Scan(&queue, &p.Actor, micros{&p.Since})
		all[queue] = p
		return err
	})
}

func (pauses) expression(queue string) string {
	return "EXISTS (SELECT 1 FROM millrace_pauses WHERE queue = '" + queue + "')"
}
