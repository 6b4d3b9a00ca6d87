package store_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/store"
)

// oldDatabase has schema 2, and records in its inbox.
type oldDatabase struct {
	*testing.T
	teststore.Stored
	driver  string
	pool    *sql.DB
	records []tables.Record
	// upgrade has the statements of migration 3.
	upgrade []string
}

func newOldDatabase(t *testing.T, db testenv.Database) *oldDatabase {
	old := &oldDatabase{T: t, driver: db.Driver, pool: db.Open(t)}
	old.Stored = teststore.In(t, db.Driver, old.pool)
	old.upgrade = old.CreateSchema2()
	for i, id := range teststore.AwkwardIDs() {
		for _, key := range []tables.InboxKey{{Service: "shop", Handler: "stock", Topic: "paid"}, {Service: "Shop", Handler: fmt.Sprint("h", i%3), Topic: fmt.Sprint("t", i%2)}} {
			key.ID = id
			require.NoError(t, old.record(old.pool, tables.Record{
				InboxKey: key, Outcome: []string{tables.Handled, tables.Discarded, tables.Compensated}[i%3], Attempts: []string{"", "[{}]"}[i%2],
			}))
		}
	}
	return old
}

func (old *oldDatabase) record(conn sqldb.Conn, r tables.Record) error {
	r.HandledAt = time.UnixMicro(1_700_000_000_000_000 + int64(len(old.records)))
	err := old.RecordAsSchema2(conn, r)
	if err == nil {
		old.records = append(old.records, r)
	}
	return err
}

func (old *oldDatabase) open(ctx context.Context, log *slog.Logger) (*store.Store, error) {
	return store.New(ctx, old.pool, store.Config{Driver: old.driver, Logger: log})
}

func (old *oldDatabase) requireWhole() {
	st, err := old.open(old.Context(), testenv.Logger(old))
	require.NoError(old, err)
	var ids []string
	for _, r := range old.records {
		ids = append(ids, r.ID)
	}
	found, err := tables.Inbox.ByMessage(old.Context(), instance.Of(st).Pool(), ids...)
	require.NoError(old, err)
	require.ElementsMatch(old.T, old.records, found)
	require.Equal(old, len(found), old.Recorded().Count())
	db, key := instance.Of(st).DB, tables.InboxKey{Service: "shop", Handler: "stock", Topic: "paid"}
	require.NoError(old, tables.Inbox.Register(old.Context(), db, key))
	_, quick := db.Subscribers.Load(key)
	require.Equal(old, old.driver != "sqlite", quick, "on a server, a migrated handler's number needs no lookup")
	require.Error(old, old.record(old.pool, handled("shop", "too late")), "an old instance must fail")
}

// onLine is a log that calls a function for each line.
type onLine func(string)

func (f onLine) Write(line []byte) (int, error) { f(string(line)); return len(line), nil }

func (f onLine) logger() *slog.Logger { return slog.New(slog.NewTextHandler(f, nil)) }

// Each run is ended one statement later than the one before. After each, an old instance tries to write a record.
//
// Promise: Upgrades.
func TestAnUpgradeSurvivesAnEndAtEachStatement(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		old := newOldDatabase(t, db)
		for i := range old.upgrade {
			ctx, end := context.WithCancel(t.Context())
			_, err := old.open(ctx, onLine(func(line string) {
				if strings.Contains(line, fmt.Sprintf("migration=003_log.sql statement=%d of=%d ", i+1, len(old.upgrade))) {
					end()
				}
			}).logger())
			end()
			require.ErrorIs(t, err, context.Canceled, "statement %d", i+1)
			err = old.record(old.pool, handled("shop", fmt.Sprint("before statement ", i+1)))
			require.Equal(t, db.Driver == "mysql" && i >= 2, err != nil, "only MySQL keeps half of a migration. Statement %d: %v", i+1, err)
		}
		old.requireWhole()
	})
}

// A tool such as psql commits each statement by itself, so an old instance can come between any two.
//
// Promise: Upgrades.
func TestAnUpgradeByAnotherToolLosesNoRecord(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		old := newOldDatabase(t, db)
		for i, statement := range old.upgrade {
			_ = old.record(old.pool, handled("shop", fmt.Sprint("before statement ", i+1))) // it is refused, or it is kept
			_, err := old.pool.ExecContext(t.Context(), statement)
			require.NoError(t, err)
		}
		old.requireWhole()
	})
}
