package tables_test

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestOnlyRowsThatCanMoveAreCounted(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		db := instance.Of(teststore.Open(t, database, 0).Store)
		var lane int64
		// add queues a lane: a holder that waits as p says, or is poison, and that many rows parked behind it.
		add := func(p tables.Postponement, isPoison bool, parked int) {
			lane++
			require.NoError(t, db.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) (err error) {
				row := tables.Row{Queue: "q", Topic: "t", Message: message.NewMessage("id", []byte("x")), Lane: lane}
				holder, first := int64(-1), row
				if first.Postponement = p; !isPoison {
					holder, err = tables.Queue.InsertOne(ctx, tx, first)
					require.NoError(t, err)
				}
				for range parked {
					id, err := tables.Queue.InsertOne(ctx, tx, row)
					require.NoError(t, err)
					require.NoError(t, tables.Queue.Park(ctx, tx, sqldb.IDs{id}))
				}
				return tables.Holders.Insert(ctx, tx, "q", map[int64]int64{lane: holder})
			}))
		}
		count := func() int {
			n, _, err := tables.Queue.CountMovable(t.Context(), db.Pool(), tables.Census{Queue: "q", Limit: 100, Horizon: 2 * time.Hour, LongLane: 6})
			require.NoError(t, err)
			return n
		}
		add(tables.Postponement{}, true, 3)
		add(tables.Postponement{After: time.Hour, Reason: tables.ReasonRetry}, false, 3)
		add(tables.Postponement{After: time.Hour, Reason: tables.ReasonOverdue}, false, 3)
		assert.Zero(t, count(), "held keys")
		add(tables.Postponement{Reason: tables.ReasonRetry}, false, 3)
		assert.Zero(t, count(), "a later attempt that is due")
		add(tables.Postponement{}, false, 5)
		assert.Equal(t, 1, count(), "only the holder of a long lane")
		add(tables.Postponement{After: time.Hour, Reason: tables.ReasonResting}, false, 0)
		for range 6 {
			add(tables.Postponement{}, false, 4)
		}
		assert.Equal(t, 32, count())

		all, err := tables.Queue.CountUpTo(t.Context(), db.Pool(), "q", 40)
		require.NoError(t, err)
		assert.Equal(t, 40, all)
	})
}
