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

func TestAnIDWithAnotherPayloadWaitsForAnOperator(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		undo := s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		})
		s.topic.Handle(r, "ledger", recorder("ledger"), router.Ordered(), undo)
		s.topic.Handle(r, "group", recorder("group"), router.Ordered(), router.GroupCommit(8))
		s.topic.HandleExternal(r, "mail", s.external("mail"), router.Ordered())
		s.run(r)
		handlers := []string{"ledger", "group", "mail"}
		for _, n := range []int{1000, 1000, 5000, 5000} {
			s.publish(r, n, outbox.ID("n1"), outbox.Key("k"))
		}
		s.publish(r, 7000, outbox.ID("n2"), outbox.Key("k"))
		for _, handler := range handlers {
			s.expect(handler, 1000, 7000)
		}
		for _, dead := range s.awaitPoison(r, poison.Open, len(handlers)) {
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
			s.awaitPoison(r, poison.Open, len(handlers))
			_, err = r.Admin().Replay(s.Context(), admin.Selection{Filter: poison.Filter{Reason: poison.Conflict}}, admin.Bulk{})
			require.NoError(s, err)
			s.awaitEmptyQueues()
			for _, handler := range handlers {
				s.expect(handler, 1000, 5000, 7000)
			}
			s.publish(r, 5000, outbox.ID("n1"), outbox.Key("k"))
		}
		assert.Empty(s, s.effects("undo"))
	})
}

// external is a handler with no transaction that only has its effect.
func (s *shop) external(handler string) func(context.Context, event) error {
	return func(ctx context.Context, e event) error {
		tx, err := s.db.BeginTx(ctx, nil)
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
	r, lenient := s.router(), s.topic.CopiesMayDiffer()
	lenient.Handle(r, "lenient", recorder("lenient"), router.Ordered())
	s.topic.Handle(r, "strict", recorder("strict"), router.Ordered())
	s.run(r)
	s.publish(r, 1, outbox.ID("a"), outbox.Key("k"))
	s.inTx(func(tx *sql.Tx) error {
		return lenient.Publish(s.Context(), r, tx, event{2}, outbox.ID("a"), outbox.Key("k"))
	})
	s.publish(r, 3, outbox.ID("a"), outbox.Key("k"))
	s.awaitEmptyQueues()
	s.expect("lenient", 1)
	s.expect("strict", 1)
	dead := s.awaitPoison(r, poison.Open, 1)[0]
	assert.Equal(t, "strict", dead.Handler)
	assert.JSONEq(t, `{"n":3}`, string(dead.Message.Payload))
}

func TestTwoEventsWithOneIDAreTwoMessages(t *testing.T) {
	s := onSQLite(t)
	r, orders := s.router(), router.NewStream("orders")
	placed, cancelled := router.NewEvent[event](orders, "placed"), router.NewEvent[event](orders, "cancelled")
	shipped := router.NewEvent[event](orders, "shipped")
	orders.Handle(r, "ledger", []router.Case{placed.Do(recorder("placed")), shipped.Ignore(), cancelled.Do(recorder("cancelled"))}, router.Ordered())
	s.run(r)
	for _, topic := range []router.Topic[event]{placed, shipped, cancelled} {
		s.inTx(func(tx *sql.Tx) error {
			return topic.Publish(s.Context(), r, tx, event{1}, outbox.ID("order-1"), outbox.Key("k"))
		})
	}
	assert.Equal(t, poison.Conflict, s.awaitPoison(r, poison.Open, 2)[1].Reason)
	s.expect("placed", 1)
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
			r := s.router()
			s.topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
				if e.N < 0 {
					return middleware.Permanent(errBug)
				}
				return record(ctx, tx, "ledger", e.N)
			}, router.Ordered())
			s.run(r)
			s.publish(r, -1, outbox.ID("a"), outbox.Key("k"))
			require.NoError(t, decide(s, r, s.awaitPoison(r, poison.Open, 1)[0].ID))
			s.publish(r, -1, outbox.ID("a"), outbox.Key("k"))
			s.publish(r, 2, outbox.ID("a"), outbox.Key("k"))
			s.awaitEmptyQueues()
			dead := s.awaitPoison(r, poison.Open, 1)[0]
			assert.Equal(t, poison.Conflict, dead.Reason)
			assert.JSONEq(t, `{"n":2}`, string(dead.Message.Payload))
		})
	}
}

