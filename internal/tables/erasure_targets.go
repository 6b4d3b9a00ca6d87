package tables

import (
	"context"
	"database/sql"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// A Target is the selection in one row of [Jobs] or [Audit], in words. An action's is repeated in the row of each of its messages.
type Target struct {
	Row, Action   int64
	Service, Text string

	table string
}

// JobTargets calls found for each job, of any service, whose target quotes something.
func (erasure) JobTargets(ctx context.Context, s sqldb.Querier, found func(Target)) error {
	return targets(ctx, s, "millrace_jobs", "audit_id", found)
}

// AuditTargets is [erasure.JobTargets] for the rows of the audit log.
func (erasure) AuditTargets(ctx context.Context, s sqldb.Querier, found func(Target)) error {
	return targets(ctx, s, "millrace_audit", "COALESCE(NULLIF(action_id, 0), id)", found)
}

func targets(ctx context.Context, s sqldb.Querier, table, action string, found func(Target)) error {
	all := walk[int64]{table: table, by: "id", columns: "id, " + action + ", service, target"}
	return all.each(ctx, s, sqldb.Q(contains(s.DB, "target", "$1"), []byte(`"`)), func(rows *sql.Rows) error {
		t := Target{table: table}
		err := rows.Scan(&t.Row, &t.Action, &t.Service, &t.Text)
		found(t)
		return err
	})
}

// Rewrite stores each target's text in its row.
func (erasure) Rewrite(ctx context.Context, tx *sqldb.Tx, targets []Target) error {
	var queries []sqldb.Query
	for _, t := range targets {
		queries = append(queries, sqldb.Q("UPDATE "+t.table+" SET target = $2 WHERE id = $1", t.Row, []byte(t.Text)))
	}
	return tx.Do(ctx, queries...)
}
