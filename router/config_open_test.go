package router

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestConfigOpenConnects(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		db, err := DatabaseConfig{Driver: database.Driver, DSN: database.DSN}.Open()
		require.NoError(t, err)
		defer db.Close()
		assert.Zero(t, db.Stats().OpenConnections)
		assert.NoError(t, db.PingContext(t.Context()))
	})
}

func TestConfigOpenPreparesSQLite(t *testing.T) {
	for query, want := range map[string]int{"": 10000, "?_pragma=busy_timeout(7)": 7, "?_timeout=8": 8} {
		db, err := DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(t.TempDir(), "shop.db") + query}.Open()
		require.NoError(t, err)
		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		var journal string
		var timeout int
		require.NoError(t, tx.QueryRow("SELECT journal_mode, timeout FROM pragma_journal_mode, pragma_busy_timeout").Scan(&journal, &timeout))
		assert.Equal(t, "wal", journal)
		assert.Equal(t, want, timeout)

		_, err = db.Exec("PRAGMA busy_timeout = 0; CREATE TABLE t (n)")
		assert.ErrorContains(t, err, "locked", "an immediate transaction holds the write lock")
		require.NoError(t, tx.Rollback())
		require.NoError(t, db.Close())
	}
}

func TestConfigOpenAcceptsEachPostgresForm(t *testing.T) {
	for _, dsn := range []string{
		"postgresql://shop:a%40b@127.0.0.1/shop",
		"postgres://127.0.0.1/shop?user=me@example.com",
		"host=127.0.0.1 password = 'a b/c@d'",
	} {
		db, err := DatabaseConfig{Driver: "postgres", DSN: dsn}.Open()
		require.NoError(t, err, dsn)
		require.NoError(t, db.Close())
	}
}

func TestConfigOpenRefusesWithoutQuoting(t *testing.T) {
	for _, c := range []struct{ driver, dsn, want string }{
		{"hunter2", "x", "driver must be one of"},
		{"mysql", "", "dsn is empty: write USER:PASSWORD@tcp"},
		{"sqlite", "shop.db\n", "a line break: remove it"},
		{"mysql", "mysql://shop:hunter2@127.0.0.1:3306/shop", "not valid for mysql: write USER:PASSWORD@tcp"},
		{"mysql", "shop:a/hunter2", "not valid for mysql"},
		{"postgres", "shop:hunter2@tcp(127.0.0.1)/shop", "not valid for postgres: write postgres://"},
		{"postgres", "postgres://shop:12/hunter2@127.0.0.1/shop", "percent-encode"},
		{"postgres", "postgres://shop:hunter2%zz@127.0.0.1/shop", "percent-encode"},
		{"postgres", "password = hunter2 port=none", "not valid for postgres"},
		{"postgres", "password=a hunter2 host=127.0.0.1", "not valid for postgres"},
		{"postgres", "postgres://shop:hunter2@127.0.0.1/shop?sslmode=verify-full&sslrootcert=missing.pem", "cannot be read: open missing.pem"},
		{"sqlite", "postgres://shop:hunter2@127.0.0.1/shop", "not valid for sqlite: write a file's path"},
	} {
		_, err := DatabaseConfig{Driver: c.driver, DSN: c.dsn}.Open()
		if assert.ErrorContains(t, err, c.want, c.dsn) {
			assert.NotContains(t, err.Error(), configSecret)
		}
	}
}
