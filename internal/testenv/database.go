package testenv

import (
	"context"
	"database/sql"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // registers "sqlite"
)

// A Database says how to reach one database.
type Database struct {
	// Driver is "sqlite", "mysql" or "postgres".
	Driver string
	// DSN is what sql.Open takes.
	DSN string
}

// Drivers lists the databases under test: SQLite, and with the integration build
// tag also MySQL and PostgreSQL.
func Drivers() []string {
	if integration {
		return []string{"sqlite", "mysql", "postgres"}
	}
	return []string{"sqlite"}
}

// EachDatabase runs test as a parallel subtest on a new database of each of [Drivers].
func EachDatabase(t *testing.T, test func(t *testing.T, db Database)) {
	t.Helper()
	for _, driver := range Drivers() {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, NewDatabase(t, driver))
		})
	}
}

// NewDatabase creates an empty private database that is dropped when the test ends.
// On PostgreSQL it is a schema, so advisory locks are shared with other tests.
func NewDatabase(t testing.TB, driver string) Database {
	t.Helper()
	name := Name(t, "test")
	switch driver {
	case "sqlite":
		dsn := url.URL{
			Scheme:   "file",
			Path:     filepath.Join(t.TempDir(), name+".db"),
			RawQuery: "_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_txlock=immediate",
		}
		if _, isTest := t.(*testing.T); isTest { // only a benchmark waits for the disk
			dsn.RawQuery += "&_pragma=synchronous(off)"
		}
		db := Database{driver, dsn.String()}
		// Connections that race to switch a new file to WAL fail despite the busy timeout.
		require.NoError(t, db.exec("SELECT 1"))
		return db
	case "mysql":
		server := Database{driver, setting(t, "MYSQL_DSN")}
		cfg := parseMySQL(t, server.DSN)
		server.create(t, "CREATE DATABASE "+name, "DROP DATABASE "+name)
		cfg.DBName = name
		return Database{driver, cfg.FormatDSN()}
	case "postgres":
		server := Database{driver, setting(t, "POSTGRES_URL")}
		u := parseURL(t, server.DSN)
		server.create(t, "CREATE SCHEMA "+name, "DROP SCHEMA "+name+" CASCADE")
		query := u.Query()
		query.Set("search_path", name)
		u.RawQuery = query.Encode()
		return Database{driver, u.String()}
	}
	t.Fatalf("unknown driver %q: use sqlite, mysql or postgres", driver)
	return Database{}
}

// Open returns a new pool that is closed when the test ends.
func (d Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	db, err := d.open()
	require.NoError(t, err)
	// With the default of two, concurrent tests spend their time connecting.
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// OpenPgx returns a new pgx pool on a PostgreSQL database, which is closed when the test ends.
func (d Database) OpenPgx(t testing.TB, adjust ...func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(d.DSN)
	require.NoError(t, err)
	for _, adjust := range adjust {
		adjust(cfg)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func (d Database) open() (*sql.DB, error) {
	if d.Driver == "postgres" {
		return sql.Open("pgx", d.DSN)
	}
	return sql.Open(d.Driver, d.DSN)
}

func (d Database) create(t testing.TB, create, drop string) {
	t.Helper()
	require.NoError(t, d.exec(create), "cannot use the %s server: %s", d.Driver, advice)
	t.Cleanup(func() {
		if err := d.exec(drop); err != nil {
			t.Errorf("%s (did the test leave a transaction open?): %v", drop, err)
		}
	})
}

// exec uses a pool of its own, so that no goroutine outlives the call.
func (d Database) exec(statement string) error {
	db, err := d.open()
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}

func parseMySQL(t testing.TB, dsn string) *mysql.Config {
	t.Helper()
	cfg, err := mysql.ParseDSN(dsn)
	require.NoError(t, err, "MYSQL_DSN must look like user:password@tcp(host:port)/database")
	return cfg
}
