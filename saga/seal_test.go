package saga_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

type cardPayment struct{ Order, Number, Receipt string }

const cardNumber = "4111111111111111"

var (
	cardGiven = router.NewTopic[cardPayment]("card.given")
	holdFunds = saga.NewAction("hold", router.NewTopic[cardPayment]("card.hold"), router.NewTopic[cardPayment]("card.release"))
)

// runCardShop runs a program whose saga holds funds, and releases them after an hour.
func runCardShop(t *testing.T, db testenv.Database, modes map[string]string, opts ...router.Option) *shop {
	return runCardShopOn(t, db, modes, cardGiven, holdFunds, opts...)
}

func runCardShopOn(t *testing.T, db testenv.Database, modes map[string]string, cardGiven router.Topic[cardPayment], holdFunds saga.Action[cardPayment], opts ...router.Option) *shop {
	s := runProgram(t, db, router.Config{Encryption: router.EncryptionConfig{Topics: modes}}, opts...)
	sg := saga.New[cardPayment](s.Router, "payment")
	saga.Start(sg, cardGiven, func(c cardPayment) string { return c.Order }, func(_ context.Context, s *saga.Instance[cardPayment], c cardPayment) error {
		s.State = c
		return nil
	})
	saga.Step(sg, holdFunds, time.Minute, func(c cardPayment) cardPayment { return c })
	saga.OnDone(sg, holdFunds, func(_ context.Context, s *saga.Instance[cardPayment], done cardPayment) error {
		s.State.Receipt = done.Receipt
		return nil
	})
	saga.Wait(sg, "approval", time.Hour)
	holdFunds.Handle(s.Router,
		func(_ context.Context, _ *sql.Tx, c *cardPayment) error { c.Receipt = "R-" + c.Order; return nil },
		func(_ context.Context, _ *sql.Tx, c cardPayment) error {
			s.released = append(s.released, c)
			return nil
		})
	return s
}

func cardTopics() map[string]string {
	return map[string]string{"card.given": "require", "card.hold": "require", "card.release": "require"}
}

// Promise: Encryption.
func TestASagaOfSealedTopicsStoresNoPlaintext(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		s, given := runCardShop(t, db, cardTopics()), cardPayment{Order: "A", Number: cardNumber}
		routertest.Deliver(s.Harness, cardGiven, given)
		routertest.Deliver(s.Harness, cardGiven, given) // its digest shows that it repeats the start
		routertest.RequirePublished(s.Harness, router.NewTopic[cardPayment]("card.hold"), given)
		s.Advance(time.Hour)
		s.RequireNoPoison()
		require.Equal(t, []cardPayment{{"A", cardNumber, "R-A"}}, s.released)
		d, err := s.Router.Admin().Saga(t.Context(), "payment", "A")
		require.NoError(t, err)
		require.Equal(t, admin.SagaUndone, d.Status)
		require.True(t, d.Sealed)

		require.Contains(t, db.TablesWith(t, "approval"), teststore.In(t, db.Driver, db.Open(t)).Sagas().Table(), "the search works")
		// A guard has the command in base64, under "payload".
		for _, plain := range []string{cardNumber, `"Receipt"`, `"payload"`, `"starts"`} {
			require.Empty(t, db.TablesWith(t, plain), plain)
		}
	})
}

func TestAnInstanceOutlivesSealingAndAKeyOutage(t *testing.T) {
	t.Parallel()
	db, keys := testenv.NewDatabase(t, "sqlite"), testkeys.New("k1")
	s := runCardShop(t, db, nil)
	routertest.Deliver(s.Harness, cardGiven, cardPayment{Order: "A", Number: cardNumber})
	s.stop()
	require.Contains(t, db.TablesWith(t, cardNumber), teststore.In(t, db.Driver, db.Open(t)).Sagas().Table())

	keys.Fail(errors.New("the vault is down"))
	s = runCardShop(t, db, cardTopics(), router.WithKeys(keys))
	s.Advance(time.Hour + time.Minute)
	require.Empty(t, s.released)
	keys.Fail(nil)
	s.Advance(time.Minute)
	s.RequireNoPoison()
	require.Equal(t, []cardPayment{{"A", cardNumber, "R-A"}}, s.released)
	require.NotContains(t, db.TablesWith(t, cardNumber), teststore.In(t, db.Driver, db.Open(t)).Sagas().Table())
}

// Promise: Encryption.
func TestStateOfAnotherInstanceOrInPlaintextIsRefused(t *testing.T) {
	t.Parallel()
	modes := cardTopics()
	modes["saga.test.payment"] = "require"
	for want, state := range map[string]func(teststore.Stored) []byte{
		`not sealed for "test/payment/A"`: func(stored teststore.Stored) []byte { return stored.SagaState("B") },
		"the state is plaintext":          func(teststore.Stored) []byte { return []byte(`{"Order":"A"}`) },
	} {
		s := runCardShop(t, testenv.NewDatabase(t, "sqlite"), modes)
		routertest.Deliver(s.Harness, cardGiven, cardPayment{Order: "A"})
		routertest.Deliver(s.Harness, cardGiven, cardPayment{Order: "B"})
		stored := teststore.Of(t, s.Router.Store())
		stored.SetSagaState("A", state(stored))
		s.Advance(time.Hour)
		s.RequirePoison("payment", want)
		require.Equal(t, []cardPayment{{Order: "B", Receipt: "R-B"}}, s.released)
	}
}

