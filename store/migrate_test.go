package store_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/store"
)

// Promise: Any number of instances.
func TestInstancesMigrateTogether(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		var starting sync.WaitGroup
		for range 6 {
			pool := db.Open(t)
			pool.SetMaxOpenConns(1)
			starting.Go(func() {
				_, err := store.New(t.Context(), pool, store.Config{Driver: db.Driver})
				assert.NoError(t, err)
			})
		}
		starting.Wait()
		steps, err := store.Migrations(db.Driver)
		require.NoError(t, err)
		require.Equal(t, len(steps), teststore.Open(t, db, 0).Stored().Migrations().Count())
	})
}

func TestExportedSQLStandsInForMigrations(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		ctx, cfg := t.Context(), store.Config{Driver: db.Driver, SkipMigrations: true}
		pool := withFlags(db, map[string]string{"mysql": "multiStatements=true"}[db.Driver]).Open(t)
		_, err := store.New(ctx, pool, cfg)
		require.ErrorContains(t, err, "lacks migration 001_core.sql")
		require.ErrorContains(t, err, "millrace migrate apply")

		steps, err := store.Pending(ctx, pool, db.Driver)
		require.NoError(t, err)
		require.Equal(t, 1, steps[0].Version, "the refusal created nothing")
		for _, step := range steps {
			_, err := pool.ExecContext(ctx, step.SQL)
			require.NoError(t, err)
		}
		st, err := store.New(ctx, pool, cfg)
		require.NoError(t, err)
		require.NoError(t, st.Clean(ctx, "shop", store.Retention{}))

		// The next release has migrated, and this one restarts.
		teststore.Of(t, st).AddMigration(999)
		_, err = store.New(ctx, pool, cfg)
		require.NoError(t, err)
	})
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	_, err := store.New(t.Context(), nil, store.Config{Driver: "sqlite"})
	require.ErrorContains(t, err, "pass the application's *sql.DB")
	_, err = store.New(t.Context(), testenv.NewDatabase(t, "sqlite").Open(t), store.Config{Driver: "pgx"})
	require.ErrorContains(t, err, "use mysql, postgres or sqlite")
}

func withFlags(db testenv.Database, flags string) testenv.Database {
	switch {
	case flags == "":
	case strings.Contains(db.DSN, "?"):
		db.DSN += "&" + flags
	default:
		db.DSN += "?" + flags
	}
	return db
}
