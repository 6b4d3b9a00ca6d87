package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// findSchema checks that a configured schema exists. Without one, it keeps to the tables that PostgreSQL's search path finds.
func findSchema(ctx context.Context, db *sqldb.DB) error {
	if db.Schema() != "" {
		exists, err := tables.Migrations.SchemaExists(ctx, db.Pool())
		if err == nil && !exists {
			return fmt.Errorf("database.schema: the server has no schema %q that this user can see: check its spelling and case, or run CREATE SCHEMA", db.Schema())
		}
		return err
	}
	if db.Dialect() != sqldb.Postgres {
		return nil
	}
	found, first, err := tables.Migrations.OnPath(ctx, db.Pool())
	if err != nil {
		return fmt.Errorf("read the schema version of the postgres database: %w", err)
	}
	if found != "" && found != first {
		db.Log().Warn("Millrace's tables are not in the first schema of search_path, so they may be another deployment's, and two deployments of one service "+
			"take each other's messages: set database.schema to tables_in to keep them, or to first_schema to get tables of your own",
			"tables_in", found, "first_schema", first)
		db.UseSchema(found) // or a migration would put its new tables in the first schema
	}
	return nil
}

// checkTables only warns of a database that takes no writes, because an operator's tools can still read it.
func checkTables(ctx context.Context, db *instance.Instance) error {
	unsafe, err := tables.WithoutTransactions(ctx, db.Pool())
	if err != nil {
		return fmt.Errorf("read the engines of Millrace's tables: %w", err)
	}
	if len(unsafe) > 0 {
		return fmt.Errorf("a rollback would not undo writes to %s: change the engine to InnoDB", strings.Join(unsafe, ", "))
	}
	if err := db.CheckWritable(ctx); err != nil {
		db.Log().Warn("this process can read Millrace's tables, but cannot publish or change anything", "error", err)
	}
	return nil
}