func TestAConflictOfPreferredIDsCanBeReplayed(t *testing.T) {
	s := onSQLite(t)
	r := s.router()
	s.topic.Handle(r, "ledger", recorder("ledger"), router.Ordered(), router.PreferID(func(*message.Message) (string, error) { return "same", nil }))
	s.run(r)
	s.publishAll(r, 2, func(int) []outbox.Option { return []outbox.Option{outbox.Key("k")} })
	require.NoError(t, r.Poison().Replay(s.Context(), s.awaitPoison(r, poison.Open, 1)[0].ID))
	s.expect("ledger", 0, 1)
}

func TestAnEmptyIDIsAnError(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, empty := s.router(), outbox.ID("")
		s.topic.Handle(r, "ledger", recorder("ledger"))
		s.run(r)
		refused := func(err error) {
			s.Helper()
			require.ErrorIs(s, err, outbox.ErrInvalid)
			assert.ErrorContains(s, err, "outbox.ID is empty")
		}
		_, err := s.topic.Send(s.Context(), r, event{1}, empty)
		refused(err)
		_, err = s.topic.Prepare(s.Context(), r, event{2}, empty)
		refused(err)
		refused(r.Outbox().Publish(s.topic.Name(), outbox.NewMessage([]byte(`{"n":3}`), empty)))
		s.inOwnTx(func(tx outbox.Tx) error {
			refused(s.topic.Publish(s.Context(), r, tx, event{4}, empty))
			return s.topic.Publish(s.Context(), r, tx, event{5}, empty, outbox.ID("five"))
		})
		s.awaitEmptyQueues()
		s.expect("ledger", 5)
	})
}

func TestCopiesOfOneIDMakeOneExternalCall(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.cfg.Handlers = map[string]router.HandlerConfig{"gateway": {Concurrency: 2, Prefetch: 2}}
		var calls atomic.Int32
		answer := make(chan struct{})
		var r *router.Router
		for range 3 {
			r = s.router()
			s.topic.HandleExternal(r, "gateway", func(ctx context.Context, e event) error {
				if e.N == 1 && calls.Add(1) == 1 {
					select {
					case <-answer:
					case <-ctx.Done():
					}
				}
				return s.external("gateway")(ctx, e)
			})
			s.run(r)
		}
		for range 10 {
			s.publish(r, 1, outbox.ID("charge-1"))
		}
		testenv.Eventually(s, "nine copies that wait", func() bool {
			require.LessOrEqual(s, calls.Load(), int32(1))
			return s.numbers("SELECT COUNT(*) FROM millrace_queue WHERE reason = 'locked'")[0] >= 9
		})
		s.publish(r, 2)
		s.expect("gateway", 2)
		close(answer)
		s.expect("gateway", 1, 2)
		s.awaitEmptyQueues()
		assert.EqualValues(s, 1, calls.Load())
		testenv.Eventually(s, "no claim", func() bool { return s.numbers("SELECT COUNT(*) FROM millrace_claims")[0] == 0 })
	})
}

func TestAnOrderedHandlerTakesKeylessMessagesOnlyIfItSaysSo(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		undo := s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		})
		s.topic.Handle(r, "strict", recorder("strict"), router.Ordered(), undo)
		s.topic.Handle(r, "both", recorder("both"), router.Ordered(), router.AllowKeyless())
		s.topic.Handle(r, "tagged", recorder("tagged"), router.Ordered(), router.Tags("vip"))
		s.run(r)
		s.publish(r, 1)
		s.publish(r, 2, outbox.Key("k"), outbox.Tag("vip"))
		s.expect("both", 1, 2)
		s.expect("strict", 2)
		s.expect("tagged", 2)
		s.awaitPoison(r, poison.Open, 1)
		s.awaitEmptyQueues()
		dead := s.awaitPoison(r, poison.Open, 1)[0]
		assert.Equal(s, "strict", dead.Handler)
		assert.Equal(s, poison.Keyless, dead.Reason)
		assert.Contains(s, dead.Error, "AllowKeyless")
		assert.Empty(s, s.effects("undo"))
	})
}

