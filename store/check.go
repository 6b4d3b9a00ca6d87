package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// findSchema checks that a configured schema exists. Without one, PostgreSQL's search path must leave no doubt whose tables it finds.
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
	const risk = "Two deployments of one service that share the tables take each other's messages"
	const setting = "database.schema (for a bus, transport.schema)"
	switch path, err := tables.Migrations.OnPath(ctx, db.Pool()); {
	case err != nil:
		return fmt.Errorf("read the schema version of the postgres database: %w", err)
	case path.Missing != "":
		return fmt.Errorf("search_path begins with %s, which does not exist or which this user may not use, so Millrace's tables would be those of a later schema. "+
			"%s: create that schema and grant USAGE on it, or set %s", path.Missing, risk, setting)
	case path.Found != "" && path.Found != path.First:
		return fmt.Errorf("search_path begins with %q, but finds Millrace's tables in %q, so they may be another deployment's. "+
			"%s: set %s to %[2]q to keep these tables, or to %[1]q to get tables of your own", path.First, path.Found, risk, setting)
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
