package router_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

const cardNumber = "4111111111111111"

// withCard is an event that also has a card's number.
func withCard(n int) []byte { return fmt.Appendf(nil, `{"n":%d,"card":%q}`, n, cardNumber) }

// withSealing returns a router that has the shop's topic, and any others, in a mode. The mode "" is no encryption.
func withSealing(s *shop, mode string, keys router.Keys, others ...string) *router.Router {
	s.Helper()
	if s.Config.Encryption.Topics = nil; mode == "" {
		return s.Router()
	}
	s.Config.Encryption.Topics = map[string]string{}
	for _, topic := range append(others, s.Topic.Name()) {
		s.Config.Encryption.Topics[topic] = mode
	}
	return s.Router(router.WithKeys(keys))
}

func sealFor(t *testing.T, keys router.Keys, topic string, plain []byte) []byte {
	sealer := seal.New(nil, testenv.Logger(t))
	sealer.Configure("", nil, keys)
	defer sealer.Close()
	sealed, err := sealer.Seal(t.Context(), topic, topic, plain)
	require.NoError(t, err)
	return sealed
}

// awaitOutage waits until n messages wait in a queue, and requires that none has used an attempt.
func awaitOutage(s *shop, n int) {
	s.Helper()
	s.Stored().Queued().WaitingFor("outage").AwaitAtLeast(n)
	require.Zero(s, s.Stored().Poison().Count())
}

// Promise: Encryption.
func TestNoWayToPublishStoresPlaintext(t *testing.T) {
	everywhere(t, func(s *shop) {
		ctx, name, source := s.Context(), s.Topic.Name(), router.NewTopic[[]byte](testenv.Name(s, "source"))
		s.Config.Prepared.FirstCheck = time.Millisecond
		s.Config.Handlers = map[string]router.HandlerConfig{"retries": {Retry: router.RetryConfig{Initial: time.Hour}}}
		r, raw := withSealing(s, "require", testkeys.New("k1"), source.Name()), router.NewTopic[[]byte](name)
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		s.Topic.Handle(r, "groups", recorder("groups"), router.Ordered(), router.AllowKeyless(), router.GroupCommit(5))
		s.Topic.Handle(r, "retries", func(context.Context, *sql.Tx, event) error { return errors.New("not yet") })
		s.Topic.Handle(r, "fails", func(context.Context, *sql.Tx, event) error { return middleware.Permanent(errors.New("no")) },
			s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return record(ctx, tx, "undo", e.N)
			}))
		r.HandleRaw("relay", source.Name(), func(msg *message.Message) ([]*message.Message, error) { return []*message.Message{msg}, nil }, router.PublishTo(name))
		raw.Check(r, func(_ context.Context, _ outbox.Prepared, payload []byte) (outbox.Decision, error) {
			if !bytes.Contains(payload, []byte(cardNumber)) {
				return outbox.Rollback, nil
			}
			return outbox.Commit, nil
		})
		s.Start(r)

		publishBytes(s, r, string(withCard(0)), outbox.Key("a"))
		publishBytes(s, r, string(withCard(1)), outbox.After(time.Millisecond))
		_, err := raw.Send(ctx, r, withCard(2))
		require.NoError(s, err)
		_, err = raw.Prepare(ctx, r, withCard(3))
		require.NoError(s, err)
		_, err = source.Send(ctx, r, withCard(4))
		require.NoError(s, err)
		own := outbox.NewMessage(withCard(5))
		require.NoError(s, r.Outbox().Publish(name, own))
		require.Equal(s, withCard(5), []byte(own.Payload), "the caller's message is left alone")
		s.InTx(func(tx *sql.Tx) error {
			stock, err := wsql.NewPublisher(tx, wsql.PublisherConfig{SchemaAdapter: r.Outbox().SchemaAdapter()}, nil)
			require.NoError(s, err)
			return stock.Publish(name, outbox.NewMessage(withCard(6)))
		})
		s.InOwnTx(func(tx outbox.Tx) error {
			return router.NewEvent[[]byte](router.NewStream(name), "paid").Publish(ctx, r, tx, withCard(7))
		})
		publishBytes(s, r, string(withCard(8)), outbox.After(time.Hour))

		for _, handler := range []string{"ledger", "groups", "undo"} {
			s.Expect(handler, upTo(8)...)
		}
		for _, d := range s.AwaitPoison(r, poison.Compensated, 8) { // as the transport delivered them
			require.True(s, seal.IsSealed(d.Message.Payload))
		}
		s.Stored().Queued().Await(8 + 1)
		require.Subset(s, s.Database.TablesWith(s, name), []string{s.Stored().Queued().Table(), s.Stored().Sent().Table()}, "the search works")
		require.Empty(s, s.Database.TablesWith(s, cardNumber))
	})
}

