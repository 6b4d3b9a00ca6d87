package router_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

type booking struct {
	Order string `json:"order_id"`
	Cents int    `json:"cents"`
}

// misshapen has payloads that would book a zero or a changed name, with what their poison entries say.
var misshapen = map[string]string{
	`{"order_id":"a","amount_cents":700}`: `lacks "cents", and has the unknown "amount_cents": make the type and its json tags match`,
	`{"orderId":"a","amountCents":700}`:   `has the unknown "orderId", "amountCents"`,
	`{}`:                                  `lacks "order_id", "cents", and has no other field`,
	`{"order_id":"a","cents":null}`:       `the field "cents" is null`,
	`{"schema":{},"payload":{"order_id":"a","cents":700}}`: `has the unknown "schema", "payload"`,
	"{\"order_id\":\"M\xfcller\",\"cents\":700}":           "is not UTF-8",
}

var wellShaped = []string{`{"order_id":"a","cents":1,"coupon":"x"}`, `{"cents":2}`, `{"order_id":null,"cents":3}`}

// Promise: Nothing vanishes.
func TestAPayloadThatWouldBookAZeroIsPoison(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		router.NewTopic[booking](s.Topic.Name()).Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, b booking) error {
			return recorder("ledger")(ctx, tx, event{N: b.Cents})
		})
		s.Start(r)
		for payload := range misshapen {
			publishBytes(s, r, payload)
		}
		for _, payload := range wellShaped {
			publishBytes(s, r, payload)
		}
		for _, entry := range s.AwaitPoison(r, poison.Open, len(misshapen)) {
			require.Contains(s, misshapen, string(entry.Message.Payload))
			assert.Contains(s, entry.Error, misshapen[string(entry.Message.Payload)])
			assert.NotContains(s, entry.Error, "700")
			assert.Len(s, entry.Attempts, 1)
		}
		testenv.Eventually(s, "three effects", func() bool { return len(s.Effects("ledger")) >= len(wellShaped) })
		require.ElementsMatch(s, []int{1, 2, 3}, s.Effects("ledger"))
	})
}

func TestTheHarnessRefusesTheSamePayloads(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{}, router.WithLogger(testenv.Logger(t)))
	router.NewTopic[booking]("booked").Handle(h.Router, "ledger", func(context.Context, *sql.Tx, booking) error { return nil })
	for payload, want := range misshapen {
		routertest.Deliver(h, router.NewTopic[[]byte]("booked"), []byte(payload))
		h.RequirePoison("ledger", want)
	}
}

func TestEventsAndUpcastersRefuseTheSamePayloads(t *testing.T) {
	t.Parallel()
	same := router.Upcast(func(b booking) (booking, error) { return b, nil })
	for _, topic := range []router.Topic[booking]{router.NewEvent[booking](router.NewStream("s"), "booked"), router.NewTopic[booking]("t").WithVersion(2, same)} {
		for payload, want := range misshapen {
			msg := message.NewMessage("1", []byte(payload))
			outbox.Tag("booked")(msg)
			_, err := topic.Decode(msg)
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestASealedPayloadsPoisonNamesOnlyTheTypesFields(t *testing.T) {
	s := onSQLite(t)
	r := withSealing(s, "require", testkeys.New("k1"))
	router.NewTopic[booking](s.Topic.Name()).Handle(r, "ledger", func(context.Context, *sql.Tx, booking) error { return nil })
	s.Start(r)
	publishBytes(s, r, `{"order_id":"a","secret-name":1}`)
	assert.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, `lacks "cents", and has fields that the type lacks`)
	assert.Empty(s, s.Database.TablesWith(s, "secret-name"))
}

type halfHidden struct {
	Order string
	cents int
}

func TestRunRefusesATypeThatWouldLoseValues(t *testing.T) {
	s := onSQLite(t)
	r, stream := s.Router(), router.NewStream("s")
	nothing := func(context.Context, *sql.Tx, halfHidden) error { return nil }
	router.NewTopic[halfHidden]("t").Handle(r, "topic", nothing)
	stream.Handle(r, "event", []router.Case{router.NewEvent[halfHidden](stream, "e").Do(nothing)})
	s.Topic.WithVersion(2, router.Upcast(func(h halfHidden) (event, error) { return event{N: h.cents}, nil })).Handle(r, "upcaster", recorder("upcaster"))

	err := r.Run(testenv.Patience(t))
	for _, handler := range []string{"topic", "event", "upcaster"} {
		require.Regexp(t, `handler "`+handler+`": .*router_test.halfHidden would lose values as JSON: the field cents is unexported`, err)
	}
}

func TestPublishRefusesWhatWouldChange(t *testing.T) {
	s := onSQLite(t)
	r, ctx := s.Router(), s.Context()
	hidden, bookings := router.NewTopic[halfHidden](s.Topic.Name()), router.NewTopic[booking](s.Topic.Name())
	require.ErrorContains(t, hidden.Validate(), "the field cents is unexported")
	require.NoError(t, bookings.Validate())
	s.InTx(func(tx *sql.Tx) error {
		for want, err := range map[string]error{
			"the field cents is unexported":     hidden.Publish(ctx, r, tx, halfHidden{"a", 700}),
			`the field "order_id" is not UTF-8`: bookings.Publish(ctx, r, tx, booking{"M\xfcller", 700}),
		} {
			require.ErrorIs(t, err, outbox.ErrInvalid)
			require.ErrorContains(t, err, want)
		}
		return nil
	})
	require.Empty(t, s.Database.TablesWith(t, "ller"))
}
