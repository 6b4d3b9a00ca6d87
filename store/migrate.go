package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

//go:embed migrations
var migrationFiles embed.FS

// Migration is one step of the schema. The changelog says whether the previous release must stop first.
type Migration struct {
	// Version counts from 1.
	Version int
	// Name is the file's name, such as "001_core.sql".
	Name string
	// SQL is a script whose last statement records the version.
	SQL string
}

// Migrations returns every step for a driver, in order, for use with another migration tool.
func Migrations(driver string) ([]Migration, error) { return Config{Driver: driver}.Migrations() }

// Migrations is [Migrations] for tables in c.Schema.
func (c Config) Migrations() ([]Migration, error) {
	db, err := c.wrap(nil)
	if err != nil {
		return nil, err
	}
	return migrations(db)
}

func migrations(db *sqldb.DB) ([]Migration, error) {
	names, err := fs.Glob(migrationFiles, "migrations/"+string(db.Dialect())+"/*.sql")
	if err != nil {
		return nil, err
	}
	steps := make([]Migration, len(names))
	for i, name := range names {
		script, err := migrationFiles.ReadFile(name)
		if err != nil {
			return nil, err
		}
		record := "\n" + tables.Migrations.InsertStatement(i+1) + "\n"
		// Git on Windows may have checked the file out with CRLF.
		steps[i] = Migration{Version: i + 1, Name: path.Base(name), SQL: db.Qualify(strings.ReplaceAll(string(script), "\r", "") + record)}
	}
	return steps, nil
}

// Pending returns the steps that db has not had yet.
func Pending(ctx context.Context, db *sql.DB, driver string) ([]Migration, error) {
	return Config{Driver: driver}.Pending(ctx, db)
}

// Pending is [Pending] for tables in c.Schema.
func (c Config) Pending(ctx context.Context, db *sql.DB) ([]Migration, error) {
	inner, err := c.wrap(db)
	if err != nil {
		return nil, err
	}
	if err := findSchema(ctx, inner); err != nil {
		return nil, err
	}
	return pending(ctx, inner.Pool())
}

func pending(ctx context.Context, s sqldb.Querier) ([]Migration, error) {
	version, err := tables.Migrations.Version(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("read the schema version of the %s database: %w", s.Dialect(), err)
	}
	steps, err := migrations(s.DB)
	return steps[min(version, len(steps)):], err
}

func migrate(ctx context.Context, pool *sql.DB, db *sqldb.DB, cfg Config) error {
	steps, err := pending(ctx, db.Pool())
	if err != nil || len(steps) == 0 {
		return err
	}
	if cfg.SkipMigrations {
		return fmt.Errorf("the database lacks migration %s: if the dsn names the right database, run `millrace migrate apply`, or give `millrace migrate sql` to your own tool",
			steps[0].Name)
	}

	for {
		err := migrateOnce(ctx, pool, db)
		if !sqldb.IsLockTimeout(err) && !sqldb.IsConflict(err) {
			return err
		}
		db.Trouble("migrate: a long transaction is using a table that must change", err)
		if err := timing.Sleep(ctx, 2*time.Second); err != nil {
			return fmt.Errorf("migrate: a long transaction is using a table that must change: %w", err)
		}
	}
}

func migrateOnce(ctx context.Context, pool *sql.DB, db *sqldb.DB) error {
	// MySQL commits at each DDL statement. There the transaction only pins the connection that
	// holds the lock, and the scripts are written to be run again after a crash.
	conn, err := pool.Conn(ctx)
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	defer conn.Close()
	// If ctx could end the transaction, the connection would return to the pool with MySQL's lock.
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := apply(ctx, db.On(tx), tx); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return tx.Commit()
}

func apply(ctx context.Context, s sqldb.Querier, tx *sql.Tx) (err error) {
	// The application's limit is for its own statements. A copy of a large table takes longer, and so does the wait for a peer that makes one.
	if err = s.Do(ctx, sqldb.Q(s.Pick("SELECT 1", "SET LOCAL statement_timeout = 0", "SELECT 1"))); err != nil {
		return err
	}
	var locked int
	if err = s.Get(ctx, tables.Migrations.LockQuery(s.DB), &locked); err != nil {
		return err
	}
	if locked != 1 {
		return errors.New("another instance has held the migration lock for an hour")
	}
	if s.Dialect() == sqldb.MySQL {
		var lockWait int
		// Commit first, or the next instance to take the lock would not see the version.
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sqldb.Timeout)
			defer cancel()
			err = errors.Join(err, s.Do(ctx, sqldb.Q("COMMIT"), tables.Migrations.UnlockQuery(s.DB)))
			if lockWait > 0 {
				err = errors.Join(err, s.Do(ctx, sqldb.Q("SET SESSION lock_wait_timeout = $1", lockWait)))
			}
		}()
		if err := s.Get(ctx, sqldb.Q("SELECT @@lock_wait_timeout"), &lockWait); err != nil {
			return err
		}
	}

	// While a change waits for its table, all the application's statements on that table wait behind it.
	if err := s.Do(ctx, sqldb.Q(s.Pick("SET SESSION lock_wait_timeout = 1", "SET LOCAL lock_timeout = '1s'", "SELECT 1"))); err != nil {
		return err
	}
	steps, err := pending(ctx, s)
	if err != nil {
		return err
	}
	began := time.Now()
	for _, step := range steps {
		statements := strings.Split(strings.TrimSuffix(step.SQL, ";\n"), ";\n")
		for i, statement := range statements {
			progress := func() {
				s.Log().Info("migrating", "migration", step.Name, "statement", i+1, "of", len(statements), "elapsed", time.Since(began).Round(time.Second))
			}
			if isUpgrade := steps[0].Version > 1; isUpgrade {
				progress()
			}
			if err := execute(ctx, tx, statement, progress); err != nil && !sqldb.IsAlreadyDone(statement, err) {
				return fmt.Errorf("%s: %w", step.Name, err)
			}
		}
	}
	return nil
}

// execute calls progress every few seconds while the statement runs.
func execute(ctx context.Context, tx *sql.Tx, statement string, progress func()) error {
	done := make(chan error)
	go func() {
		_, err := tx.ExecContext(ctx, statement)
		done <- err
	}()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(5 * time.Second):
			progress()
		}
	}
}
