package router_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

var errBug = errors.New("a bug")

// Modelled on https://github.com/JasperFx/wolverine/issues/1211
// Promise: One effect per handler.
func TestEachHandlerTakesEffectOnce(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"), router.Ordered())
		s.Topic.Handle(r, "coupon", recorder("coupon"), router.Ordered())
		s.Start(r)

		tx, err := s.DB.Begin()
		require.NoError(s, err)
		require.NoError(s, s.Topic.Publish(s.Context(), r, tx, event{N: 0}, outbox.Key("k")))
		require.NoError(s, tx.Rollback())
		s.Publish(r, 1, outbox.ID("PAY:1"), outbox.Key("k"))
		s.Publish(r, 1, outbox.ID("PAY:1"), outbox.Key("k"))
		s.Publish(r, 2, outbox.ID("pay:1"), outbox.Key("k")) // last in its key, so the others are done

		s.Expect("stock", 1, 2)
		s.Expect("coupon", 1, 2)
		s.Stored().Queued().Await(0)
	})
}

// Promise: One effect per handler.
func TestAFailedAttemptTakesItsWritesAndMessagesBack(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry.Attempts, s.Config.Retry.Later = 2, []time.Duration{time.Millisecond, time.Millisecond}
		r, next := s.Router(), router.NewTopic[event](testenv.Name(s, "next"))
		s.Topic.Handle(r, "first", func(ctx context.Context, tx *sql.Tx, _ event) error {
			n := router.Message(ctx).Attempt
			err := errors.Join(record(ctx, tx, "first", n), next.Publish(ctx, r, tx, event{N: n}))
			if n < 4 {
				return errBug
			}
			return err
		})
		caused := make(chan router.Info, 4)
		next.Handle(r, "second", func(ctx context.Context, tx *sql.Tx, e event) error {
			caused <- router.Message(ctx)
			return record(ctx, tx, "second", e.N)
		})
		s.Start(r)
		s.Publish(r, 0, outbox.ID("origin"))

		s.Expect("first", 4)
		s.Expect("second", 4)
		info := testenv.Receive(s, caused)
		assert.Equal(s, "origin", info.Metadata["causation_id"])
		assert.Equal(s, "origin", info.Metadata["correlation_id"])
	})
}

// Promise: Nothing vanishes.
func TestPoisonKeepsEveryAttemptAndReplaysToOneHandler(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry.Later = []time.Duration{time.Millisecond}
		r := s.Router()
		var fixed atomic.Bool
		var others atomic.Int32
		s.Topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 1 && !fixed.Load() {
				panic("boom")
			}
			return record(ctx, tx, "stock", e.N)
		})
		s.Topic.HandleExternal(r, "sms", func(context.Context, event) error { others.Add(1); return nil })
		s.Start(r)
		s.PublishAll(r, 3, nil)

		dead := s.AwaitPoison(r, poison.Open, 1)[0]
		s.Expect("stock", 0, 2)
		assert.Equal(s, "stock", dead.Handler)
		assert.Equal(s, "panic: boom", dead.Error)
		assert.JSONEq(s, `{"n":1}`, string(dead.Message.Payload))
		require.Len(s, dead.Attempts, 4)
		assert.Contains(s, dead.Attempts[3].Stack, "handle_test.go")

		fixed.Store(true)
		require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
		s.Expect("stock", 0, 1, 2)
		testenv.Eventually(s, "the other handler", func() bool { return others.Load() == 3 })
	})
}

// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/467
func TestATimeoutCostsOneAttempt(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Handlers = map[string]router.HandlerConfig{"once": {Timeout: 50 * time.Millisecond}, "always": {Timeout: 50 * time.Millisecond}}
		r := s.Router()
		succeeded := make(chan int, 1)
		s.Topic.HandleExternal(r, "once", func(ctx context.Context, _ event) error {
			if n := router.Message(ctx).Attempt; n > 1 {
				succeeded <- n
				return nil
			}
			<-ctx.Done()
			return ctx.Err()
		})
		var runs atomic.Int32
		s.Topic.Handle(r, "always", func(ctx context.Context, _ *sql.Tx, _ event) error {
			runs.Add(1)
			<-ctx.Done()
			return ctx.Err()
		})
		s.Start(r)
		s.Publish(r, 1)

		assert.Equal(s, 2, testenv.Receive(s, succeeded))
		dead := s.AwaitPoison(r, poison.Open, 1)[0]
		assert.Equal(s, "always", dead.Handler)
		assert.Len(s, dead.Attempts, 3)
		assert.EqualValues(s, 3, runs.Load())
	})
}

func TestAHandlerThatEndsItsTransactionIsTold(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "stock", func(_ context.Context, tx *sql.Tx, e event) error {
			return []func() error{tx.Commit, tx.Rollback}[e.N]()
		})
		s.Start(r)
		s.PublishAll(r, 2, nil)
		for _, dead := range s.AwaitPoison(r, poison.Open, 2) {
			assert.Contains(s, dead.Error, "committed or rolled back its transaction")
		}
	})
}

