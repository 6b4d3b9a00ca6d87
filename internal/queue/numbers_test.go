//go:build integration

package queue_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestNumberingDoesNotReadAKeysHistory(t *testing.T) {
	t.Parallel()
	const sent = 2000
	for name, c := range map[string]struct{ driver, flags string }{
		"mysql":            {"mysql", ""},
		"postgres generic": {"postgres", "&plan_cache_mode=force_generic_plan"},
	} {
		t.Run(name, func(t *testing.T) {
			db := testenv.NewDatabase(t, c.driver)
			db.DSN += c.flags
			in := teststore.Open(t, db, 1) // MySQL counts by connection
			log, err := heal.OpenLog(t.Context(), in.DB.DB, "shop", func(topic string) heal.Route { return heal.Route{Address: topic} })
			require.NoError(t, err)
			consumer := in.Consume(queue.Config{Queue: jobs, Ordered: true, Limit: sent, History: "shop", Log: log})
			consumer.StopPolling()
			cycle := func(id string) (number int64) {
				in.Enqueue(job(id, "hot"))
				claimed := claim(t, consumer, id)
				require.NoError(t, consumer.Finish(t.Context(), claimed))
				return claimed[0].Number
			}
			first := cycle("first")                   // the plans are made for an empty history
			for from := 0; from < sent; from += 100 { // one transaction for all could pass its time limit
				require.NoError(t, in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) (err error) {
					for i := from; i < from+100 && err == nil; i++ { // half on this topic, and half on another
						err = tables.History.Add(ctx, tx, "shop", []string{"topic", "other"}[i%2], job(strconv.Itoa(i), "hot").Message, 1<<40)
					}
					return err
				}))
			}

			var copies []tables.Copy
			testenv.Eventually(t, "a claim and a resend that read few rows", func() bool { // until its purge, MySQL counts deleted rows
				before := rowsRead(t, in)
				next := cycle("next")
				require.NoError(t, in.DB.ReadPrimary(t.Context(), func(ctx context.Context, s sqldb.Querier) (err error) {
					copies, err = tables.History.Copies(ctx, s, "shop", sqldb.IDs{next})
					return err
				}))
				require.Equal(t, []int64{first + 1, first}, []int64{next, copies[0].Prev.Number})
				first = next
				return rowsRead(t, in)-before < sent/10
			})
		})
	}
}
