package router_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/store"
)

// withKeys returns a router that has keys, and these modes in its config.
func withKeys(s *shop, modes map[string]string, opts ...router.Option) *router.Router {
	s.Helper()
	s.Config.Encryption.Topics = modes
	defer func() { s.Config.Encryption.Topics = nil }()
	return s.Router(append(opts, router.WithKeys(testkeys.New("k1")))...)
}

// ownOutbox returns an outbox that no router knows.
func ownOutbox(s *shop) (*outbox.Outbox, *store.Store) {
	s.Helper()
	st, err := store.New(s.Context(), s.DB, store.Config{Driver: s.Database.Driver, Logger: testenv.Logger(s)})
	require.NoError(s, err)
	box, err := outbox.New(s.Context(), st, outbox.Config{Service: "batch"})
	require.NoError(s, err)
	return box, st
}

func cardMessage(s *shop, topic router.Topic[[]byte], n int) *message.Message {
	s.Helper()
	msg, err := topic.Message(withCard(n))
	require.NoError(s, err)
	return msg
}

// tryEachWay publishes a card in each of seven ways, with the numbers 0 to 6, and returns their errors.
func tryEachWay(s *shop, r *router.Router, topic router.Topic[[]byte]) []error {
	s.Helper()
	ctx, errs := s.Context(), make([]error, 7)
	s.InOwnTx(func(tx outbox.Tx) error {
		errs[0] = topic.Publish(ctx, r, tx, withCard(0))
		errs[1] = r.Outbox().Add(ctx, tx, topic.Name(), cardMessage(s, topic, 1))
		return nil // a refusal leaves the transaction usable
	})
	_, errs[2] = topic.Send(ctx, r, withCard(2))
	_, errs[3] = topic.Send(ctx, r, withCard(3), outbox.After(time.Millisecond))
	errs[4] = topic.PrepareAndRun(ctx, r, withCard(4), func(context.Context, outbox.Prepared) (outbox.Decision, error) { return outbox.Commit, nil })
	errs[5] = r.Outbox().Publish(topic.Name(), cardMessage(s, topic, 5).Copy())
	confirming, err := middleware.NewConfirmPublisher(gochannel.NewGoChannel(gochannel.Config{}, nil), middleware.ConfirmPublisherConfig{Outbox: r.Outbox()})
	require.NoError(s, err)
	defer confirming.Close()
	delayed := cardMessage(s, topic, 6)
	if !topic.IsSealed() { // nothing else would tell this publisher that the message must go by the outbox
		outbox.After(time.Millisecond)(delayed)
	}
	errs[6] = confirming.Publish(topic.Name(), delayed)
	return errs
}

func requireRefusals(s *shop, errs []error, text string) {
	s.Helper()
	for way, err := range errs {
		require.ErrorContains(s, err, text, "way %d", way)
	}
	require.Empty(s, s.Database.TablesWith(s, cardNumber))
}

func takeBytes(context.Context, []byte) error { return nil }

// Promise: Encryption.
func TestASlipInTheEncryptionConfigIsRefused(t *testing.T) {
	everywhere(t, func(s *shop) {
		cards := router.NewTopic[[]byte]("card.charged")
		for _, slip := range []struct {
			modes map[string]string
			text  string
		}{
			{nil, "the router has keys and knows of no sealed topic"},
			{map[string]string{"order.paid": "clear"}, "the router has keys and knows of no sealed topic"},
			{map[string]string{"card.chraged": "require"}, "encryption.topics has card.chraged"},
			{map[string]string{"Card.Charged": "require"}, "encryption.topics has Card.Charged"},
		} {
			requireRefusals(s, tryEachWay(s, withKeys(s, slip.modes), cards), slip.text)
			for _, register := range []func(*router.Router){
				func(r *router.Router) { cards.HandleExternal(r, "ledger", takeBytes) },
				func(r *router.Router) {
					cards.Schedule(r, "yearly", "0 0 1 1 *", func(time.Time) []byte { return nil })
				},
			} {
				r := withKeys(s, slip.modes)
				register(r)
				require.ErrorContains(s, r.Run(testenv.Patience(s)), slip.text)
			}
		}
	})
}

