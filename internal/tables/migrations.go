package tables

import (
	"context"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Migrations lists the versions of the schema that have been applied.
var Migrations migrations

type migrations struct{}

// schemaOf is an SQL expression for the schema that holds the tables, or will. It takes [sqldb.DB.Schema] as $1.
func schemaOf(db *sqldb.DB) string {
	if db.Schema() != "" {
		return db.Pick("CONVERT($1 USING utf8mb4)", "$1::text", "")
	}
	return db.Pick("DATABASE()", "current_schema()", "")
}

// inSchema makes a query whose %s stands for [schemaOf].
func inSchema(db *sqldb.DB, sql string) sqldb.Query {
	return sqldb.Q(strings.ReplaceAll(sql, "%s", schemaOf(db)), db.Schema())
}

// Version returns the latest version, or 0 if the tables do not exist yet.
func (migrations) Version(ctx context.Context, s sqldb.Querier) (version int, err error) {
	var tables int
	err = s.Get(ctx, inSchema(s.DB, s.Pick(
		"SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = %s AND table_name = 'millrace_migrations'",
		"SELECT COUNT(*) FROM pg_tables WHERE schemaname = %s AND tablename = 'millrace_migrations'",
		"SELECT COUNT(*) FROM sqlite_master WHERE name = 'millrace_migrations'")), &tables)
	if err == nil && tables > 0 {
		err = s.Get(ctx, sqldb.Q("SELECT COALESCE(MAX(version), 0) FROM millrace_migrations"), &version)
	}
	return version, err
}

// SchemaExists reports whether the user can see the configured schema.
func (migrations) SchemaExists(ctx context.Context, s sqldb.Querier) (exists bool, err error) {
	err = s.Get(ctx, inSchema(s.DB, s.Pick("SELECT COUNT(*) > 0 FROM information_schema.schemata WHERE schema_name = %s",
		"SELECT COUNT(*) > 0 FROM pg_namespace WHERE nspname = %s", "")), &exists)
	return exists, err
}

// SearchPath is where PostgreSQL's search path leads.
type SearchPath struct {
	// First is the schema for new tables. Found is the one that has Millrace's tables, or "".
	First, Found string
	// Missing is the first schema that the path names, if the server passes it over. "$user" is meant to be optional.
	Missing string
}

// OnPath reads the connection's search path.
func (migrations) OnPath(ctx context.Context, s sqldb.Querier) (path SearchPath, err error) {
	const firstNamed = `^\s*(?:"?[$]user"?\s*(?:,|$)\s*)?("(?:[^"]|"")+"|[^,\s"]*)`
	err = s.Get(ctx, sqldb.Q("SELECT COALESCE(current_schema()::text, ''), COALESCE((SELECT n.nspname::text FROM pg_class c "+
		"JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass('millrace_migrations')), ''), "+
		"CASE WHEN named = '' THEN '' WHEN current_schema() = current_user OR to_regnamespace(named) = to_regnamespace(quote_ident(current_schema())) "+
		"THEN '' ELSE named END "+
		"FROM substring(current_setting('search_path'), $1::text) AS named", firstNamed), &path.First, &path.Found, &path.Missing)
	return path, err
}

// Location identifies the tables that statements reach on this connection. It changes when the server restarts or fails over.
func (migrations) Location(ctx context.Context, s sqldb.Querier) (location string, err error) {
	q := inSchema(s.DB, s.Pick("SELECT CONCAT_WS(' ', HEX(@@hostname), @@port, HEX(@@datadir), HEX(%s))", "", "SELECT file FROM pragma_database_list WHERE name = 'main'"))
	if s.Dialect() == sqldb.Postgres {
		q = sqldb.Q("SELECT concat_ws(' ', EXTRACT(EPOCH FROM pg_postmaster_start_time()), current_database(), to_regclass($1)::oid)", s.SchemaPrefix()+"millrace_migrations")
	}
	err = s.Get(ctx, q, &location)
	return location, err
}

// LockQuery takes the lock under which one instance at a time migrates, and returns 1. On MySQL it needs [migrations.UnlockQuery].
func (migrations) LockQuery(db *sqldb.DB) sqldb.Query {
	return inSchema(db, db.Pick("SELECT GET_LOCK("+mysqlLock+", 3600)", "SELECT 1 FROM pg_advisory_xact_lock(hashtext('millrace:' || %s))", "SELECT 1"))
}

// UnlockQuery releases MySQL's lock.
func (migrations) UnlockQuery(db *sqldb.DB) sqldb.Query {
	return inSchema(db, "DO RELEASE_LOCK("+mysqlLock+")")
}

const mysqlLock = "CONCAT('millrace:', LEFT(%s, 50))"

// InsertStatement ends each migration's script.
func (migrations) InsertStatement(version int) string {
	return fmt.Sprintf("INSERT INTO millrace_migrations (version) VALUES (%d);", version)
}