func TestConcurrencyIsReachedAndNotPassed(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Handlers = map[string]router.HandlerConfig{"sms": {Concurrency: 3}}
		r := s.Router()
		var running atomic.Int32
		full, done := make(chan struct{}), make(chan int32, 20)
		fill := sync.OnceFunc(func() { close(full) })
		s.Topic.HandleExternal(r, "sms", func(context.Context, event) error {
			n := running.Add(1)
			if n == 3 {
				fill()
			}
			<-full
			running.Add(-1)
			done <- n
			return nil
		})
		s.Start(r)
		s.PublishAll(r, 20, nil)
		for range 20 {
			assert.LessOrEqual(s, testenv.Receive(s, done), int32(3))
		}
	})
}

func TestAMessageBetweenAttemptsHoldsUpNoOther(t *testing.T) {
	s := onSQLite(t)
	s.Config.Retry.Initial, s.Config.Handlers = time.Hour, map[string]router.HandlerConfig{"stock": {Concurrency: 1}}
	r := s.Router()
	s.Topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, e event) error {
		if e.N == 0 {
			return errBug
		}
		return record(ctx, tx, "stock", e.N)
	})
	s.Start(r)
	s.PublishAll(r, 3, nil)
	s.Expect("stock", 1, 2)
}

// Promise: Any number of instances.
func TestAPoolOfOneIsEnough(t *testing.T) {
	everywhere(t, func(s *shop) {
		limitPool(s, 1)
		r := s.Router()
		s.Topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, e event) error {
			if router.Message(ctx).Attempt == 1 {
				return errBug
			}
			return record(ctx, tx, "stock", e.N)
		})
		s.Start(r)
		s.PublishAll(r, 20, nil)
		s.Expect("stock", upTo(20)...)
	})
}

func TestARawHandlersOutputCommitsWithIt(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, next := s.Router(), router.NewTopic[event](testenv.Name(s, "next"))
		r.HandleRaw("relay", s.Topic.Name(), func(msg *message.Message) ([]*message.Message, error) {
			msg.Ack() // must settle nothing
			n := router.Message(msg.Context()).Attempt
			tx, _ := store.TxFrom(msg.Context())
			out, err := next.Message(event{N: n})
			if n == 1 {
				err = errBug
			}
			return []*message.Message{out}, errors.Join(err, record(msg.Context(), tx, "relay", n))
		}, router.PublishTo(next.Name()))
		next.Handle(r, "end", recorder("end"))
		s.Start(r)
		s.Publish(r, 0)
		s.Expect("relay", 2)
		s.Expect("end", 2)
	})
}

func TestUsersMiddlewaresRunInsideTheChain(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	seen := make(chan string, 10)
	note := func(name string) message.HandlerMiddleware {
		return func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				if _, inTx := store.TxFrom(msg.Context()); inTx {
					seen <- name + " in the transaction"
				} else {
					seen <- name
				}
				return next(msg)
			}
		}
	}
	s.Topic.Handle(r, "stock", recorder("stock"), router.Use(note("own")), router.ReplaceChain(func(c router.Chain) []message.HandlerMiddleware {
		return slices.Insert(c.All(), 0, note("outermost"))
	}))
	r.Use(note("shared"))
	s.Start(r)
	s.Publish(r, 1)
	for _, want := range []string{"outermost", "shared in the transaction", "own in the transaction"} {
		assert.Equal(s, want, testenv.Receive(s, seen))
	}
}

func TestAHandlerWithoutTheInboxStillGetsATransaction(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"), router.ReplaceChain(func(c router.Chain) []message.HandlerMiddleware {
		return []message.HandlerMiddleware{c.Poison, c.Retry}
	}))
	s.Start(r)
	s.Publish(r, 1, outbox.ID("twice"))
	s.Publish(r, 1, outbox.ID("twice"))
	s.Expect("stock", 1, 1)
}

func TestAClassifierCanMakeAnErrorPermanent(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.HandleExternal(r, "sms", func(context.Context, event) error { return errBug }, router.Classify(middleware.Permanent))
	s.Start(r)
	s.Publish(r, 1)
	assert.Len(s, s.AwaitPoison(r, poison.Open, 1)[0].Attempts, 1)
}

func TestAHandlerReadsItsMessageFromTheContext(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		infos := make(chan router.Info, 2)
		s.Topic.HandleExternal(r, "sms", func(ctx context.Context, _ event) error {
			info := router.Message(ctx)
			if infos <- info; info.Attempt == 1 {
				return errBug
			}
			return nil
		})
		s.Start(r)
		s.Publish(r, 1, outbox.ID("id \xff"), outbox.Key("clé"), outbox.Tag("PAID"), outbox.Metadata("tenant", "7"))

		first, second := testenv.Receive(s, infos), testenv.Receive(s, infos)
		assert.Equal(s, []string{"id \xff", "clé", "PAID", "7"}, []string{first.ID, first.Key, first.Tag, first.Metadata["tenant"]})
		assert.False(s, first.PublishedAt.IsZero())
		assert.Len(s, first.IdempotencyKey, 64)
		first.Attempt = 2
		assert.Equal(s, first, second)
	})
}
