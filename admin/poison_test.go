package admin_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func (s *shop) bury(id, failure string) {
	s.Helper()
	require.NoError(s.T, s.r.Poison().Add(s.Context(), poison.Failure{
		Handler: "books", Topic: s.topic.Name(), Message: outbox.NewMessage([]byte(id), outbox.ID(id)), Error: failure,
	}))
}

func TestGroupsSelectEntriesThatFailedAlike(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.bury("1", "can't reach 10.0.0.1")
		s.bury("2", `order 0198c1de-aaaa-7bbb-8ccc-dddddddddddd of "ann" isn't in 'eu'`)
		s.bury("3", "order A-17 of \"bo\\\"b\" isn't in 'us'\nstack")
		groups := must(s.Groups(ctx, admin.Selection{}))(t)
		require.Len(t, groups, 2)
		assert.Equal(t, []any{`order # of "…" isn't in "…"`, 2, "3"}, []any{groups[0].Pattern, groups[0].Count, groups[0].Latest.MessageID})
		assert.False(t, s.status().Handlers[0].Subscribed)

		for _, refused := range []admin.Selection{{}, {Filter: poison.Filter{Limit: 5}}, {IDs: []int64{1}, Group: groups[0].ID}} {
			_, err := s.Discard(ctx, refused, admin.Bulk{})
			require.ErrorIs(t, err, admin.ErrRefused)
		}
		_, err := s.Discard(ctx, admin.Selection{IDs: []int64{groups[1].Latest.ID, 999}}, admin.Bulk{})
		require.ErrorIs(t, err, admin.ErrNotFound)

		chosen := admin.Selection{Group: groups[0].ID}
		dry := must(s.Discard(ctx, chosen, admin.Bulk{DryRun: true}))(t)
		assert.Equal(t, admin.Result{Matched: 2, Through: groups[0].Latest.ID, Note: "Handler books gives up 2 messages."}, dry)
		assert.Empty(t, s.audit())
		s.bury("4", `order 4 of "cy" isn't in 'uk'`)
		chosen.Through = dry.Through
		assert.Equal(t, 2, must(s.Discard(ctx, chosen, admin.Bulk{}))(t).Done)
		var left []admin.Text
		for e, err := range s.Export(ctx, admin.Selection{}) {
			require.NoError(t, err)
			left = append(left, e.Message.Payload)
		}
		assert.Equal(t, []admin.Text{"1", "4"}, left)

		// One that is already resolved stops no other.
		result := must(s.Replay(ctx, admin.Selection{IDs: []int64{groups[0].Latest.ID, groups[1].Latest.ID}}, admin.Bulk{}))(t)
		assert.Equal(t, []int{1, 1}, []int{result.Done, result.Skipped})
		assert.Contains(t, result.Problems[0], "discarded")
		assert.Equal(t, []string{"ops discard 2", "ops export 2", "ops replay 1"}, s.audit())
	})
}

func TestReplayLeavesAloneWhatFailsAgain(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.start()
		for i := range 3 {
			s.publish(fmt.Sprint(i), "hopeless")
		}
		s.awaitPoison(3)
		var progress []int
		began := time.Now()
		result := must(s.Replay(t.Context(), admin.Selection{All: true}, admin.Bulk{Rate: 10, Progress: func(r admin.Result) {
			progress = append(progress, r.Done)
			s.awaitPoison(3)
		}}))(t)
		assert.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond)
		assert.Equal(t, []int{1, 2, 3}, progress)
		assert.Equal(t, 3, result.Done)
		assert.Len(t, must(s.Poison(t.Context(), admin.Selection{Filter: poison.Filter{AnyState: true}}))(t), 6)
	})
}

func TestAStoppedReplayRecordsWhatItDid(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		for i := range 4 {
			s.bury(fmt.Sprint(i), "bug")
		}
		ctx, cancel := context.WithCancel(t.Context())
		result, err := s.Replay(ctx, admin.Selection{All: true}, admin.Bulk{Rate: 20, Progress: func(admin.Result) { cancel() }})
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 2, result.Done)
		assert.Equal(t, []string{"ops replay 2"}, s.audit())
		assert.EqualValues(t, 2, s.status().Handlers[0].Poison)
	})
}

func TestACorrectedPayloadTakesItsOldPlace(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.start(router.Ordered())
		s.publish("1", "hopeless", outbox.Key("a"))
		s.publish("2", "second", outbox.Key("a"))
		s.awaitPoison(1)
		id := must(s.Poison(ctx, admin.Selection{}))(t)[0].ID
		require.ErrorIs(t, s.ReplayCorrected(ctx, id, make([]byte, 4<<20+1)), admin.ErrRefused)
		require.NoError(t, s.ReplayCorrected(ctx, id, []byte("first")))
		require.ErrorIs(t, s.ReplayCorrected(ctx, id, []byte("twice")), admin.ErrRefused)
		s.awaitBooked(2)
		assert.Equal(t, []string{"first", "second"}, s.booked())
		entry := must(s.Detail(ctx, id))(t)
		assert.Equal(t, []admin.Text{"hopeless", "first"}, []admin.Text{entry.Message.Payload, *entry.Corrected})
		assert.Equal(t, []string{"ops replay_corrected 1"}, s.audit())
	})
}
