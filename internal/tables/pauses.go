package tables

import (
	"context"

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

func (pauses) expression(queue string) string {
	return "EXISTS (SELECT 1 FROM millrace_pauses WHERE queue = '" + queue + "')"
}
