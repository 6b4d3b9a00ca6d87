package tables_test

import (
	"context"
	"math"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestACleanUpLeavesAPayloadThatCommitsBetweenItsSteps(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		require.NoError(t, in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
			for _, id := range []string{"done", "waiting"} {
				row := tables.NewRow(tables.OutboxQueue("shop"), "paid", message.NewMessage(id, []byte("12.50")))
				log, err := tables.Queue.InsertOne(ctx, tx, row)
				require.NoError(t, err)
				require.NoError(t, tables.History.CopyFromQueue(ctx, tx, "shop", sqldb.IDs{log}, tables.NeverLeased, 0))
				if row.Queue, row.Log = tables.HandlerQueue("shop", "ledger"), log; id == "waiting" {
					return tables.Queue.Insert(ctx, tx, row)
				}
			}
			return nil
		}))
		require.NoError(t, tables.DeleteHistoryBefore(t.Context(), in.DB.DB, "shop", math.MaxInt64))
		require.Equal(t, []string{"waiting"}, in.Stored().Sent().IDs())
	})
}
