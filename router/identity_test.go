package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// Promise: One effect per handler.
func TestAnIDWithAnotherPayloadWaitsForAnOperator(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		undo := s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		})
		s.Topic.Handle(r, "ledger", recorder("ledger"), router.Ordered(), undo)
		s.Topic.Handle(r, "group", recorder("group"), router.Ordered(), router.GroupCommit(8))
		s.Topic.HandleExternal(r, "mail", external(s, "mail"), router.Ordered())
		s.Start(r)
		handlers := []string{"ledger", "group", "mail"}
		for _, n := range []int{1000, 1000, 5000, 5000} {
			s.Publish(r, n, outbox.ID("n1"), outbox.Key("k"))
		}
		s.Publish(r, 7000, outbox.ID("n2"), outbox.Key("k"))
		for _, handler := range handlers {
			s.Expect(handler, 1000, 7000)
		}
		for _, dead := range s.AwaitPoison(r, poison.Open, len(handlers)) {
			assert.Equal(s, poison.Conflict, dead.Reason)
			assert.Equal(s, "n1", dead.MessageID)
			assert.False(s, dead.HoldsKey)
			assert.Contains(s, dead.Error, "CopiesMayDiffer")
			assert.JSONEq(s, `{"n":5000}`, string(dead.Message.Payload))
		}

		wide, err := r.Admin().Replay(s.Context(), admin.Selection{All: true}, admin.Bulk{})
		require.NoError(s, err)
		assert.Equal(s, len(handlers), wide.Skipped, "a replay of everything must not book it")
		for range 2 { // the second time it is a copy of the one that was replayed
			s.AwaitPoison(r, poison.Open, len(handlers))
			_, err = r.Admin().Replay(s.Context(), admin.Selection{Filter: poison.Filter{Reason: poison.Conflict}}, admin.Bulk{})
			require.NoError(s, err)
			s.Stored().Queued().Await(0)
			for _, handler := range handlers {
				s.Expect(handler, 1000, 5000, 7000)
			}
			s.Publish(r, 5000, outbox.ID("n1"), outbox.Key("k"))
		}
		assert.Empty(s, s.Effects("undo"))
	})
}

// external is a handler with no transaction that only has its effect.
func external(s *shop, handler string) func(context.Context, event) error {
	return func(ctx context.Context, e event) error {
		tx, err := s.DB.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := record(ctx, tx, handler, e.N); err != nil {
			return err
		}
		return tx.Commit()
	}
}

func TestATopicCanSayThatCopiesMayDiffer(t *testing.T) {
	s := onSQLite(t)
	r, lenient := s.Router(), s.Topic.CopiesMayDiffer()
	lenient.Handle(r, "lenient", recorder("lenient"), router.Ordered())
	s.Topic.Handle(r, "strict", recorder("strict"), router.Ordered())
	s.Start(r)
	s.Publish(r, 1, outbox.ID("a"), outbox.Key("k"))
	s.InTx(func(tx *sql.Tx) error {
		return lenient.Publish(s.Context(), r, tx, event{N: 2}, outbox.ID("a"), outbox.Key("k"))
	})
	s.Publish(r, 3, outbox.ID("a"), outbox.Key("k"))
	s.Stored().Queued().Await(0)
	s.Expect("lenient", 1)
	s.Expect("strict", 1)
	dead := s.AwaitPoison(r, poison.Open, 1)[0]
	assert.Equal(t, "strict", dead.Handler)
	assert.JSONEq(t, `{"n":3}`, string(dead.Message.Payload))
}

func TestTwoEventsWithOneIDAreTwoMessages(t *testing.T) {
	s := onSQLite(t)
	r, orders := s.Router(), router.NewStream("orders")
	placed, cancelled := router.NewEvent[event](orders, "placed"), router.NewEvent[event](orders, "cancelled")
	shipped := router.NewEvent[event](orders, "shipped")
	orders.Handle(r, "ledger", []router.Case{placed.Do(recorder("placed")), shipped.Ignore(), cancelled.Do(recorder("cancelled"))}, router.Ordered())
	s.Start(r)
	for _, topic := range []router.Topic[event]{placed, shipped, cancelled} {
		s.InTx(func(tx *sql.Tx) error {
			return topic.Publish(s.Context(), r, tx, event{N: 1}, outbox.ID("order-1"), outbox.Key("k"))
		})
	}
	assert.Equal(t, poison.Conflict, s.AwaitPoison(r, poison.Open, 2)[1].Reason)
	s.Expect("placed", 1)
}

