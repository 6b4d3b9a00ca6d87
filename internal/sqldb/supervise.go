package sqldb

import (
	"context"
	"database/sql"
)

// A Supervisor is a test harness's way to know which user code is running. It must call run once.
// The transaction is nil for code that has none.
type Supervisor func(ctx context.Context, tx *sql.Tx, run func(context.Context) error) error

// Supervised calls user code, through [DB.Supervisor] if there is one.
func (db *DB) Supervised(ctx context.Context, tx *sql.Tx, run func(context.Context) error) error {
	if db.Supervisor == nil {
		return run(ctx)
	}
	return db.Supervisor(ctx, tx, run)
}
