package tables

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Migrations lists the versions of the schema that have been applied.
var Migrations migrations

type migrations struct{}

// Version returns the latest version, or 0 if the tables do not exist yet.
func (migrations) Version(ctx context.Context, s sqldb.Querier) (version int, err error) {
	var tables int
	err = s.Get(ctx, sqldb.Q(s.Pick(
		"SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'millrace_migrations'",
		"SELECT COUNT(*) FROM pg_tables WHERE schemaname = ANY(current_schemas(false)) AND tablename = 'millrace_migrations'",
		"SELECT COUNT(*) FROM sqlite_master WHERE name = 'millrace_migrations'")), &tables)
	if err == nil && tables > 0 {
		err = s.Get(ctx, sqldb.Q("SELECT COALESCE(MAX(version), 0) FROM millrace_migrations"), &version)
	}
	return version, err
}

// InsertStatement ends each migration's script.
func (migrations) InsertStatement(version int) string {
	return fmt.Sprintf("INSERT INTO millrace_migrations (version) VALUES (%d);", version)
}