// Promise: Encryption.
func TestAScheduleAndASendThatFallsBackAreSealedOnce(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, raw := withSealing(s, "require", testkeys.New("k1")), router.NewTopic[[]byte](s.Topic.Name())
		route, err := raw.Send(s.Context(), r, withCard(1)) // a broker refuses it, because nobody subscribes yet
		require.NoError(s, err)
		require.Equal(s, middleware.ViaOutbox, route)
		raw.Schedule(r, "yearly", "0 0 1 1 *", func(time.Time) []byte { return withCard(2) })
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		s.Start(r)
		_, err = r.Admin().FireCron(s.Context(), "yearly", time.Time{})
		require.NoError(s, err)
		s.Expect("ledger", 1, 2)
		require.Empty(s, s.Database.TablesWith(s, cardNumber))
	})
}

// Promise: Encryption.
func TestWhatDoesNotOpenIsPoisonAndStopsNoOther(t *testing.T) {
	everywhere(t, func(s *shop) {
		keys, name := testkeys.New("k1"), s.Topic.Name()
		s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Breaker: router.BreakerConfig{Failures: 1, Probe: time.Hour}}}
		foreign := withSealing(s, "", nil) // it starts first, so the database does not tell it that the topic is sealed
		r := withSealing(s, "require", keys)
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		s.Start(r)
		tampered := sealFor(s.T, keys, name, withCard(1))
		tampered[len(tampered)-20] ^= 1
		bad := map[string]struct {
			payload  []byte
			text     string
			attempts int
		}{
			"tampered":  {tampered, "it was changed", 1},
			"moved":     {sealFor(s.T, keys, "other", withCard(2)), fmt.Sprintf("not sealed for %q", name), 1},
			"plaintext": {withCard(3), "the payload is plaintext", 1},
			"empty":     {nil, "the payload is plaintext", 1},
			"cut":       {tampered[:7], "damaged header", 1},
			"unknown":   {sealFor(s.T, testkeys.New("k2"), name, withCard(4)), "get key k2: no key has this id", 3},
		}
		for id, b := range bad {
			publishBytes(s, foreign, string(b.payload), outbox.ID(id))
		}
		entries := s.AwaitPoison(r, poison.Open, len(bad))
		for _, d := range entries {
			require.Contains(s, d.Error, bad[d.MessageID].text)
			require.Len(s, d.Attempts, bad[d.MessageID].attempts)
		}
		s.Publish(r, 9, outbox.ID("good"))
		s.Expect("ledger", 9)
		publishBytes(s, foreign, `{"n":9}`, outbox.ID("good")) // only a duplicate

		keys.Rotate("k2")
		unknown := entries[slices.IndexFunc(entries, func(d *poison.Detail) bool { return d.MessageID == "unknown" })]
		require.NoError(s, r.Poison().Replay(s.Context(), unknown.ID))
		s.Expect("ledger", 4, 9)
		s.Stored().Queued().Await(0)
		s.AwaitPoison(r, poison.Open, len(bad)-1)
	})
}

