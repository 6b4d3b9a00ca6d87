package routertest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// On MySQL and PostgreSQL a handler can write through any pool and any library, so only the server sees all writes.
// Triggers on the application's tables log each write whose session is not marked as a handler's.

// triggerSQL is a dialect's statements. In them, {log} is the log's name, {n} a table's number and {table} its quoted name.
type triggerSQL struct {
	tables       string // selects each table's name, and its quoted name
	create, drop []string
	watch, leave []string // for each table
	mark, unmark string
}

var triggerDialects = map[sqldb.Dialect]triggerSQL{
	sqldb.Postgres: {
		tables: `SELECT c.relname, c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE c.relkind IN ('r', 'p') AND n.nspname = ANY (current_schemas(false))
			AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')`, // an extension's
		create: []string{
			`CREATE TABLE {log} (id BIGINT GENERATED ALWAYS AS IDENTITY, n INT)`,
			`CREATE FUNCTION {log}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT
				AS 'BEGIN INSERT INTO {log} (n) VALUES (TG_ARGV[0]::int); RETURN NULL; END'`,
		},
		watch: []string{`CREATE TRIGGER {log} AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table}
			WHEN (current_setting('routertest.handler', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION {log}('{n}')`},
		drop: []string{`DROP FUNCTION IF EXISTS {log} CASCADE`, `DROP TABLE IF EXISTS {log}`},
		mark: `SET LOCAL routertest.handler = 'on'`,
	},
	sqldb.MySQL: {
		tables: "SELECT table_name, CONCAT('`', REPLACE(table_name, '`', '``'), '`') FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'",
		create: []string{`CREATE TABLE {log} (id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT)`},
		watch:  forEachWrite(`CREATE TRIGGER {log}_{n}_{write} AFTER {write} ON {table} FOR EACH ROW IF @routertest_handler IS NULL THEN INSERT INTO {log} (n) VALUES ({n}); END IF`),
		leave:  forEachWrite(`DROP TRIGGER IF EXISTS {log}_{n}_{write}`),
		drop:   []string{`DROP TABLE IF EXISTS {log}`},
		mark:   `SET @routertest_handler = 1`, unmark: `SET @routertest_handler = NULL`,
	},
}

func forEachWrite(statement string) (statements []string) {
	for _, write := range []string{"INSERT", "UPDATE", "DELETE"} {
		statements = append(statements, strings.ReplaceAll(statement, "{write}", write))
	}
	return statements
}

type triggers struct {
	triggerSQL
	db            *sql.DB
	log           string
	names, quoted []string
	seen          int64
}

// watchWrites gives the supervisor its witness. The test has made its tables by now.
func (h *Harness) watchWrites() {
	h.t.Helper()
	dialect, onServer := triggerDialects[h.db.Dialect()]
	switch {
	case h.allowAll:
		return
	case !onServer:
		if h.code.witness = (sqliteWitness{}); h.sqlite != nil {
			h.sqlite.harness.Store(h)
		}
		return
	}
	w := &triggers{triggerSQL: dialect, db: h.DB, log: "routertest_" + strings.ToLower(rand.Text()[:8])}
	h.check(w.each(w.tables, func(rows *sql.Rows) error {
		var name, quoted string
		err := rows.Scan(&name, &quoted)
		if h.watches(name) {
			w.names, w.quoted = append(w.names, name), append(w.quoted, quoted)
		}
		return err
	}))
	// A handler has the only connection of a pool of one, so it cannot write beside it, and nor can the log be read.
	if len(w.names) == 0 || h.DB.Stats().MaxOpenConnections == 1 || h.db.Adapter() != nil && h.db.Adapter().MaxConns() == 1 {
		return
	}
	h.t.Cleanup(func() { _ = w.run(nil, w.leave, w.drop) }) // the test may have closed the pool
	if err := w.run(w.create, w.watch, nil); err != nil {
		h.t.Fatalf("routertest: cannot watch for writes outside a handler's transaction: let the database user create triggers, or call AllowOutsideWrites(): %v", err)
	}
	h.code.witness, h.code.takeTurns = w, true
}

func (w *triggers) run(first, forEachTable, last []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 4*sqldb.Timeout)
	defer cancel()
	statements := slices.Clone(first)
	for n, table := range w.quoted {
		for _, statement := range forEachTable {
			statements = append(statements, strings.NewReplacer("{n}", fmt.Sprint(n), "{table}", table).Replace(statement))
		}
	}
	for _, statement := range append(statements, last...) {
		if _, err := w.db.ExecContext(ctx, strings.ReplaceAll(statement, "{log}", w.log)); err != nil {
			return err
		}
	}
	return nil
}

func (w *triggers) each(query string, scan func(*sql.Rows) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), sqldb.Timeout)
	defer cancel()
	rows, err := w.db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (w *triggers) mark(ctx context.Context, tx *sql.Tx) (func(), error) {
	_, err := tx.ExecContext(ctx, w.triggerSQL.mark)
	return func() {
		if w.unmark != "" {
			_, _ = tx.ExecContext(ctx, w.unmark) // if the transaction is broken, Millrace's next step says so
		}
	}, err
}

func (w *triggers) written() (tables []string, err error) {
	err = w.each(fmt.Sprintf("SELECT n, MAX(id) FROM %s WHERE id > %d GROUP BY n ORDER BY n", w.log, w.seen), func(rows *sql.Rows) error {
		var n int
		var id int64
		err := rows.Scan(&n, &id)
		tables, w.seen = append(tables, w.names[n]), max(w.seen, id)
		return err
	})
	return tables, err
}
