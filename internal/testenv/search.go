package testenv

import (
	"bytes"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
)

// TablesWith names the tables that have the text in any column of any row.
func (d Database) TablesWith(t testing.TB, text string) (found []string) {
	t.Helper()
	db, err := d.open()
	require.NoError(t, err)
	defer db.Close()
	tables := cells(t, db, map[string]string{
		"sqlite":   "SELECT name FROM sqlite_master WHERE type = 'table'",
		"mysql":    "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()",
		"postgres": "SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()",
	}[d.Driver])
	require.NotEmpty(t, tables)
	for _, table := range tables {
		if bytes.Contains(bytes.Join(cells(t, db, "SELECT * FROM "+string(table)), nil), []byte(text)) {
			found = append(found, string(table))
		}
	}
	return found
}

// cells returns every value of a query's result.
func cells(t testing.TB, db *sql.DB, query string) (all [][]byte) {
	t.Helper()
	rows, err := db.Query(query)
	require.NoError(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		row, targets := make([][]byte, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		require.NoError(t, rows.Scan(targets...))
		all = append(all, row...)
	}
	require.NoError(t, rows.Err())
	return all
}