func TestDelayedAndPreparedMessagesJoinTheirKeysOrder(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		var mended atomic.Bool
		s.topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 0 && !mended.Load() {
				return middleware.Permanent(errBug)
			}
			return record(ctx, tx, "ledger", e.N)
		}, router.Ordered())
		s.run(r)
		s.publish(r, 0, outbox.Key("k"))
		holder := s.awaitPoison(r, poison.Open, 1)[0]
		s.publish(r, 1, outbox.Key("k"), outbox.After(time.Millisecond))
		p, err := s.topic.Prepare(s.Context(), r, event{2}, outbox.Key("k"))
		require.NoError(s, err)
		require.NoError(s, s.topic.Settle(s.Context(), r, p.ID, outbox.Commit))
		testenv.Eventually(s, "both behind their key", func() bool {
			require.Empty(s, s.effects("ledger"))
			return s.status(r).Handlers[0].Blocked == 2
		})
		mended.Store(true)
		require.NoError(s, r.Poison().Replay(s.Context(), holder.ID))
		s.expect("ledger", 0, 1, 2)
	})
}

// concerns returns the sentences of status that are of one kind.
func (s *shop) concerns(r *router.Router, kind string) string {
	var lines []string
	for _, c := range s.status(r).Concerns {
		if c.Kind == kind {
			lines = append(lines, c.Subject+" "+c.Text)
		}
	}
	return strings.Join(lines, "\n")
}

func TestStatusNamesAMisspeltNameInTheConfig(t *testing.T) {
	everywhere(t, func(s *shop) {
		onlySent := router.NewTopic[event](testenv.Name(s, "audit")).Optional()
		s.cfg.Topics = map[string]router.TopicConfig{s.topic.Name(): {}, onlySent.Name(): {}, "order.piad": {}}
		s.cfg.Handlers = map[string]router.HandlerConfig{"ledger": {Concurrency: 1}, "legder": {Concurrency: 1}}
		r := s.router()
		s.topic.Handle(r, "ledger", recorder("ledger"))
		s.run(r)
		s.inOwnTx(func(tx outbox.Tx) error { return onlySent.Publish(s.Context(), r, tx, event{1}) })
		s.awaitEmptyQueues()
		testenv.Eventually(s, "the sent topic to count as used", func() bool { return len(s.status(r).UnusedConfig) == 2 })
		assert.Regexp(s, `^The config has handlers.legder, .*\nThe config has topics.order.piad, .*spelling$`, s.concerns(s.router(), "config"))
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
			r := s.sealing(step.mode, step.keys)
			s.topic.Handle(r, "ledger", recorder("ledger"), router.Ordered())
			stop := s.run(r)
			for n := range i + 1 {
				s.publish(r, n, outbox.ID(fmt.Sprint(n)), outbox.Key("k"))
			}
			s.expect("ledger", upTo(i+1)...)
			s.awaitEmptyQueues()
			require.Empty(s, s.numbers("SELECT 1 FROM millrace_poison"))
			stop()
		}

		r := s.sealing("require", rotated)
		s.topic.Handle(r, "ledger", recorder("ledger"), router.Ordered())
		s.run(r)
		for range 2 { // each has another ciphertext
			s.publish(r, 9, outbox.ID("1"), outbox.Key("k"))
		}
		for _, dead := range s.awaitPoison(r, poison.Open, 2) {
			require.Equal(s, poison.Conflict, dead.Reason)
			require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
		}
		s.awaitEmptyQueues()
		s.expect("ledger", 0, 1, 2, 9)
	})
}

func TestAnErasureRemovesDigestsThatOutliveTheHistory(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.deploy("ledger", router.Ordered())
		s.run(r)
		s.publish(r, 1, outbox.ID("a"), outbox.Key("ann"))
		s.publish(r, 2, outbox.ID("b"), outbox.Key("bob"))
		s.expect("ledger", 1, 2)
		s.awaitEmptyQueues()
		_, err := s.db.Exec("DELETE FROM millrace_history")
		require.NoError(s, err)

		_, err = r.Admin().Erase(s.Context(), admin.Erasure{Key: "ann"})
		require.NoError(s, err)
		assert.Len(s, s.numbers("SELECT 1 FROM millrace_inbox WHERE digest IS NULL"), 1)
		s.publish(r, 3, outbox.ID("a"), outbox.Key("bob"))
		s.publish(r, 4, outbox.ID("b"), outbox.Key("bob"))
		assert.Equal(s, "b", s.awaitPoison(r, poison.Open, 1)[0].MessageID)
		s.expect("ledger", 1, 2)
	})
}

