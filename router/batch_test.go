package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func numbered(n int) []outbox.Option {
	return []outbox.Option{outbox.ID(fmt.Sprint(n)), outbox.Key(fmt.Sprint(n % 3))}
}

func batchesOf(s *shop, size int) {
	s.Config.Handlers = map[string]router.HandlerConfig{"bulk": {Concurrency: 2, Batch: router.BatchConfig{Size: size, Wait: 200 * time.Millisecond}}}
}

func recordAll(ctx context.Context, tx *sql.Tx, events []testshop.Event) (err error) {
	for _, e := range events {
		err = errors.Join(err, record(ctx, tx, "bulk", e.N))
	}
	return err
}

func without(all []int, some ...int) []int {
	return slices.DeleteFunc(all, func(n int) bool { return slices.Contains(some, n) })
}

// Promise: Batches.
func TestBatchTakesEffectOnceAndOnlyTheGuiltyUseAttempts(t *testing.T) {
	everywhere(t, func(s *shop) {
		const messages, size, fails, panics = 60, 16, 21, 40
		batchesOf(s, size)
		r := s.Router()
		var largest atomic.Int64
		s.Topic.HandleBatch(r, "bulk", func(ctx context.Context, tx *sql.Tx, events []testshop.Event) error {
			largest.Store(max(largest.Load(), int64(len(events))))
			assert.LessOrEqual(s, len(events), size)
			assert.Zero(s, router.Message(ctx))
			assert.Empty(s, middleware.IdempotencyKey(ctx))
			keys := map[string]bool{"": true}
			for i, info := range router.Messages(ctx) {
				assert.Equal(s, fmt.Sprint(events[i].N), info.ID)
				keys[info.IdempotencyKey] = true
			}
			assert.Len(s, keys, len(events)+1, "no duplicate is in a batch")
			err := recordAll(ctx, tx, events)
			if slices.Contains(events, testshop.Event{N: panics}) {
				panic("a bug")
			}
			if slices.Contains(events, testshop.Event{N: fails}) {
				return errors.New("a bad value")
			}
			return err
		})
		s.Start(r)
		s.PublishAll(r, 10, numbered)
		s.PublishAll(r, messages, numbered)
		undecodable := message.NewMessage("garbage", []byte("{"))
		s.InOwnTx(func(tx outbox.Tx) error { return r.Outbox().Add(s.Context(), tx, s.Topic.Name(), undecodable) })

		var dead []string
		for _, entry := range s.AwaitPoison(r, poison.Open, 3) {
			dead = append(dead, entry.MessageID)
		}
		assert.ElementsMatch(s, []string{fmt.Sprint(fails), fmt.Sprint(panics), "garbage"}, dead)
		s.Stored().Queued().Await(0)
		s.Expect("bulk", without(upTo(messages), fails, panics)...)
		assert.Zero(s, s.Stored().Recorded().AfterFailures().Count(), "no neighbour lost an attempt")
		assert.Greater(s, largest.Load(), int64(1))
	})
}

// Promise: Batches.
func TestOrderedBatchKeepsOrderAndHoldsOnlyTheFailedKey(t *testing.T) {
	for _, external := range []bool{false, true} {
		t.Run(fmt.Sprint("external ", external), func(t *testing.T) {
			everywhere(t, func(s *shop) {
				const messages, bad = 90, 31
				batchesOf(s, 20)
				r := s.Router()
				var mu sync.Mutex
				var done [3][]int
				var fixed atomic.Bool
				call := func(_ context.Context, events []testshop.Event) error {
					if slices.Contains(events, testshop.Event{N: bad}) && !fixed.Load() {
						return middleware.Permanent(errors.New("a bad value"))
					}
					mu.Lock()
					defer mu.Unlock()
					for _, e := range events {
						done[e.N%3] = append(done[e.N%3], e.N)
					}
					return nil
				}
				if external {
					s.Topic.HandleExternalBatch(r, "bulk", call, router.Ordered())
				} else {
					s.Topic.HandleBatch(r, "bulk", func(ctx context.Context, _ *sql.Tx, events []testshop.Event) error { return call(ctx, events) }, router.Ordered())
				}
				s.Start(r)
				s.PublishAll(r, messages, numbered)
				entry := s.AwaitPoison(r, poison.Open, 1)[0]
				require.Equal(s, fmt.Sprint(bad), entry.MessageID)
				s.Stored().Recorded().Await(2*messages/3 + bad/3)

				fixed.Store(true)
				require.NoError(s, r.Poison().Replay(s.Context(), entry.ID))
				awaitHandled(s, messages)
				mu.Lock()
				defer mu.Unlock()
				for _, got := range done {
					assert.Len(s, got, messages/3)
					assert.True(s, slices.IsSorted(got), got)
				}
			})
		})
	}
}

func TestBatchIsNotLostWhenAMiddlewareSkipsItsLastMessage(t *testing.T) {
	s := onSQLite(t)
	batchesOf(s, 2)
	r := s.Router()
	var seen atomic.Int32
	var skipped sync.Map
	s.Topic.HandleBatch(r, "bulk", recordAll, router.Use(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if _, again := skipped.Load(msg.UUID); again || seen.Add(1) == 2 {
				skipped.Store(msg.UUID, true)
				return nil, nil
			}
			return next(msg)
		}
	}))
	s.Start(r)
	s.PublishAll(r, 2, numbered)
	awaitHandled(s, 2)
	assert.Len(t, s.Effects("bulk"), 1)
}

