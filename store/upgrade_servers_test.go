//go:build integration

package store_test

import (
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// Promise: Upgrades.
func TestAnUpgradeWaitsForARecordThatIsBeingWritten(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		old := newOldDatabase(t, testenv.NewDatabase(t, driver))
		tx, err := old.pool.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, old.record(tx, handled("late", "in flight")))
		_, err = old.open(testenv.Patience(t), onLine(func(line string) {
			if strings.Contains(line, "a long transaction") {
				require.NoError(t, tx.Commit())
			}
		}).logger())
		require.NoError(t, err)
		old.requireWhole()
	}
}

// By default psql goes on after an error.
//
// Promise: Upgrades.
func TestAFailedCopyKeepsTheOldInbox(t *testing.T) {
	t.Parallel()
	old := newOldDatabase(t, testenv.NewDatabase(t, "postgres"))
	do := func(statement string) error {
		_, err := old.pool.ExecContext(t.Context(), statement)
		return err
	}
	require.NoError(t, do("CREATE TABLE "+old.Recorded().Table()+" ()"))
	var failed []string
	for _, statement := range old.upgrade {
		if do(statement) != nil {
			failed = append(failed, statement)
		}
	}
	require.Len(t, failed, 1)
	require.NoError(t, do("DROP TABLE "+old.Recorded().Table()))
	require.NoError(t, do(failed[0]))
	old.requireWhole()
}

func TestAnInboxRecordIsNarrow(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, "postgres"), 0)
	records := make([]tables.Record, 1000)
	for range 50 {
		for i := range records {
			records[i] = handled("shop", uuid.Must(uuid.NewV7()).String())
			records[i].Digest = "12345678"
		}
		_, err := tables.Inbox.Insert(t.Context(), in.DB.Pool(), records...)
		require.NoError(t, err)
	}
	var size int
	require.NoError(t, in.DB.Pool().Get(t.Context(), sqldb.Q("SELECT pg_total_relation_size($1::text)", in.Stored().Recorded().Table()), &size))
	require.LessOrEqual(t, size/in.Stored().Recorded().Count(), 118)
}
