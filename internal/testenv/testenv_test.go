package testenv_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDatabasesArePrivate(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		const create = "CREATE TABLE orders (id INT)"
		_, err := db.Open(t).Exec(create)
		require.NoError(t, err)
		_, err = db.Open(t).Exec(create)
		require.ErrorContains(t, err, "already exists")
		_, err = testenv.NewDatabase(t, db.Driver).Open(t).Exec(create)
		require.NoError(t, err)
	})
}

func TestSQLiteUsesWAL(t *testing.T) {
	var mode string
	require.NoError(t, testenv.NewDatabase(t, "sqlite").Open(t).QueryRow("PRAGMA journal_mode").Scan(&mode))
	assert.Equal(t, "wal", mode)
}

func TestLoggerOutlivesItsTest(t *testing.T) {
	var log *slog.Logger
	t.Run("owner", func(t *testing.T) { log = testenv.Logger(t) })
	assert.NotPanics(t, func() { log.Info("late") })
}