// Promise: Encryption.
func TestAKeyServiceThatIsDownCostsNoAttempt(t *testing.T) {
	everywhere(t, func(s *shop) {
		keys, plain := testkeys.New("k1"), router.NewTopic[event](testenv.Name(s, "plain"))
		keys.Fail(errors.New("the vault is down"))
		s.Config.Retry.Attempts, s.Config.Retry.Max = 1, 200*time.Millisecond
		publisher, r := withSealing(s, "require", testkeys.New("k1")), withSealing(s, "require", keys)
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		r.HandleRaw("relay", plain.Name(), func(msg *message.Message) ([]*message.Message, error) { return []*message.Message{msg}, nil }, router.PublishTo(s.Topic.Name()))
		plain.Handle(r, "plain", recorder("plain"))
		s.Start(r)

		s.Publish(publisher, 1)
		s.InOwnTx(func(tx outbox.Tx) error {
			require.EqualError(s, s.Topic.Publish(s.Context(), r, tx, event{N: 0}), fmt.Sprintf("publish to %s: get the key that seals %[1]s: the vault is down", s.Topic.Name()))
			return plain.Publish(s.Context(), r, tx, event{N: 2})
		})
		s.Expect("plain", 2)
		awaitOutage(s, 2)
		keys.Fail(nil)
		s.Expect("ledger", 1, 2)
	})
}

// Promise: Encryption.
func TestNoTransactionIsOpenWhileAHandlersKeyIsFetched(t *testing.T) {
	s, keys := onSQLite(t), testkeys.New("k1")
	publisher, r := withSealing(s, "require", testkeys.New("k1")), withSealing(s, "accept", keys)
	var beganFirst atomic.Bool
	s.Topic.Handle(r, "ledger", recorder("ledger"), router.ReplaceChain(func(c router.Chain) []message.HandlerMiddleware {
		return append(c.All(), func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				beganFirst.CompareAndSwap(false, keys.Calls() == 0)
				return next(msg)
			}
		})
	}))
	resume := keys.Hang()
	s.Start(r)
	s.Publish(publisher, 1)
	awaitOutage(s, 1)
	require.False(t, beganFirst.Load(), "the transaction began before the fetch")
	s.Publish(r, 2) // in plaintext, so it needs no key
	s.Expect("ledger", 2)
	s.Publish(publisher, 3, outbox.Deadline(time.Now().Add(-time.Second)))
	require.Equal(t, poison.PastDeadline, s.AwaitPoison(r, poison.Open, 1)[0].Reason)
	resume()
	s.Expect("ledger", 1, 2)
}

// Each step runs beside the one before it, and takes what that one has left in the queue.
//
// Promise: Encryption.
func TestSealingATopicWithTrafficAndRotatingItsKey(t *testing.T) {
	everywhere(t, func(s *shop) {
		rotated := func(ids ...string) *testkeys.Keys {
			keys := testkeys.New(ids[0])
			for _, id := range ids[1:] {
				keys.Rotate(id)
			}
			return keys
		}
		var routers []*router.Router
		var stops []func()
		sent := 0
		for _, step := range []struct {
			mode string
			keys router.Keys
		}{
			{"", nil}, {"accept", rotated("k1")}, {"seal", rotated("k1")}, {"require", rotated("k1")},
			{"require", rotated("k2", "k1")}, {"require", rotated("k1", "k2")}, {"require", rotated("k2")},
		} {
			r := withSealing(s, step.mode, step.keys)
			s.Topic.Handle(r, "ledger", recorder("ledger"), router.Ordered())
			routers, stops = append(routers, r), append(stops, s.Start(r))
			for range 3 {
				for _, r := range routers {
					s.Publish(r, sent, outbox.Key(fmt.Sprint(sent%3)))
					sent++
				}
			}
			if len(routers) == 2 {
				stops[0]()
				routers, stops = routers[1:], stops[1:]
			}
			s.Expect("ledger", upTo(sent)...)
		}
		require.Zero(s, s.Stored().Poison().Count())
	})
}

