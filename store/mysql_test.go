//go:build integration

package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

// Promise: Data is exact.
func TestPayloadLimitMustFitMySQLsPacket(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, withFlags(testenv.NewDatabase(t, "mysql"), "interpolateParams=true"), 0)
	var packet int
	require.NoError(t, in.DB.Pool().Get(t.Context(), sqldb.Q("SELECT @@max_allowed_packet"), &packet))
	largest := packet/2 - 1<<20

	_, err := outbox.New(t.Context(), in.Store, outbox.Config{Service: "shop", MaxPayload: largest + 1})
	require.ErrorContains(t, err, "needs max_allowed_packet of at least")
	box, err := outbox.New(t.Context(), in.Store, outbox.Config{Service: "shop", MaxPayload: largest})
	require.NoError(t, err)
	tx := in.Begin()
	require.NoError(t, box.Add(t.Context(), tx, "paid", outbox.NewMessage(make([]byte, largest))), "escaping doubles each of these bytes")
	require.NoError(t, tx.Commit())
}

// MySQL commits each DDL statement, so a crash leaves some tables and no version.
func TestMySQLMigrationResumesAfterACrash(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, "mysql"), 0)
	in.Do("DROP TABLE " + in.Stored().Chores().Table())
	in.Stored().Migrations().Delete()
	_, err := store.New(t.Context(), in.Pool, store.Config{Driver: "mysql"})
	require.NoError(t, err)
	require.Zero(t, in.Stored().Chores().Count())
}
