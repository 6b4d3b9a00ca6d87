package routertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// SQLite has one writer, so a handler's write on a second connection would only wait for the handler's own lock.
// The harness's connections refuse that write instead.

// markPragma means nothing to SQLite. It shows the authorizer which connection is the handler's.
const markPragma = "routertest_handler"

type sqliteWitness struct{}

func (sqliteWitness) mark(ctx context.Context, tx *sql.Tx) (func(), error) {
	_, err := tx.ExecContext(ctx, "PRAGMA "+markPragma)
	return func() {}, err
}

func (sqliteWitness) written() ([]string, error) { return nil, nil }

// waitedForOwnLock finds the writes that the authorizer cannot see, such as the start of a second transaction.
func waitedForOwnLock(errOfHandler error) bool {
	cause, ok := errors.AsType[*sqlite.Error](errOfHandler)
	return ok && cause.Code()&0xff == sqlite3.SQLITE_BUSY
}

type guardedSQLite struct {
	driver.Connector
	harness atomic.Pointer[Harness] // nil until the router starts
	writer  atomic.Value            // the connection of the latest handler
}

func (g *guardedSQLite) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := g.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn, conn.(sqlite.AuthorizerRegisterer).RegisterAuthorizer(func(action sqlite.AuthorizerActionCode, name, _, database, _ string) sqlite.AuthorizerReturnCode {
		switch action {
		case sqlite.AuthPragma:
			if name == markPragma {
				g.writer.Store(conn)
			}
		case sqlite.AuthInsert, sqlite.AuthUpdate, sqlite.AuthDelete:
			if h := g.harness.Load(); h != nil && database == "main" && h.watches(name) && g.refuses(&h.code, conn, name) {
				return sqlite.AuthorizerDeny
			}
		}
		return sqlite.AuthorizerOK
	})
}

// refuses waits until it is clear whose write this is: either the handler returns, or nobody else is left.
func (g *guardedSQLite) refuses(s *supervisor, conn driver.Conn, table string) (refused bool) {
	innocent := func() bool { return len(s.inTx) == 0 || g.writer.Load() == conn }
	s.await(func() bool { return innocent() || !s.othersRun() }, func(inVain bool) {
		if refused = !inVain && !innocent(); refused {
			s.blame("table " + table)
		}
	})
	return refused
}

// watches reports whether a table is the application's, and must be written in the handler's transaction.
func (h *Harness) watches(table string) bool {
	return !h.allowAll && !slices.Contains(h.allowed, table) &&
		!slices.ContainsFunc([]string{"millrace_", "routertest_", "sqlite_"}, func(prefix string) bool { return strings.HasPrefix(table, prefix) })
}