// Promise: Batches.
func TestBatchThatCommitsByItselfIsPoisonAsAWhole(t *testing.T) {
	s := onSQLite(t)
	batchesOf(s, 4)
	r := s.Router()
	s.Topic.HandleBatch(r, "bulk", func(ctx context.Context, tx *sql.Tx, events []testshop.Event) error {
		return errors.Join(recordAll(ctx, tx, events[:1]), tx.Commit()) //millracevet:ignore the test is about this mistake
	})
	s.Start(r)
	s.PublishAll(r, 4, numbered)
	for _, entry := range s.AwaitPoison(r, poison.Open, 4) {
		assert.Contains(t, entry.Error, "committed or rolled back its transaction")
	}
}

func TestBatchIsNotLostWhenAMiddlewareDropsItsError(t *testing.T) {
	s := onSQLite(t)
	batchesOf(s, 4)
	r := s.Router()
	s.Topic.HandleBatch(r, "bulk", func(ctx context.Context, tx *sql.Tx, events []testshop.Event) error {
		if slices.Contains(events, testshop.Event{N: 1}) {
			return errors.New("a bad value")
		}
		return recordAll(ctx, tx, events)
	}, router.Use(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			out, _ := next(msg)
			return out, nil
		}
	}))
	s.Start(r)
	s.PublishAll(r, 4, numbered)
	awaitHandled(s, 4)
	s.Expect("bulk", without(upTo(4), 1)...)
}

func TestABatchThatMustWaitIsNotCalledAgainAtOnce(t *testing.T) {
	busy := errors.New("too many requests")
	for name, failure := range map[string]error{"marked": middleware.NotNow(busy, time.Hour), "classified": busy} {
		t.Run(name, func(t *testing.T) {
			h, topic := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"bulk": {Concurrency: 1}}}), router.NewTopic[int]("numbers")
			var calls [][]int
			topic.HandleExternalBatch(h.Router, "bulk", func(_ context.Context, values []int) error {
				if calls = append(calls, values); slices.Contains(values, 0) {
					return failure
				}
				return nil
			}, router.Classify(func(err error) error { return middleware.NotNow(err, time.Hour) }))
			tx, err := h.DB.Begin()
			require.NoError(t, err)
			for n := range 8 {
				require.NoError(t, topic.Publish(t.Context(), h.Router, tx, n))
			}
			require.NoError(t, tx.Commit())
			h.RunUntilIdle()
			require.Len(t, slices.Concat(calls...), 8, "each value was tried once")

			waiting := slices.Clone(calls[slices.IndexFunc(calls, func(values []int) bool { return slices.Contains(values, 0) })])
			calls = nil
			h.Advance(90 * time.Minute)
			require.Len(t, calls, len(waiting), "each is tried alone, so that one holds up no other again")
			require.ElementsMatch(t, waiting, slices.Concat(calls...))
		})
	}
}

// Promise: Batches.
func TestHungExternalBatchDoesNotStopOthers(t *testing.T) {
	s := onSQLite(t)
	s.Config.Lease = time.Second
	s.Config.Handlers = map[string]router.HandlerConfig{"bulk": {Concurrency: 1, Timeout: 50 * time.Millisecond, Batch: router.BatchConfig{Size: 2, Wait: time.Second}}}
	r := s.Router()
	var calls atomic.Int32
	entered, release := make(chan struct{}), make(chan struct{})
	s.Topic.HandleExternalBatch(r, "bulk", func(context.Context, []testshop.Event) error {
		if calls.Add(1) == 1 {
			close(entered)
			<-release
			return errors.New("too late") // its halves must start with no new message to wake them
		}
		return nil
	})
	s.Start(r)
	s.PublishAll(r, 2, nil)
	testenv.Receive(t, entered)
	s.PublishAll(r, 4, nil)
	s.Stored().Recorded().Await(4)
	close(release)
	awaitHandled(s, 6)
}

func TestBatchMistakesAreRefused(t *testing.T) {
	for want, declare := range map[string]func(*shop, *router.Router){
		"which is for HandleBatch": func(s *shop, r *router.Router) { s.Topic.Handle(r, "bulk", recorder("bulk")) },
		"remove GroupCommit":       func(s *shop, r *router.Router) { s.Topic.HandleBatch(r, "bulk", recordAll, router.GroupCommit(5)) },
	} {
		t.Run(want, func(t *testing.T) {
			s := onSQLite(t)
			batchesOf(s, 4)
			r := s.Router()
			declare(s, r)
			assert.ErrorContains(t, r.Run(t.Context()), want)
		})
	}
}

func TestABatchThatCouldNeverFillIsRefused(t *testing.T) {
	s := onSQLite(t)
	s.Config.Handlers = map[string]router.HandlerConfig{"bulk": {MaxRunning: 2, Batch: router.BatchConfig{Size: 3}}}
	r := s.Router()
	s.Topic.HandleBatch(r, "bulk", recordAll)
	assert.ErrorContains(t, r.Run(t.Context()), "max_running counts messages")
}
