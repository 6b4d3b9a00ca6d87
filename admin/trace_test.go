package admin_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func TestTraceFollowsAMessageToEachHandler(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		const id = "ORDER:'1'\x00é"
		_, err := s.Trace(ctx, id)
		require.ErrorIs(t, err, admin.ErrNotFound)
		s.publish(id, "order \xff", outbox.Key("alice"))
		s.awaitState(id, admin.Sending)

		s.buggy.Store(true)
		r, timer := s.Router(), router.NewTopic[[]byte]("timer")
		var tries atomic.Int32
		s.topic.HandleExternal(r, "books", s.book)
		s.topic.HandleExternal(r, "gifts", s.book, router.Tags("GIFT"))
		s.topic.Handle(r, "ship", func(ctx context.Context, tx *sql.Tx, _ []byte) error {
			if tries.Add(1) == 1 {
				return errors.New("no van")
			}
			return timer.Publish(ctx, r, tx, nil, outbox.ID("timer-1"), outbox.Key("alice"), outbox.After(time.Hour))
		})
		s.Start(r)
		s.awaitState(id, admin.Dead)
		s.buggy.Store(false)
		must(s.Replay(ctx, admin.Selection{All: true}, admin.Bulk{}))(t)

		log := s.awaitState(id, admin.Consumed)
		assert.Equal(t, []string{s.Config.Service, "alice"}, []string{log.Service, log.Key})
		assert.WithinRange(t, log.SentAt, log.CommittedAt, time.Now().Add(time.Minute))
		require.Len(t, log.Handlers, 3)
		books, gifts, ship := log.Handlers[0], log.Handlers[1], log.Handlers[2]
		assert.Equal(t, poison.Replayed, books.Poison[0].State)
		assert.Contains(t, books.Attempts[0].Error, "cannot book")
		assert.Equal(t, admin.Skipped, gifts.State)
		require.Len(t, ship.Attempts, 1)
		assert.Equal(t, "no van", ship.Attempts[0].Error)
		assert.Equal(t, []string{"ops", "replay"}, []string{log.Actions[0].Actor, log.Actions[0].Action})
		require.Len(t, log.Caused, 1)
		assert.Equal(t, admin.Scheduled, log.Caused[0].State)
		assert.Equal(t, id, s.awaitState(log.Caused[0].ID, admin.Scheduled).CausedBy)

		var decoded admin.Log
		require.NoError(t, json.Unmarshal(must(json.Marshal(log))(t), &decoded))
		assert.EqualValues(t, "order \xff", decoded.Message.Payload)

		found := must(s.Search(ctx, "alice", "", 0))(t).Items
		require.Len(t, found, 2)
		assert.Equal(t, []string{"timer-1", id}, []string{found[0].ID, found[1].ID})
		assert.Equal(t, admin.Consumed, must(s.Search(ctx, id, "", 0))(t).Items[0].State)
		assert.Empty(t, must(s.Search(ctx, "ALICE", "", 0))(t).Items)
	})
}

func TestTraceTellsFailuresApart(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.buggy.Store(true)
		r := s.Router()
		s.topic.HandleExternal(r, "books", s.book)
		refund := router.NewTopic[[]byte]("refund")
		refund.HandleExternal(r, "refunds", s.book, refund.Compensate(func(context.Context, *sql.Tx, []byte, poison.Entry) error { return nil }))
		s.Start(r)
		s.publish("retry", "flaky")
		s.publish("dead", "hopeless")
		require.NoError(t, s.r.Outbox().Publish("nobody", outbox.NewMessage(nil, outbox.ID("unroutable"))))
		require.NoError(t, s.r.Outbox().Publish("refund", outbox.NewMessage([]byte("hopeless"), outbox.ID("undone"))))

		retry := s.awaitLaterAttempt("retry")
		assert.Len(t, retry.Attempts, 2)
		assert.Greater(t, time.Until(retry.NextAt), 30*time.Minute)
		assert.Contains(t, s.awaitState("unroutable", admin.SendFailed).Note, "unroutable")
		s.awaitState("undone", admin.Compensated)
		entry := s.awaitState("dead", admin.Dead).Handlers[0].Poison[0]
		must(s.Discard(t.Context(), admin.Selection{IDs: []int64{entry.ID}}, admin.Bulk{}))(t)
		s.awaitState("dead", admin.Discarded)
	})
}

func TestTraceShowsPoisonAfterItsLastAttempt(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ahead := time.Now().Add(time.Minute)
		require.NoError(t, s.r.Poison().Add(t.Context(), poison.Failure{
			Handler: "books", Topic: "paid", Message: outbox.NewMessage(nil, outbox.ID("1")),
			Reason: poison.Failed, Attempts: []poison.Attempt{{Number: 1, At: ahead}},
		}))
		require.WithinDuration(t, ahead, s.awaitState("1", admin.Dead).Handlers[0].Poison[0].At, time.Millisecond)
	})
}