func TestAnOperatorsDecisionCoversOnlyCopies(t *testing.T) {
	for name, decide := range map[string]func(s *shop, r *router.Router, entry int64) error{
		"discard": func(s *shop, r *router.Router, entry int64) error { return r.Poison().Discard(s.Context(), entry) },
		"correct": func(s *shop, r *router.Router, entry int64) error {
			return r.Poison().ReplayCorrected(s.Context(), entry, []byte(`{"n":1}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := onSQLite(t)
			r := s.Router()
			s.Topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
				if e.N < 0 {
					return middleware.Permanent(errBug)
				}
				return record(ctx, tx, "ledger", e.N)
			}, router.Ordered())
			s.Start(r)
			s.Publish(r, -1, outbox.ID("a"), outbox.Key("k"))
			require.NoError(t, decide(s, r, s.AwaitPoison(r, poison.Open, 1)[0].ID))
			s.Publish(r, -1, outbox.ID("a"), outbox.Key("k"))
			s.Publish(r, 2, outbox.ID("a"), outbox.Key("k"))
			s.Stored().Queued().Await(0)
			dead := s.AwaitPoison(r, poison.Open, 1)[0]
			assert.Equal(t, poison.Conflict, dead.Reason)
			assert.JSONEq(t, `{"n":2}`, string(dead.Message.Payload))
		})
	}
}

func TestAConflictOfPreferredIDsCanBeReplayed(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "ledger", recorder("ledger"), router.Ordered(), router.PreferID(func(*message.Message) (string, error) { return "same", nil }))
	s.Start(r)
	s.PublishAll(r, 2, func(int) []outbox.Option { return []outbox.Option{outbox.Key("k")} })
	require.NoError(t, r.Poison().Replay(s.Context(), s.AwaitPoison(r, poison.Open, 1)[0].ID))
	s.Expect("ledger", 0, 1)
}

// Promise: One effect per handler.
func TestAnEmptyIDIsAnError(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, empty := s.Router(), outbox.ID("")
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		s.Start(r)
		refused := func(err error) {
			s.Helper()
			require.ErrorIs(s, err, outbox.ErrInvalid)
			assert.ErrorContains(s, err, "outbox.ID is empty")
		}
		_, err := s.Topic.Send(s.Context(), r, event{N: 1}, empty)
		refused(err)
		_, err = s.Topic.Prepare(s.Context(), r, event{N: 2}, empty)
		refused(err)
		refused(r.Outbox().Publish(s.Topic.Name(), outbox.NewMessage([]byte(`{"n":3}`), empty)))
		s.InOwnTx(func(tx outbox.Tx) error {
			refused(s.Topic.Publish(s.Context(), r, tx, event{N: 4}, empty))
			return s.Topic.Publish(s.Context(), r, tx, event{N: 5}, empty, outbox.ID("five"))
		})
		s.Stored().Queued().Await(0)
		s.Expect("ledger", 5)
	})
}

// Promise: One effect per handler.
func TestCopiesOfOneIDMakeOneExternalCall(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Handlers = map[string]router.HandlerConfig{"gateway": {Concurrency: 2, Prefetch: 2}}
		var calls atomic.Int32
		answer := make(chan struct{})
		var r *router.Router
		for range 3 {
			r = s.Router()
			s.Topic.HandleExternal(r, "gateway", func(ctx context.Context, e event) error {
				if e.N == 1 && calls.Add(1) == 1 {
					select {
					case <-answer:
					case <-ctx.Done():
						if wasMoved(s, ctx.Err()) {
							calls.Add(-1)
						}
						return ctx.Err()
					}
				}
				return external(s, "gateway")(ctx, e)
			})
			s.Start(r)
		}
		for range 10 {
			s.Publish(r, 1, outbox.ID("charge-1"))
		}
		testenv.Eventually(s, "nine copies that wait", func() bool {
			require.LessOrEqual(s, calls.Load(), int32(1))
			return s.Stored().Queued().WaitingFor("locked").Count() >= 9
		})
		s.Publish(r, 2)
		s.Expect("gateway", 2)
		close(answer)
		s.Expect("gateway", 1, 2)
		s.Stored().Queued().Await(0)
		assert.EqualValues(s, 1, calls.Load())
		s.Stored().Claims().Await(0)
	})
}

// Promise: Order per key, on request.
func TestAnOrderedHandlerTakesKeylessMessagesOnlyIfItSaysSo(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		undo := s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		})
		s.Topic.Handle(r, "strict", recorder("strict"), router.Ordered(), undo)
		s.Topic.Handle(r, "both", recorder("both"), router.Ordered(), router.AllowKeyless())
		s.Topic.Handle(r, "tagged", recorder("tagged"), router.Ordered(), router.Tags("vip"))
		s.Start(r)
		s.Publish(r, 1)
		s.Publish(r, 2, outbox.Key("k"), outbox.Tag("vip"))
		s.Expect("both", 1, 2)
		s.Expect("strict", 2)
		s.Expect("tagged", 2)
		s.AwaitPoison(r, poison.Open, 1)
		s.Stored().Queued().Await(0)
		dead := s.AwaitPoison(r, poison.Open, 1)[0]
		assert.Equal(s, "strict", dead.Handler)
		assert.Equal(s, poison.Keyless, dead.Reason)
		assert.Contains(s, dead.Error, "AllowKeyless")
		assert.Empty(s, s.Effects("undo"))
	})
}

func TestDelayedAndPreparedMessagesJoinTheirKeysOrder(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		var mended atomic.Bool
		s.Topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 0 && !mended.Load() {
				return middleware.Permanent(errBug)
			}
			return record(ctx, tx, "ledger", e.N)
		}, router.Ordered())
		s.Start(r)
		s.Publish(r, 0, outbox.Key("k"))
		holder := s.AwaitPoison(r, poison.Open, 1)[0]
		s.Publish(r, 1, outbox.Key("k"), outbox.After(time.Millisecond))
		p, err := s.Topic.Prepare(s.Context(), r, event{N: 2}, outbox.Key("k"))
		require.NoError(s, err)
		require.NoError(s, s.Topic.Settle(s.Context(), r, p.ID, outbox.Commit))
		testenv.Eventually(s, "both behind their key", func() bool {
			require.Empty(s, s.Effects("ledger"))
			return s.StatusOf(r).Handlers[0].Blocked == 2
		})
		mended.Store(true)
		require.NoError(s, r.Poison().Replay(s.Context(), holder.ID))
		s.Expect("ledger", 0, 1, 2)
	})
}

// concernsOf returns the sentences of status that are of one kind.
func concernsOf(s *shop, r *router.Router, kind string) string {
	var lines []string
	for _, c := range s.StatusOf(r).Concerns {
		if c.Kind == kind {
			lines = append(lines, c.Subject+" "+c.Text)
		}
	}
	return strings.Join(lines, "\n")
}

func TestStatusNamesAMisspeltNameInTheConfig(t *testing.T) {
	everywhere(t, func(s *shop) {
		onlySent := router.NewTopic[event](testenv.Name(s, "audit")).Optional()
		s.Config.Topics = map[string]router.TopicConfig{s.Topic.Name(): {}, onlySent.Name(): {}, "order.piad": {}}
		s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Concurrency: 1}, "legder": {Concurrency: 1}}
		r := s.Router()
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		s.Start(r)
		s.InOwnTx(func(tx outbox.Tx) error { return onlySent.Publish(s.Context(), r, tx, event{N: 1}) })
		s.Stored().Queued().Await(0)
		testenv.Eventually(s, "the sent topic to count as used", func() bool { return len(s.StatusOf(r).UnusedConfig) == 2 })
		assert.Regexp(s, `^The config has handlers.legder, .*\nThe config has topics.order.piad, .*spelling$`, concernsOf(s, s.Router(), "config"))
	})
}

func TestSealedCopiesAreRecognisedAcrossModesAndKeys(t *testing.T) {
	everywhere(t, func(s *shop) {
		rotated := testkeys.New("k1")
		rotated.Rotate("k2")
		for i, step := range []struct {
			mode string
			keys router.Keys
		}{{"accept", testkeys.New("k1")}, {"require", testkeys.New("k1")}, {"require", rotated}} {
			r := withSealing(s, step.mode, step.keys)
			s.Topic.Handle(r, "ledger", recorder("ledger"), router.Ordered())
			stop := s.Start(r)
			for n := range i + 1 {
				s.Publish(r, n, outbox.ID(fmt.Sprint(n)), outbox.Key("k"))
			}
			s.Expect("ledger", upTo(i+1)...)
			s.Stored().Queued().Await(0)
			require.Zero(s, s.Stored().Poison().Count())
			stop()
		}

		r := withSealing(s, "require", rotated)
		s.Topic.Handle(r, "ledger", recorder("ledger"), router.Ordered())
		s.Start(r)
		for range 2 { // each has another ciphertext
			s.Publish(r, 9, outbox.ID("1"), outbox.Key("k"))
		}
		for _, dead := range s.AwaitPoison(r, poison.Open, 2) {
			require.Equal(s, poison.Conflict, dead.Reason)
			require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
		}
		s.Stored().Queued().Await(0)
		s.Expect("ledger", 0, 1, 2, 9)
	})
}

func TestAnErasureRemovesDigestsThatOutliveTheHistory(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := deploy(s, "ledger", router.Ordered())
		s.Start(r)
		s.Publish(r, 1, outbox.ID("a"), outbox.Key("ann"))
		s.Publish(r, 2, outbox.ID("b"), outbox.Key("bob"))
		s.Expect("ledger", 1, 2)
		s.Stored().Queued().Await(0)
		s.Stored().Sent().Delete()

		_, err := r.Admin().Erase(s.Context(), admin.Erasure{Key: "ann"})
		require.NoError(s, err)
		assert.Equal(s, 1, s.Stored().Recorded().WithoutDigest().Count())
		s.Publish(r, 3, outbox.ID("a"), outbox.Key("bob"))
		s.Publish(r, 4, outbox.ID("b"), outbox.Key("bob"))
		assert.Equal(s, "b", s.AwaitPoison(r, poison.Open, 1)[0].MessageID)
		s.Expect("ledger", 1, 2)
	})
}

func TestAHandlerThatGetsNoIDsIsNamedOnce(t *testing.T) {
	s := onSQLite(t)
	var logged logBuffer
	var pubSub *gochannel.GoChannel
	start := func(opts ...router.HandlerOption) (*router.Router, func()) {
		pubSub = gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
		backend := backends.Wrap(pubSub, func(backends.Subscription) (message.Subscriber, error) { return pubSub, nil })
		r := s.Router(router.WithBackend(backend), router.WithLogger(slog.New(slog.NewTextHandler(&logged, nil))))
		s.Topic.Handle(r, "ledger", recorder("ledger"), opts...)
		return r, s.Start(r)
	}
	r, stop := start()
	for n := range 3 {
		msg := message.NewMessage(fmt.Sprint("position/", n), fmt.Appendf(nil, `{"n":%d}`, n))
		msg.Metadata[envelope.StandInID] = msg.UUID
		require.NoError(t, pubSub.Publish(s.Topic.Name(), msg))
	}
	s.Expect("ledger", 0, 1, 2)
	testenv.Eventually(t, "a concern", func() bool { return concernsOf(s, r, "no_id") != "" })
	assert.Regexp(t, `^ledger gets messages with no id.*DeriveID$`, concernsOf(s, r, "no_id"))
	assert.Equal(t, 1, strings.Count(logged.String(), "DeriveID"))
	stop()

	r, _ = start(router.DeriveID(func(msg *message.Message) (string, error) { return string(msg.Payload), nil }))
	assert.Empty(t, concernsOf(s, r, "no_id"))
}

// Promise: Order per key, on request.
func TestAMessagePastALimitHoldsItsKey(t *testing.T) {
	onBrokers(t, func(s *shop) {
		publisher := s.Router()
		s.Config.Limits.Payload = 1 << 10
		r := deploy(s, "ledger", router.Ordered())
		s.Start(r)()
		stop := s.Start(publisher)
		publishBytes(s, publisher, `{"n":1,"note":"`+strings.Repeat("x", 2<<10)+`"}`, outbox.Key("k"))
		s.Publish(publisher, 2, outbox.Key("k"))
		s.Publish(publisher, 3, outbox.Key("other"))
		s.Stored().Queued().Await(0)
		stop()

		r = deploy(s, "ledger", router.Ordered())
		s.Start(r)
		dead := s.AwaitPoison(r, poison.Open, 1)[0]
		require.True(s, dead.HoldsKey)
		assert.Contains(s, dead.Error, "the limit is 1024")
		s.Expect("ledger", 3)
		require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
		s.Expect("ledger", 1, 2, 3)
	})
}

func TestACompensationWaitsForACopysExternalCall(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, calling, answer := s.Router(), make(chan struct{}), make(chan struct{})
		s.Topic.HandleExternal(r, "gateway", func(ctx context.Context, e event) error {
			close(calling)
			<-answer
			return external(s, "gateway")(ctx, e)
		}, s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		}))
		s.Start(r)
		s.Publish(r, 1, outbox.ID("a"))
		testenv.Receive(s, calling)
		for _, n := range []int{1, 2} { // a copy that has failed, and another message with the id
			failed, err := s.Topic.Message(event{N: n}, outbox.ID("a"))
			require.NoError(s, err)
			require.NoError(s, r.Poison().Add(s.Context(), poison.Failure{Handler: "gateway", Topic: s.Topic.Name(), Message: failed, Compensate: true}))
		}
		s.Stored().Queued().WaitingFor("locked").Await(2)
		close(answer)
		s.AwaitPoison(r, poison.Discarded, 1)
		s.Stored().Queued().Await(0)
		assert.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, "different payload")
		s.Expect("gateway", 1)
		assert.Empty(s, s.Effects("undo"))
	})
}

func TestASealedCopyOfACompensatedMessageIsDropped(t *testing.T) {
	s := onSQLite(t)
	r := withSealing(s, "require", testkeys.New("k1"))
	s.Topic.Handle(r, "ledger", func(context.Context, *sql.Tx, event) error { return middleware.Permanent(errBug) },
		s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		}))
	s.Start(r)
	for range 2 {
		s.Publish(r, 1, outbox.ID("a"))
		s.Stored().Queued().Await(0)
	}
	s.Expect("undo", 1)
	assert.Equal(t, 1, s.Stored().Poison().Count())
}
