package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// checkSQLite refuses settings under which concurrent transactions fail instead of waiting.
func checkSQLite(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, nil)
	// Connections that open a new file together race to switch it to WAL, and the losers do not wait.
	for try := 0; sqldb.IsConflict(err) && try < 10; try++ {
		tx, err = db.BeginTx(ctx, nil)
	}
	if err != nil {
		return fmt.Errorf("open the SQLite database: %w", err)
	}
	defer func() { _ = tx.Rollback() }()

	// A checkpoint is refused inside a transaction that has taken its lock, as an immediate one has.
	_, locked := tx.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
	var journal string
	var timeout int
	err = tx.QueryRowContext(ctx, "SELECT journal_mode, timeout FROM pragma_journal_mode, pragma_busy_timeout").Scan(&journal, &timeout)
	if err != nil {
		return fmt.Errorf("read SQLite's settings: %w", err)
	}

	var missing []string
	if journal != "wal" {
		missing = append(missing, "WAL")
	}
	if timeout == 0 {
		missing = append(missing, "a busy timeout")
	}
	if locked == nil {
		missing = append(missing, "immediate transactions")
	}
	if len(missing) > 0 {
		return fmt.Errorf("SQLite needs %s: open a file with a DSN like %s", strings.Join(missing, " and "),
			"app.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	}
	return nil
}