func TestTheHarnessRefusesTheSameEncryptionSlips(t *testing.T) {
	t.Parallel()
	cards := router.NewTopic[[]byte]("card.charged")
	for text, cfg := range map[string]router.EncryptionConfig{
		"knows of no sealed topic":           {KeyVariables: map[string]string{"k1": "CARD_KEY"}, CurrentKey: "k1"},
		"encryption.topics has card.chraged": {Topics: map[string]string{"card.chraged": "require"}},
	} {
		h := routertest.New(t, router.Config{Encryption: cfg})
		_, err := cards.Send(t.Context(), h.Router, withCard(1))
		require.ErrorContains(t, err, text)
		cards.HandleExternal(h.Router, "ledger", takeBytes)
		require.ErrorContains(t, h.Router.Run(testenv.Patience(t)), text)
	}

	h, receipts := routertest.New(t, router.Config{}), router.NewTopic[[]byte]("receipt").Sealed()
	cards.Sealed().Handle(h.Router, "ledger", func(ctx context.Context, tx *sql.Tx, card []byte) error {
		return receipts.Publish(ctx, h.Router, tx, card)
	})
	routertest.Deliver(h, cards.Sealed(), withCard(1))
	routertest.RequirePublished(h, receipts, withCard(1))
}

func TestNamesThatAreRightlyCloseNeedTheModeClear(t *testing.T) {
	s := onSQLite(t)
	v1, v2 := router.NewTopic[[]byte]("order.v1"), router.NewTopic[[]byte]("order.v2")
	r := withKeys(s, map[string]string{"order.v1": "require"})
	r.HandleRaw("relay", "source", func(*message.Message) ([]*message.Message, error) { return nil, nil }, router.PublishTo(v2.Name()))
	require.ErrorContains(t, r.Run(testenv.Patience(t)), "add `order.v2: clear`")

	r = withKeys(s, map[string]string{"order.v1": "require", "order.v2": "clear"})
	require.NoError(t, errors.Join(tryEachWay(s, r, v1)...))
	require.Empty(t, s.Database.TablesWith(t, cardNumber))
	require.NoError(t, errors.Join(tryEachWay(s, r, v2)...))
	require.Contains(t, s.Database.TablesWith(t, cardNumber), s.Stored().Queued().Table())
}

func TestTheBrokersNameForATopicSealsNothingAndIsRefused(t *testing.T) {
	t.Parallel()
	cfg := router.Config{
		Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"}, Transport: router.TransportConfig{Kind: "amqp", URL: "amqp://127.0.0.1"},
		Topics:     map[string]router.TopicConfig{"card.charged": {Exchange: "payments"}},
		Encryption: router.EncryptionConfig{Topics: map[string]string{"payments": "require"}},
	}
	require.ErrorContains(t, cfg.Check(), "encryption.topics.payments: is the broker's name for topic card.charged")
	cfg.Encryption.Topics["card.charged"] = "clear"
	require.NoError(t, cfg.Check())
}

// Promise: Encryption.
func TestATopicThatIsSealedInCodeNeedsOnlyKeys(t *testing.T) {
	everywhere(t, func(s *shop) {
		ctx, name, source := s.Context(), s.Topic.Name(), router.NewTopic[event](testenv.Name(s, "source"))
		cards := router.NewTopic[[]byte](name).Sealed()
		// The publishers start first, so that they know nothing but the topic's value.
		publisher, contrary := withKeys(s, nil), withKeys(s, map[string]string{name: "clear"})
		r := withKeys(s, nil)
		s.Topic.Sealed().Handle(r, "ledger", recorder("ledger"))
		cards.Schedule(r, "yearly", "0 0 1 1 *", func(time.Time) []byte { return withCard(7) })
		r.HandleRaw("relay", source.Name(), func(*message.Message) ([]*message.Message, error) {
			return []*message.Message{cardMessage(s, cards, 8), outbox.NewMessage(withCard(9))}, nil
		}, router.PublishTo(name))
		s.Start(r)

		require.NoError(s, errors.Join(tryEachWay(s, publisher, cards)...))
		_, err := r.Admin().FireCron(ctx, "yearly", time.Time{})
		require.NoError(s, err)
		_, err = source.Send(ctx, r, event{})
		require.NoError(s, err)
		_, err = router.NewEvent[[]byte](router.NewStream(name).Sealed(), "paid").Send(ctx, contrary, withCard(10))
		require.NoError(s, err)
		s.Expect("ledger", upTo(11)...)
		s.Stored().Queued().Await(0)
		require.Empty(s, s.Database.TablesWith(s, cardNumber))
		require.Empty(s, s.Database.TablesWith(s, "must_seal"))

		publishBytes(s, withKeys(s, map[string]string{name: "clear"}), `{"n":11}`)
		require.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, "the payload is plaintext")
	})
}

