package queue_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// largeOutbox has sent a small message and a large one of the same key. A handler's row points at the large one.
type largeOutbox struct {
	*teststore.Instance
	t       *testing.T
	payload []byte
	row     int64
}

func sendLarge(t *testing.T, in *teststore.Instance) largeOutbox {
	const service = "shop"
	o := largeOutbox{Instance: in, t: t, payload: make([]byte, 100<<10)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(o.payload)
	name := tables.OutboxQueue(service)
	c := queue.NewConsumer(in.DB, queue.Config{Queue: name, Ordered: true, Series: true, History: service, Limit: 10, Lease: lease})
	defer c.Close()
	c.StopPolling()
	c.SetSeriesTime(time.Hour)
	large := job("large", "k").Message
	large.Payload = o.payload
	in.Enqueue(tables.NewRow(name, "topic", job("small", "k").Message), tables.NewRow(name, "topic", large))
	small := claim(t, c, "small")[0]
	follower := small.Next()
	require.NoError(t, in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
		return tables.Queue.Number(ctx, tx, []tables.Numbering{{ID: follower.ID, Number: follower.ID}}, tables.NeverLeased, 0)
	}))
	require.NoError(t, c.Finish(t.Context(), []*queue.Delivery{small, follower}))
	waiting := tables.NewRow(jobs, "topic", large)
	waiting.Log, o.row = follower.ID, follower.ID
	in.Enqueue(waiting)
	return o
}

// reads returns the large message as each reader of the history gives it.
func (o largeOutbox) reads() []*message.Message {
	ctx, pool := o.t.Context(), o.DB.Pool()
	sent, err := tables.History.ByMessage(ctx, pool, "large")
	require.NoError(o.t, err)
	sent[0].Row = o.row
	one, err := tables.History.Message(ctx, pool, sent[0])
	require.NoError(o.t, err)
	page, _, err := tables.History.Page(ctx, pool, tables.Span{Topic: "topic", Until: o.DB.Time().Add(time.Hour)}, tables.Place{})
	require.NoError(o.t, err)
	require.Len(o.t, page, 2)
	return []*message.Message{sent[0].Message, one, page[1], o.waiting()}
}

// copies returns what healing would send again.
func (o largeOutbox) copies() []tables.Copy {
	copies, err := tables.History.Copies(o.t.Context(), o.DB.Pool(), "shop", sqldb.IDs{o.row})
	require.NoError(o.t, err)
	return copies
}

func (o largeOutbox) waiting() *message.Message {
	queued, err := tables.Queue.ByMessage(o.t.Context(), o.DB.Pool(), "large")
	require.NoError(o.t, err)
	require.Len(o.t, queued, 1)
	return queued[0].Message
}

func (o largeOutbox) requireWhole(messages ...*message.Message) {
	for _, msg := range messages {
		require.Equal(o.t, message.Metadata{envelope.Key: "k"}, msg.Metadata)
		require.True(o.t, bytes.Equal(o.payload, msg.Payload))
	}
}

func (o largeOutbox) expire(service string, after time.Duration) {
	o.DB.Advance(after)
	require.NoError(o.t, tables.History.Expire(o.t.Context(), o.DB.DB, service, time.Hour))
}

func TestALargePayloadIsStoredOnceUntilItsHistoryExpires(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		o := sendLarge(t, in)
		o.expire("shop", time.Minute)
		o.requireWhole(o.reads()...)
		o.requireWhole(o.copies()[0].Message)
		described, err := tables.History.ByNumber(t.Context(), in.DB.Pool(), "shop", sqldb.IDs{o.row})
		require.NoError(t, err)
		require.Greater(t, described[0].Size, len(o.payload))
		require.Zero(t, in.Stored().Sent().WithOwnPayload().Count()+in.Stored().Queued().WithOwnPayload().Count())
		require.Equal(t, 1, in.Stored().LargePayloads().Count())
		require.Zero(t, in.Stored().KeysInUse().Count())

		o.expire("other", 2*time.Hour)
		o.requireWhole(o.reads()...)
		o.expire("shop", 0)
		require.Zero(t, in.Stored().Sent().Count()+in.Stored().LargePayloads().Count())
		o.requireWhole(o.waiting(), claim(t, in.Consume(ordered), "large")[0].Message)
	})
}

func TestAnErasureRemovesALargePayload(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		o, c := sendLarge(t, in), in.Consume(ordered)
		handled := claim(t, c, "large")
		o.requireWhole(handled[0].Message)
		require.NoError(t, c.Finish(t.Context(), handled))
		require.NoError(t, in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
			remains, err := tables.Erasure.Survey(ctx, tx.Querier, []tables.Sought{{MessageRef: tables.MessageRef{Topic: "topic", ID: "large"}}})
			require.NoError(t, err)
			require.False(t, remains[0].Waits())
			return tables.Erasure.Remove(ctx, tx, remains)
		}))
		require.Equal(t, []string{"small"}, in.Stored().Sent().IDs())
		require.Zero(t, in.Stored().LargePayloads().Count())
	})
}

func TestHalfOfALargeMessageIsDeletedByHand(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		o := sendLarge(t, in)
		in.Stored().LargePayloads().Delete()
		for _, msg := range o.reads() {
			require.Error(t, envelope.Intact(msg), "it must not pass for an empty payload")
		}
		require.Empty(t, o.copies())

		in.Stored().Queued().Delete()
		sendLarge(t, in)
		in.Stored().Sent().Delete()
		o.expire("shop", 2*time.Hour)
		require.Zero(t, in.Stored().LargePayloads().Count())
	})
}

func TestOnlyTheLeaseOfALargeRowMovesItToTheHistory(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		cfg := queue.Config{Queue: jobs, History: "shop", Limit: 10, Lease: lease}
		frozen, peer, row := in.Consume(cfg), in.Consume(cfg), job("large", "")
		row.Message.Payload = make([]byte, 100<<10)
		in.Enqueue(row)
		lost := claim(t, frozen, "large")
		in.DB.Advance(2 * lease)
		taken := claim(t, peer, "large")
		require.NoError(t, frozen.Finish(t.Context(), lost))
		require.Zero(t, in.Stored().Sent().Count()+in.Stored().LargePayloads().Count())
		require.NoError(t, peer.Finish(t.Context(), taken))
		require.Equal(t, []int{0, 1, 1}, []int{in.Stored().Queued().Count(), in.Stored().Sent().Count(), in.Stored().LargePayloads().Count()})

		in.DB.Advance(2 * lease)
		claim(t, peer)
		states, err := tables.Queue.Activities(t.Context(), in.DB.Pool())
		require.NoError(t, err)
		require.Empty(t, states)
	})
}

func TestLargePayloadsDoNotHideAWaitingMessageFromASearch(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		const newest = 2 // this row, and the one that sendLarge leaves
		in.Enqueue(tables.NewRow(tables.OutboxQueue("other"), "topic", job("old", "sought").Message))
		sendLarge(t, in)
		hits, err := tables.Linked(t.Context(), in.DB.Pool(), tables.ByKey, "sought", tables.Hit{}, newest, 10)
		require.NoError(t, err)
		require.Len(t, hits, 1)
		ids, whole, err := tables.Queue.Related(t.Context(), in.DB.Pool(), tables.Kin{Causes: []string{"none"}, Key: "sought"}, newest, 10)
		require.NoError(t, err)
		require.Equal(t, []string{"old"}, ids)
		require.True(t, whole)
	})
}
