package queue_test

import (
	"maps"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// Promise: Trouble stays where it is.
func TestEachTopicOfABacklogGetsAClaimInEachRound(t *testing.T) {
	const batch = 4
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		rapid.Check(t, func(rt *rapid.T) {
			name := tables.OutboxQueue(testenv.Name(t, "service"))
			c := queue.NewConsumer(in.DB, queue.Config{Queue: name, Ordered: true, Turns: true, Limit: batch, Lease: lease})
			defer c.Close()
			c.SetOldSnapshot(in.Driver == "postgres" && rapid.Bool().Draw(rt, "old snapshot"))
			waiting, next := map[string][]string{}, 0
			for _, burst := range rapid.SliceOfN(rapid.IntRange(1, 10*batch), 1, 4).Draw(rt, "bursts") {
				topic := rapid.SampledFrom([]string{"paid", "viewed", "urgent"}).Draw(rt, "topic")
				var rows []tables.Row
				for range burst {
					next++
					waiting[topic] = append(waiting[topic], strconv.Itoa(next))
					rows = append(rows, tables.NewRow(name, topic, job(strconv.Itoa(next), "").Message))
				}
				in.Enqueue(rows...)
			}

			passedOver, topics := map[string]int{}, len(waiting)
			for len(waiting) > 0 {
				claimed := in.Next(c, 1)
				for _, d := range claimed {
					require.Equal(rt, waiting[d.Topic][0], d.Message.UUID)
					waiting[d.Topic], passedOver[d.Topic] = waiting[d.Topic][1:], -1
				}
				maps.DeleteFunc(waiting, func(_ string, ids []string) bool { return len(ids) == 0 })
				for topic := range waiting {
					passedOver[topic]++
					require.Less(rt, passedOver[topic], 2*topics, topic)
				}
				require.NoError(rt, c.Finish(t.Context(), claimed))
			}
		})
	})
}
