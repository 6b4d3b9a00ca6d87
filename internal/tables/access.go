package tables

import (
	"context"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has statements that change nothing, to find out whether the server allows the real ones.

// CheckPublish fails if the connection cannot add a message.
func CheckPublish(ctx context.Context, s sqldb.Querier) error {
	return insertNothing(ctx, s, "millrace_queue", "queue")
}

// CheckWork fails if the server does not allow the statements that forward and handle a message.
func CheckWork(ctx context.Context, tx *sqldb.Tx, handles bool) error {
	for _, step := range []func() error{
		func() error { return CheckPublish(ctx, tx.Querier) },
		func() error { _, err := Queue.TryLockLeases(ctx, tx, nil); return err },
		func() error { return Queue.Lease(ctx, tx, nil, 1, 0) },
		func() error { _, err := Queue.DeleteLeased(ctx, tx, nil, 1); return err },
		func() error { return History.CopyFromQueue(ctx, tx, "", nil, 1, 0) },
		func() error { return insertNothing(ctx, tx.Querier, "millrace_receipts", "service") },
		func() error { return insertNothing(ctx, tx.Querier, "millrace_holders", "queue") },
		func() error { return Holders.Delete(ctx, tx, nil) },
		func() error { return insertNothing(ctx, tx.Querier, "millrace_poison", "service") },
		func() error { return insertNothing(ctx, tx.Querier, "millrace_poison_parts", "part") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if !handles {
		return nil
	}
	if err := insertNothing(ctx, tx.Querier, "millrace_inbox_subscribers", "service"); err != nil {
		return err
	}
	if _, err := Inbox.InsertFirst(ctx, tx, true, Record{}); err != nil { // no subscriber has empty names
		return err
	}
	return Claims.Release(ctx, tx.Querier, nil, 1)
}

func insertNothing(ctx context.Context, s sqldb.Querier, table, column string) error {
	return s.Do(ctx, sqldb.Q(s.InsertNew(table+" ("+column+") SELECT ''"+s.Pick(" FROM DUAL", "", "")+" WHERE 1 = 0")))
}

// WritableExpression is an SQL expression that a read-only server refuses. Without it, a poller that is
// left on the old primary after a failover would find nothing due, and never notice.
func WritableExpression() string {
	return "COALESCE((SELECT 1 FROM millrace_queue WHERE 1 = 0 {lock}), 0)"
}

// WithoutTransactions returns those of MySQL's tables whose engine cannot roll back.
func WithoutTransactions(ctx context.Context, s sqldb.Querier) ([]string, error) {
	if s.Dialect() != sqldb.MySQL {
		return nil, nil
	}
	return sqldb.Column[string](ctx, s, inSchema(s.DB, "SELECT CONCAT(t.table_name, ' (', t.engine, ')') FROM information_schema.tables t "+
		"JOIN information_schema.engines e ON e.engine = t.engine WHERE t.table_schema = %s AND e.transactions = 'NO' "+
		"AND t.table_name IN ('millrace_queue', 'millrace_holders', 'millrace_history', 'millrace_inbox_records', 'millrace_inbox_subscribers', 'millrace_poison', 'millrace_poison_parts', 'millrace_decisions', 'millrace_barriers', 'millrace_sagas', 'millrace_answers', 'millrace_receipts', 'millrace_ledgers', 'millrace_ledger_notes')"))
}