func TestAHandlerThatGetsNoIDsIsNamedOnce(t *testing.T) {
	s := onSQLite(t)
	var logged logBuffer
	var pubSub *gochannel.GoChannel
	start := func(opts ...router.HandlerOption) (*router.Router, func()) {
		pubSub = gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
		backend := backends.Wrap(pubSub, func(backends.Subscription) (message.Subscriber, error) { return pubSub, nil })
		r := s.router(router.WithBackend(backend), router.WithLogger(slog.New(slog.NewTextHandler(&logged, nil))))
		s.topic.Handle(r, "ledger", recorder("ledger"), opts...)
		return r, s.run(r)
	}
	r, stop := start()
	for n := range 3 {
		msg := message.NewMessage(fmt.Sprint("position/", n), fmt.Appendf(nil, `{"n":%d}`, n))
		msg.Metadata[envelope.StandInID] = msg.UUID
		require.NoError(t, pubSub.Publish(s.topic.Name(), msg))
	}
	s.expect("ledger", 0, 1, 2)
	testenv.Eventually(t, "a concern", func() bool { return s.concerns(r, "no_id") != "" })
	assert.Regexp(t, `^ledger gets messages with no id.*DeriveID$`, s.concerns(r, "no_id"))
	assert.Equal(t, 1, strings.Count(logged.String(), "DeriveID"))
	stop()

	r, _ = start(router.DeriveID(func(msg *message.Message) (string, error) { return string(msg.Payload), nil }))
	assert.Empty(t, s.concerns(r, "no_id"))
}

func TestAMessagePastALimitHoldsItsKey(t *testing.T) {
	onBrokers(t, func(s *shop) {
		publisher := s.router()
		s.cfg.Limits.Payload = 1 << 10
		r := s.deploy("ledger", router.Ordered())
		s.run(r)()
		stop := s.run(publisher)
		s.publishBytes(publisher, `{"n":1,"note":"`+strings.Repeat("x", 2<<10)+`"}`, outbox.Key("k"))
		s.publish(publisher, 2, outbox.Key("k"))
		s.publish(publisher, 3, outbox.Key("other"))
		s.awaitEmptyQueues()
		stop()

		r = s.deploy("ledger", router.Ordered())
		s.run(r)
		dead := s.awaitPoison(r, poison.Open, 1)[0]
		require.True(s, dead.HoldsKey)
		assert.Contains(s, dead.Error, "the limit is 1024")
		s.expect("ledger", 3)
		require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
		s.expect("ledger", 1, 2, 3)
	})
}

func TestACompensationWaitsForACopysExternalCall(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, calling, answer := s.router(), make(chan struct{}), make(chan struct{})
		s.topic.HandleExternal(r, "gateway", func(ctx context.Context, e event) error {
			close(calling)
			<-answer
			return s.external("gateway")(ctx, e)
		}, s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		}))
		s.run(r)
		s.publish(r, 1, outbox.ID("a"))
		testenv.Receive(s, calling)
		for _, n := range []int{1, 2} { // a copy that has failed, and another message with the id
			failed, err := s.topic.Message(event{n}, outbox.ID("a"))
			require.NoError(s, err)
			require.NoError(s, r.Poison().Add(s.Context(), poison.Failure{Handler: "gateway", Topic: s.topic.Name(), Message: failed, Compensate: true}))
		}
		testenv.Eventually(s, "two compensations that wait", func() bool {
			return len(s.numbers("SELECT 1 FROM millrace_queue WHERE reason = 'locked'")) == 2
		})
		close(answer)
		s.awaitPoison(r, poison.Discarded, 1)
		s.awaitEmptyQueues()
		assert.Contains(s, s.awaitPoison(r, poison.Open, 1)[0].Error, "different payload")
		s.expect("gateway", 1)
		assert.Empty(s, s.effects("undo"))
	})
}

func TestASealedCopyOfACompensatedMessageIsDropped(t *testing.T) {
	s := onSQLite(t)
	r := s.sealing("require", testkeys.New("k1"))
	s.topic.Handle(r, "ledger", func(context.Context, *sql.Tx, event) error { return middleware.Permanent(errBug) },
		s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
			return record(ctx, tx, "undo", e.N)
		}))
	s.run(r)
	for range 2 {
		s.publish(r, 1, outbox.ID("a"))
		s.awaitEmptyQueues()
	}
	s.expect("undo", 1)
	assert.Len(t, s.numbers("SELECT 1 FROM millrace_poison"), 1)
}