func TestWithSealedCoversATopicThatIsUsedOnlyByName(t *testing.T) {
	s := onSQLite(t)
	stream := router.NewStream("cards").Sealed()
	r := withKeys(s, nil, router.WithSealed(stream))
	s.Topic.Handle(r, "ledger", recorder("ledger"))
	s.Start(r)
	s.Publish(r, 1)
	s.Expect("ledger", 1)
	require.NoError(t, r.Outbox().Publish(stream.Name(), outbox.NewMessage(withCard(1))))
	require.Contains(t, s.Database.TablesWith(t, stream.Name()), s.Stored().Queued().Table())
	require.Empty(t, s.Database.TablesWith(t, cardNumber))

	_, err := router.New(t.Context(), s.Config, s.DB, router.WithSealed(stream))
	require.ErrorContains(t, err, "topic cards is sealed in code, and this process has no keys")
	_, err = router.NewEvent[[]byte](router.NewStream("other"), "paid").Sealed().Message(nil)
	require.ErrorContains(t, err, "call Sealed on its stream")
}

// Promise: Encryption.
func TestWhatHasNoKeysRefusesASealedTopic(t *testing.T) {
	everywhere(t, func(s *shop) {
		ctx, stream := s.Context(), router.NewStream(s.Topic.Name()).Sealed()
		cards := router.NewEvent[[]byte](stream, "paid")
		requireRefusals(s, tryEachWay(s, s.Router(), cards), "has no keys")
		for _, register := range []func(*router.Router){
			func(r *router.Router) { cards.HandleExternal(r, "ledger", takeBytes) },
			func(r *router.Router) { stream.Handle(r, "ledger", []router.Case{cards.DoExternal(takeBytes)}) },
			func(r *router.Router) {
				cards.Schedule(r, "yearly", "0 0 1 1 *", func(time.Time) []byte { return nil })
			},
			func(r *router.Router) {
				cards.Check(r, func(context.Context, outbox.Prepared, []byte) (outbox.Decision, error) { return outbox.Commit, nil })
			},
		} {
			r := s.Router()
			register(r)
			require.ErrorContains(s, r.Run(testenv.Patience(s)), "has no keys")
		}

		box, st := ownOutbox(s)
		_, err := box.Prepare(ctx, cards.Name(), cardMessage(s, cards, 1))
		requireRefusals(s, []error{err, box.Publish(cards.Name(), cardMessage(s, cards, 1))}, "has no keys")

		backend, err := sqlbackend.New(ctx, st, sqlbackend.Config{})
		require.NoError(s, err)
		stock := gochannel.NewGoChannel(gochannel.Config{}, nil)
		confirming, err := middleware.NewConfirmPublisher(stock, middleware.ConfirmPublisherConfig{})
		require.NoError(s, err)
		defer confirming.Close()
		defer backend.Close()
		confirm, err := middleware.Confirm(middleware.ConfirmConfig{Publisher: stock, Topic: cards.Name()})
		require.NoError(s, err)
		msg := cardMessage(s, cards, 1)
		_, err = confirm(func(*message.Message) ([]*message.Message, error) { return []*message.Message{msg}, nil })(outbox.NewMessage(nil))
		batch := []backends.Outgoing{{Topic: cards.Name(), Message: msg}}
		requireRefusals(s, []error{
			err, confirming.Publish(cards.Name(), msg), backend.Publish(cards.Name(), msg), backend.Send(ctx, batch)[0], backends.Wrap(stock, nil).Send(ctx, batch)[0],
		}, "would send it in plaintext")
	})
}

// Promise: Encryption.
func TestTheDatabaseTellsEachPublisherWhatIsSealed(t *testing.T) {
	everywhere(t, func(s *shop) {
		cards := router.NewTopic[[]byte]("card.charged")
		withKeys(s, map[string]string{cards.Name(): "require"})
		box, _ := ownOutbox(s)
		refused := append(tryEachWay(s, s.Router(), cards), box.Publish(cards.Name(), cardMessage(s, cards, 1)))
		requireRefusals(s, refused, "service "+s.Config.Service+" seals topic card.charged")
		require.NoError(s, box.Publish("order.paid", outbox.NewMessage(nil)))
		require.NoError(s, withKeys(s, nil).Outbox().Publish(cards.Name(), cardMessage(s, cards, 1)), "a config that has lost the line")
		require.Empty(s, s.Database.TablesWith(s, cardNumber))

		withKeys(s, map[string]string{cards.Name(): "accept"}) // on the way back
		box, _ = ownOutbox(s)
		require.NoError(s, box.Publish(cards.Name(), cardMessage(s, cards, 1)))
		require.NotEmpty(s, s.Database.TablesWith(s, cardNumber))
	})
}