// Promise: Encryption.
func TestABackfillAndAPoisonTopicCarryTheCiphertext(t *testing.T) {
	t.Parallel()
	paid, dead := router.NewTopic[[]byte]("paid"), router.NewTopic[[]byte]("dead")
	h := routertest.New(t, router.Config{
		Encryption: router.EncryptionConfig{Topics: map[string]string{"paid": "require"}},
		Handlers:   map[string]router.HandlerConfig{"ledger": {Backfill: time.Hour}},
	})
	var got []byte
	paid.HandleExternal(h.Router, "ledger", func(_ context.Context, payload []byte) error {
		got = payload
		return middleware.Permanent(errors.New("no"))
	}, router.PoisonTo(middleware.PoisonTopic(h.Router.Outbox(), dead.Name())))
	routertest.SentEarlier(h, time.Minute, paid, withCard(1))

	sent := routertest.Published(h, dead)
	require.Equal(t, withCard(1), got)
	require.Len(t, sent, 1)
	require.NotContains(t, string(sent[0]), cardNumber)
	plain, err := h.Router.Unseal(t.Context(), paid.Name(), sent[0])
	require.NoError(t, err)
	require.Equal(t, withCard(1), plain)
}

func TestIDsAreFoundInThePlaintext(t *testing.T) {
	s := onSQLite(t)
	r := withSealing(s, "require", testkeys.New("k1"))
	s.Topic.Handle(r, "ledger", recorder("ledger"), router.PreferID(func(msg *message.Message) (string, error) {
		e, err := s.Topic.Decode(msg)
		return fmt.Sprint(e.N), err
	}))
	s.Topic.Handle(r, "bare", recorder("bare"), router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return nil }))
	s.Start(r)
	s.Publish(r, 1)
	s.Publish(r, 1)
	s.Stored().Queued().Await(0)
	s.Expect("ledger", 1)
	s.Expect("bare", 1, 1)
}

// Promise: Encryption.
func TestACorrectionIsStoredSealed(t *testing.T) {
	everywhere(t, func(s *shop) {
		ctx, keys := s.Context(), testkeys.New("k1")
		r, keyless := withSealing(s, "require", keys), withSealing(s, "", nil)
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		s.Start(r)
		publishBytes(s, r, "{"+cardNumber)
		entry := s.AwaitPoison(r, poison.Open, 1)[0]
		_, err := s.Topic.Decode(entry.Message)
		require.ErrorContains(s, err, "the payload is sealed")
		plain, err := r.Unseal(ctx, entry.Topic, entry.Message.Payload)
		require.NoError(s, err)
		require.Equal(s, "{"+cardNumber, string(plain))

		require.ErrorContains(s, keyless.Poison().ReplayCorrected(ctx, entry.ID, withCard(1)), "is sealed, so its correction must be too")
		require.ErrorContains(s, r.Poison().ReplayCorrected(ctx, entry.ID, sealFor(s.T, keys, "other", withCard(1))), "the correction is sealed already")
		require.NoError(s, r.Poison().ReplayCorrected(ctx, entry.ID, withCard(1)))
		s.Expect("ledger", 1)
		require.Empty(s, s.Database.TablesWith(s, cardNumber))
	})
}

