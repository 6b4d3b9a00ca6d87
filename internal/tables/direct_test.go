//go:build integration

package tables_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestDirectSendsDoNotPassAWaitingErasure(t *testing.T) {
	db := instance.Of(teststore.Open(t, testenv.NewDatabase(t, "postgres"), 0).Store).DB
	require.NoError(t, db.Tx(t.Context(), tables.Erasure.Lock)) // makes the lock's row
	ended := make(chan error, 2)
	require.NoError(t, db.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
		require.NoError(t, tables.History.CheckDirect(ctx, tx))
		// The erasure waits for this transaction, and the next send for the erasure.
		blockers := "ARRAY[pg_backend_pid()]"
		for _, next := range []func(context.Context, *sqldb.Tx) error{tables.Erasure.Lock, tables.History.CheckDirect} {
			go func() { ended <- db.Tx(t.Context(), next) }()
			blockers = "ARRAY(SELECT pid FROM pg_locks WHERE NOT granted AND pg_blocking_pids(pid) && " + blockers + ")"
			testenv.Eventually(t, "a wait", func() (waits bool) {
				require.Empty(t, ended)
				require.NoError(t, tx.Get(ctx, sqldb.Q("SELECT cardinality("+blockers+") > 0"), &waits))
				return waits
			})
		}
		return nil
	}))
	require.NoError(t, testenv.Receive(t, ended))
	require.NoError(t, testenv.Receive(t, ended))
}