// anyBytes is a codec that takes whatever it is given.
type anyBytes struct{}

func (anyBytes) ContentType() string                      { return "" }
func (anyBytes) Marshal(text string) ([]byte, error)      { return []byte(text), nil }
func (anyBytes) Unmarshal(payload []byte) (string, error) { return string(payload), nil }

// Promise: Encryption.
func TestCiphertextIsNeverAHandlersValue(t *testing.T) {
	everywhere(t, func(s *shop) {
		ctx, name, got := s.Context(), s.Topic.Name(), make(chan string, 20)
		s.Config.Prepared.FirstCheck, s.Config.Prepared.Checks = time.Millisecond, 1
		raw := router.NewTopic[[]byte](name)
		register := func(r *router.Router) *router.Router {
			raw.HandleExternal(r, "bytes", func(_ context.Context, b []byte) error { got <- string(b); return nil })
			router.NewTopic[string](name).WithCodec(anyBytes{}).HandleExternal(r, "codec", func(_ context.Context, text string) error { got <- text; return nil })
			r.HandleRaw("raw", name, func(msg *message.Message) ([]*message.Message, error) { got <- string(msg.Payload); return nil, nil })
			raw.HandleExternal(r, "undone", func(context.Context, []byte) error { return middleware.Permanent(errors.New("no")) },
				raw.Compensate(func(_ context.Context, _ *sql.Tx, b []byte, _ poison.Entry) error { got <- string(b); return nil }))
			raw.Check(r, func(_ context.Context, _ outbox.Prepared, b []byte) (outbox.Decision, error) {
				got <- string(b)
				return outbox.Rollback, nil
			})
			return r
		}
		keyless, contrary := register(s.Router()), register(withKeys(s, map[string]string{name: "clear"}))
		publisher := withKeys(s, nil)
		publish := func() {
			_, sent := raw.Sealed().Send(ctx, publisher, withCard(1))
			_, prepared := raw.Sealed().Prepare(ctx, publisher, withCard(1))
			require.NoError(s, errors.Join(sent, prepared))
		}

		stop := s.Start(keyless)
		publish()
		for _, d := range s.AwaitPoison(keyless, poison.Open, 5) {
			require.Contains(s, d.Error, "this process has no keys")
			_, err := raw.Decode(d.Message)
			require.ErrorContains(s, err, "the payload is sealed")
		}
		s.Stored().Queued().Await(0)
		stop()
		require.Empty(s, got)

		s.Start(contrary)
		publish()
		for range 5 {
			require.Equal(s, string(withCard(1)), testenv.Receive(s, got))
		}
	})
}

func TestAPoisonTopicOpensOtherTopicsOnlyIfTheConfigListsIt(t *testing.T) {
	t.Parallel()
	paid, dead := router.NewTopic[[]byte]("paid").Sealed(), router.NewTopic[[]byte]("dead")
	for _, mode := range []string{"clear", "accept", "require"} {
		h := routertest.New(t, router.Config{Encryption: router.EncryptionConfig{Topics: map[string]string{"dead": mode}}})
		paid.HandleExternal(h.Router, "ledger", func(context.Context, []byte) error { return middleware.Permanent(errors.New("no")) },
			router.PoisonTo(middleware.PoisonTopic(h.Router.Outbox(), dead.Name())))
		var got [][]byte
		dead.HandleExternal(h.Router, "review", func(ctx context.Context, payload []byte) error {
			again, err := h.Router.Unseal(ctx, paid.Name(), payload)
			got = append(got, payload, again)
			return err
		})
		routertest.Deliver(h, paid, withCard(1))
		if mode == "clear" {
			h.RequirePoison("review", "add `dead: accept`")
			require.Empty(t, got)
		} else {
			require.Equal(t, [][]byte{withCard(1), withCard(1)}, got, mode)
		}
	}
}