func TestKeysComeFromTheEnvironment(t *testing.T) {
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	start := func() error {
		_, err := router.New(t.Context(), s.Config, s.DB)
		return err
	}
	s.Config.Encryption.Topics = map[string]string{s.Topic.Name(): "require"}
	require.ErrorContains(t, start(), "encryption.topics: needs keys")

	secret := base64.StdEncoding.EncodeToString(testkeys.Secret("k1"))
	s.Config.Encryption.CurrentKey, s.Config.Encryption.KeyVariables = secret, map[string]string{"k1": secret}
	require.ErrorContains(t, start(), "encryption.key_variables.k1: must be the name of an environment variable")
	require.ErrorContains(t, start(), "encryption.current_key: must be one of the ids")
	require.NotContains(t, fmt.Sprintf("%v %v %#[2]v %v", start(), s.Config, s.Config.Encryption), secret[:20])

	s.Config.Encryption.CurrentKey, s.Config.Encryption.KeyVariables["k1"] = "k1", "MILLRACE_TEST_KEY"
	require.EqualError(t, start(), "config: encryption.key_variables.k1: the environment variable MILLRACE_TEST_KEY is not set")
	t.Setenv("MILLRACE_TEST_KEY", secret[:24])
	require.ErrorContains(t, start(), "must hold 32 bytes in base64")
	require.NotContains(t, start().Error(), secret[:20])

	t.Setenv("MILLRACE_TEST_KEY", secret+"\n")
	r := s.Router()
	s.Topic.Handle(r, "ledger", recorder("ledger"))
	s.Start(r)
	publishBytes(s, r, string(withCard(1)))
	s.Expect("ledger", 1)
	require.Empty(t, s.Database.TablesWith(t, cardNumber))
}

// Package json quotes a number that does not fit, and a time that it cannot parse.
//
// Promise: Encryption.
func TestADecodeErrorDoesNotQuoteThePlaintext(t *testing.T) {
	s := onSQLite(t)
	s.Config.Redact.Errors = "none" // or the mask would hide a quoted card
	s.Config.Prepared.FirstCheck, s.Config.Prepared.Checks = time.Millisecond, 1
	type small struct{ Card int32 }
	r, numbers, times := withSealing(s, "require", testkeys.New("k1")), router.NewTopic[small](s.Topic.Name()), router.NewTopic[map[string]time.Time](s.Topic.Name())
	nothing := func(context.Context, *sql.Tx, small) error { return nil }
	numbers.Handle(r, "decodes", nothing, numbers.Compensate(func(context.Context, *sql.Tx, small, poison.Entry) error { return nil }))
	numbers.WithVersion(2, router.Upcast(func(old small) (small, error) { return old, nil })).Handle(r, "upcasts", nothing)
	numbers.Handle(r, "finds-id", nothing, router.PreferID(func(msg *message.Message) (string, error) {
		_, err := numbers.Decode(msg)
		return "", err
	}))
	times.WithVersion(3).Check(r, func(context.Context, outbox.Prepared, map[string]time.Time) (outbox.Decision, error) {
		return outbox.Commit, nil
	})
	s.Start(r)
	publishBytes(s, r, `{"card":`+cardNumber+`}`)
	_, err := router.NewTopic[map[string]any](s.Topic.Name()).WithVersion(3).Prepare(s.Context(), r, map[string]any{"card": cardNumber})
	require.NoError(s, err)

	s.AwaitPoison(r, poison.Open, 4)
	s.Stored().Queued().Await(0)
	require.Empty(s, s.Database.TablesWith(s, cardNumber))
	require.Contains(s, s.Database.TablesWith(s, "compensation failed"), s.Stored().Poison().Table())
	require.Contains(s, s.Database.TablesWith(s, `the field "Card" does not fit int32`), s.Stored().Poison().Table())
}

// Promise: Encryption.
func TestAKeyThatCannotBeFetchedDoesNotOpenTheBreaker(t *testing.T) {
	s, keys := onSQLite(t), testkeys.New("k1")
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Breaker: router.BreakerConfig{Failures: 1, Probe: time.Hour}}}
	rotated, r := withSealing(s, "require", testkeys.New("k2")), withSealing(s, "require", keys)
	s.Topic.Handle(r, "ledger", recorder("ledger"))
	keys.Fail(errors.New("the vault is down"))
	s.Start(r)
	s.Publish(rotated, 1)
	awaitOutage(s, 1)
	s.Publish(r, 2) // its key is in memory
	s.Expect("ledger", 2)
}
