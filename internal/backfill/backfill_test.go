package backfill

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

var audit = tables.HandlerQueue("shop", "audit")

func start(t *testing.T, in *teststore.Instance) Copier {
	_, err := queue.Subscribe(t.Context(), in.DB, tables.Subscription{Queue: audit, Topic: "paid", Ordered: true}, time.Hour)
	require.NoError(t, err)
	return Copier{DB: in.DB.DB, Log: testenv.Logger(t), Queue: audit, Topic: "paid", Takes: func(msg *message.Message) bool { return msg.UUID != "unwanted" }}
}

func named(id string) *message.Message { return message.NewMessage(id, []byte("x")) }

func sent(t *testing.T, in *teststore.Instance, service, topic string, msg *message.Message, ago time.Duration) {
	require.NoError(t, in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
		return tables.History.Add(ctx, tx, service, topic, msg, ago)
	}))
}

// Promise: Backfill.
func TestEachMessageIsPlacedOnceAndInOrder(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		expired := named("expired")
		expired.Metadata[envelope.Deadline] = "2001-01-01T00:00:00Z"
		sent(t, in, "till", "paid", named("too old"), 2*time.Hour)
		for i, msg := range []*message.Message{named("a"), named("b"), named("unwanted"), expired, named("a"), named("too old"), named("c")} {
			sent(t, in, []string{"till", "app"}[i%2], "paid", msg, time.Duration(50-i)*time.Minute)
		}
		sent(t, in, "app", "refunded", named("other topic"), time.Minute)
		copier := start(t, in)
		in.Enqueue(tables.NewRow(audit, "paid", named("c")), tables.NewRow(audit, "paid", named("live")))
		require.NoError(t, copier.Run(t.Context()))
		assert.Equal(t, []string{"a", "b", "c", "live"}, in.Stored().Queued().InQueue(audit).IDs())
	})
}

// Promise: Backfill.
func TestAnotherInstanceGoesOnAfterEachStep(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		large := func(id string) *message.Message { return message.NewMessage(id, []byte(strings.Repeat("x", 1<<20))) }
		var want []string
		for i := range 5 {
			want = append(want, fmt.Sprint("old", i))
			sent(t, in, "till", "paid", large(want[i]), time.Minute)
		}
		copier := start(t, in)
		require.NoError(t, copier.closeGap(t.Context()))
		require.NoError(t, copier.step(t.Context()))
		assert.Equal(t, want[:4], in.Stored().Queued().InQueue(audit).IDs(), "a page is bounded in bytes")

		// More live messages than a page holds, and another one after each step.
		var live []tables.Row
		for i := range 600 {
			want, live = append(want, fmt.Sprint("live", i)), append(live, tables.NewRow(audit, "paid", named(fmt.Sprint("live", i))))
		}
		in.Enqueue(live...)
		for peer := in.Peer(); in.Stored().Backfills().Done().Count() == 0; {
			require.NoError(t, start(t, peer).step(t.Context()))
			id := fmt.Sprint("later", len(want))
			want = append(want, id)
			in.Enqueue(tables.NewRow(audit, "paid", named(id)))
		}
		assert.Equal(t, want, in.Stored().Queued().InQueue(audit).IDs())
	})
}

// Promise: Backfill.
func TestALocalForwarderThatCommitsLateIsWaitedFor(t *testing.T) { commitLate(t, false) }

// Promise: Backfill.
func TestNoPageIsReadWhileItsHistoryCanGrow(t *testing.T) { commitLate(t, true) }

// commitLate keeps a forwarder's transaction open while a backfill starts, or starts to copy.
func commitLate(t *testing.T, copying bool) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		if in.DB.Dialect() == sqldb.SQLite { // there no subscription can commit while the forwarder's transaction is open
			return
		}
		outbox := tables.OutboxQueue("till")
		in.Enqueue(tables.NewRow(outbox, "paid", named("late")))
		done := make(chan error, 1)
		require.NoError(t, in.Peer().DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
			rows, err := tables.Queue.LockDue(ctx, tx, outbox, tables.DueTimes{}, 1)
			require.NoError(t, err)
			ids := sqldb.IDs{rows[0].ID}
			require.NoError(t, tables.History.CopyFromQueue(ctx, tx, "till", ids, tables.NeverLeased, 0))
			copier := start(t, in)
			if copying {
				require.NoError(t, tables.Backfills.StartCopying(t.Context(), in.DB.Pool(), audit))
			}
			go func() { done <- copier.Run(t.Context()) }()
			assert.Never(t, func() bool { return len(done) > 0 }, 300*time.Millisecond, 20*time.Millisecond)
			_, err = tables.Queue.DeleteLeased(ctx, tx, ids, tables.NeverLeased)
			return err
		}))
		require.NoError(t, testenv.Receive(t, done))
		assert.Equal(t, []string{"late"}, in.Stored().Queued().InQueue(audit).IDs())
	})
}

func TestADeadForwarderMustSendAgain(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Enqueue(tables.NewRow(tables.OutboxQueue("till"), "paid", named("unsure")))
		in.Stored().Queued().ClaimForADeadInstance()
		require.NoError(t, start(t, in).Run(testenv.Patience(t)))
		assert.Equal(t, 1, in.Stored().Queued().GivenBack().Count())
	})
}

func TestTimersAndRowsInUseStayWhereTheyAre(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		sent(t, in, "till", "paid", named("old"), time.Minute)
		copier := start(t, in)
		timer, holder := tables.NewRow(audit, "paid", named("timer")), tables.NewRow(audit, "paid", named("holder"))
		timer.After, timer.Reason, holder.Lane = time.Hour, tables.ReasonTimer, 7
		in.Enqueue(tables.NewRow(audit, "paid", named("leased")))
		in.Stored().Queued().ClaimForADeadInstance()
		in.Enqueue(tables.NewRow(audit, "paid", named("live")), timer, holder)
		in.Stored().Queued().WithID("holder").TakeTurn()
		require.NoError(t, copier.Run(t.Context()))
		assert.Equal(t, []string{"leased", "timer", "holder", "old", "live"}, in.Stored().Queued().InQueue(audit).IDs())
	})
}
