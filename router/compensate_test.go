package router_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func TestCompensationRunsOnceAndFreesTheKey(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		s.topic.Handle(r, "ship", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 1 {
				return errBug
			}
			return record(ctx, tx, "ship", e.N)
		}, router.Ordered(), s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, cause poison.Entry) error {
			assert.Equal(s, errBug.Error(), cause.Error)
			return record(ctx, tx, "refund", e.N)
		}))
		s.run(r)
		s.publish(r, 1, outbox.Key("k"), outbox.ID("twice"))
		s.publish(r, 1, outbox.Key("k"), outbox.ID("twice"))
		s.publish(r, 2, outbox.Key("k"))

		s.expect("ship", 2)
		s.expect("refund", 1)
		s.awaitPoison(r, poison.Compensated, 1)
		s.awaitPoison(r, poison.Open, 0)
	})
}

func TestAFailedCompensationLeavesPoisonWithBothErrors(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		s.topic.HandleExternal(r, "ship", func(context.Context, event) error { return errBug },
			s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return errors.Join(record(ctx, tx, "refund", e.N), errors.New("the card has expired"))
			}))
		s.run(r)
		s.publish(r, 1)

		testenv.Eventually(s, "the second error", func() bool {
			return strings.Contains(s.awaitPoison(r, poison.Open, 1)[0].Error, "the card has expired")
		})
		assert.Contains(s, s.awaitPoison(r, poison.Open, 1)[0].Error, errBug.Error())
		s.awaitEmptyQueues()
		assert.Empty(s, s.effects("refund"))
	})
}

func TestACompensationInAnOutageHoldsUpNoOther(t *testing.T) {
	s := onSQLite(t)
	s.cfg.Handlers = map[string]router.HandlerConfig{"ship": {Concurrency: 1}}
	var healed atomic.Bool
	r := s.router()
	s.topic.HandleExternal(r, "ship", func(context.Context, event) error { return middleware.Permanent(errBug) },
		s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			if e.N == 0 && !healed.Load() {
				return middleware.Outage(errDown)
			}
			return record(ctx, tx, "refund", e.N)
		}))
	s.run(r)
	s.publishAll(r, 2, nil)
	s.expect("refund", 1)
	healed.Store(true)
	s.expect("refund", 0, 1)
}
