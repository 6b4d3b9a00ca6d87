package instance

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// CheckWritable fails unless the database answers and would take a message now.
func (db *Instance) CheckWritable(ctx context.Context) error {
	if db.Dialect() == sqldb.SQLite { // a write would wait for the running handler
		_, err := db.Now(ctx)
		return err
	}
	return tables.CheckPublish(ctx, db.Pool())
}

// CheckWork is for the start of a forwarder, and of handlers if handles is set. It fails if the server refuses
// their statements. An outage is no failure, because they wait for that to pass.
func (db *Instance) CheckWork(ctx context.Context, handles bool) error {
	if db.Dialect() == sqldb.SQLite { // it has no permissions, and store.New has checked its settings
		return nil
	}
	err := db.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return tables.CheckWork(ctx, tx, handles) })
	if !sqldb.IsRefusal(err) || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the database refuses Millrace's work; it needs SELECT, INSERT, UPDATE and DELETE on its tables, "+
		"on MySQL 8, MariaDB 10.6, PostgreSQL 12 or later: %w", err)
}
