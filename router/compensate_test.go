package router_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func TestCompensationRunsOnceAndFreesTheKey(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "ship", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 1 {
				return errBug
			}
			return record(ctx, tx, "ship", e.N)
		}, router.Ordered(), s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, cause poison.Entry) error {
			assert.Equal(s, errBug.Error(), cause.Error)
			return record(ctx, tx, "refund", e.N)
		}))
		s.Start(r)
		s.Publish(r, 1, outbox.Key("k"), outbox.ID("twice"))
		s.Publish(r, 1, outbox.Key("k"), outbox.ID("twice"))
		s.Publish(r, 2, outbox.Key("k"))

		s.Expect("ship", 2)
		s.Expect("refund", 1)
		s.AwaitPoison(r, poison.Compensated, 1)
		s.AwaitPoison(r, poison.Open, 0)
	})
}

func TestAFailedCompensationLeavesPoisonWithBothErrors(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.HandleExternal(r, "ship", func(context.Context, event) error { return errBug },
			s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return errors.Join(record(ctx, tx, "refund", e.N), errors.New("the card has expired"))
			}))
		s.Start(r)
		s.Publish(r, 1)

		testenv.Eventually(s, "the second error", func() bool {
			return strings.Contains(s.AwaitPoison(r, poison.Open, 1)[0].Error, "the card has expired")
		})
		assert.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, errBug.Error())
		s.Stored().Queued().Await(0)
		assert.Empty(s, s.Effects("refund"))
	})
}

func TestACompensationInAnOutageHoldsUpNoOther(t *testing.T) {
	s := onSQLite(t)
	s.Config.Handlers = map[string]router.HandlerConfig{"ship": {Concurrency: 1}}
	var healed atomic.Bool
	r := s.Router()
	s.Topic.HandleExternal(r, "ship", func(context.Context, event) error { return middleware.Permanent(errBug) },
		s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			if e.N == 0 && !healed.Load() {
				return middleware.Outage(errDown)
			}
			return record(ctx, tx, "refund", e.N)
		}))
	s.Start(r)
	s.PublishAll(r, 2, nil)
	s.Expect("refund", 1)
	healed.Store(true)
	s.Expect("refund", 0, 1)
}

func TestATransactionalHandlersCompensationNeedsNoClaim(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "ship", func(context.Context, *sql.Tx, event) error { return middleware.Permanent(errBug) },
			s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return record(ctx, tx, "refund", e.N)
			}))
		claims := instance.Of(r.Store()).NewClaims(time.Hour)
		id := tables.InboxKey{Service: s.Config.Service, Handler: "ship", Topic: s.Topic.Name(), ID: "a"}.ClaimID()
		got, err := claims.Take(s.Context(), id)
		require.NoError(s, err)
		require.True(s, got[0])
		defer claims.Release(s.Context(), id)

		s.Start(r)
		s.Publish(r, 1, outbox.ID("a"))
		s.Expect("refund", 1)
	})
}