func TestAnUndoMustBeSealedLikeItsCommand(t *testing.T) {
	t.Parallel()
	s := runCardShop(t, testenv.NewDatabase(t, "sqlite"), map[string]string{"card.hold": "require"})
	err := s.Router.Run(testenv.Patience(t))
	require.ErrorContains(t, err, `saga "payment": the command and the undo of hold carry the same data: give card.hold and card.release the same mode`)
	require.ErrorContains(t, err, `action "hold": the command and the undo`)
}

func TestStateThatDoesNotDecodeIsNotQuoted(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "sqlite")
	s := runCardShop(t, db, cardTopics())
	routertest.Deliver(s.Harness, cardGiven, cardPayment{Order: "A", Number: cardNumber})
	s.stop()

	type changed struct{ Number time.Time }
	h := routertest.NewOn(t, db.Open(t), router.Config{
		Database: router.DatabaseConfig{Driver: db.Driver}, Encryption: router.EncryptionConfig{Topics: cardTopics()},
	})
	saga.Start(saga.New[changed](h.Router, "payment"), cardGiven, func(c cardPayment) string { return c.Order },
		func(context.Context, *saga.Instance[changed], cardPayment) error { return nil })
	routertest.Deliver(h, cardGiven, cardPayment{Order: "A"})
	h.RequirePoison("payment.card.given", "decode the state")
	require.Empty(t, db.TablesWith(t, cardNumber))
}

func TestASagaOfTopicsThatAreSealedInCodeStoresNoPlaintext(t *testing.T) {
	t.Parallel()
	hold, release := router.NewTopic[cardPayment]("card.hold"), router.NewTopic[cardPayment]("card.release")
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		s := runCardShopOn(t, db, nil, cardGiven.Sealed(), saga.NewAction("hold", hold.Sealed(), release.Sealed()))
		routertest.Deliver(s.Harness, cardGiven.Sealed(), cardPayment{Order: "A", Number: cardNumber})
		s.Advance(time.Hour)
		s.RequireNoPoison()
		require.Equal(t, []cardPayment{{"A", cardNumber, "R-A"}}, s.released)
		for _, plain := range []string{cardNumber, `"payload"`, `"starts"`, "must_seal"} {
			require.Empty(t, db.TablesWith(t, plain), plain)
		}
	})

	s := runCardShopOn(t, testenv.NewDatabase(t, "sqlite"), nil, cardGiven, saga.NewAction("hold", hold.Sealed(), release))
	require.ErrorContains(t, s.Router.Run(testenv.Patience(t)), "or call Sealed on both")
	s = runCardShop(t, testenv.NewDatabase(t, "sqlite"), map[string]string{"card.hodl": "require"})
	require.ErrorContains(t, s.Router.Run(testenv.Patience(t)), `saga "payment": topic card.hold would be in plaintext`)
}

// Only the publisher, in another database, knows that the topic is sealed.
func TestDataThatCameSealedStaysSealedInTheState(t *testing.T) {
	t.Parallel()
	db, keys := testenv.NewDatabase(t, "sqlite"), testkeys.New("k1")
	h := routertest.NewOn(t, db.Open(t), router.Config{
		Database: router.DatabaseConfig{Driver: db.Driver}, Encryption: router.EncryptionConfig{Topics: map[string]string{"other": "require"}},
	}, router.WithKeys(keys))
	sg, ended := saga.New[cardPayment](h.Router, "payment"), ""
	saga.Start(sg, cardGiven, func(c cardPayment) string { return c.Order }, func(_ context.Context, s *saga.Instance[cardPayment], c cardPayment) error {
		s.State = c
		return nil
	})
	saga.Wait(sg, "approval", time.Hour)
	sg.OnUndone(func(_ context.Context, s *saga.Instance[cardPayment]) error { ended = s.State.Number; return nil })

	publisher := seal.New(nil, testenv.Logger(t))
	publisher.Configure("", nil, keys)
	sealed, err := publisher.Seal(t.Context(), cardGiven.Name(), cardGiven.Name(), []byte(`{"Order":"A","Number":"`+cardNumber+`"}`))
	require.NoError(t, err)
	routertest.Deliver(h, router.NewTopic[[]byte](cardGiven.Name()), sealed)
	require.Empty(t, db.TablesWith(t, cardNumber))
	h.Advance(time.Hour) // a timer is not sealed
	require.Equal(t, cardNumber, ended)
	require.Empty(t, db.TablesWith(t, cardNumber))
}
