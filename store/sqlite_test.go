package store_test

import (
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/store"
)

const (
	busyTimeout = "&_pragma=busy_timeout(30000)"
	wal         = "&_pragma=journal_mode(WAL)"
	immediate   = "&_txlock=immediate"
)

func openSQLite(t *testing.T, dsn string) error {
	_, err := store.New(t.Context(), testenv.Database{Driver: "sqlite", DSN: dsn}.Open(t), store.Config{Driver: "sqlite"})
	return err
}

// Promise: Data is exact.
func TestSQLiteNamesMissingSettings(t *testing.T) {
	t.Parallel()
	for flags, missing := range map[string]string{
		"":                      "WAL and a busy timeout and immediate transactions",
		busyTimeout + immediate: "WAL",
		wal + immediate:         "a busy timeout",
		busyTimeout + wal:       "immediate transactions",
	} {
		err := openSQLite(t, filepath.Join(t.TempDir(), "app.db?")+flags)
		require.ErrorContains(t, err, "SQLite needs "+missing+": open a file with a DSN like")
	}
	require.ErrorContains(t, openSQLite(t, ":memory:?"+busyTimeout+wal+immediate), "SQLite needs WAL: open a file")
}

func TestInstancesCreateOneSQLiteFileTogether(t *testing.T) {
	t.Parallel()
	for range 5 {
		dsn := filepath.Join(t.TempDir(), "app.db?") + busyTimeout + wal + immediate
		var starting sync.WaitGroup
		for range 6 {
			starting.Go(func() { assert.NoError(t, openSQLite(t, dsn)) })
		}
		starting.Wait()
	}
}
