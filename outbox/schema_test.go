package outbox_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
)

func stockPublisher(s *shop, db wsql.ContextExecutor) *wsql.Publisher {
	publisher, err := wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: s.Outbox.SchemaAdapter()}, nil)
	require.NoError(s.T, err)
	return publisher
}

func TestStockPublisherKeepsKeysAndDelays(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		tx, key := s.Begin(), outbox.Key("k")
		require.NoError(t, stockPublisher(s, tx).Publish(topic, msg("rolled back")))
		require.NoError(t, tx.Rollback())

		tx = s.Begin()
		require.NoError(t, stockPublisher(s, tx).Publish(topic, msg("after", key, outbox.After(time.Hour)), msg("at", outbox.At(time.Now().Add(time.Hour))),
			watermillDelayed("for", delay.For(time.Hour)), msg("1", key), msg("2", key), msg("3", key)))
		require.NoError(t, tx.Commit())

		to := forwarding(s)
		require.Equal(t, []string{"1", "2", "3"}, sentIDs(s, to, 3))
		s.DB.Advance(2 * time.Hour)
		require.ElementsMatch(t, []string{"after", "at", "for"}, sentIDs(s, to, 0)[3:])
	})
}

func TestStockPublisherStampsLikeAdd(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := envelope.WithCurrent(t.Context(), msg("cause"))
		tx, stock, added := s.Begin(), message.NewMessage("", []byte("\xff\x00")), message.NewMessage("", []byte("\xff\x00"))
		stock.SetContext(ctx)
		require.NoError(t, stockPublisher(s, tx).Publish(topic, stock))
		require.NoError(t, s.Outbox.Add(ctx, tx, topic, added))
		require.NoError(t, tx.Commit())

		to := forwarding(s)
		require.ElementsMatch(t, []string{stock.UUID, added.UUID}, sentIDs(s, to, 0))
		require.Empty(t, stock.Metadata, "the stamps go on a copy")
		for _, got := range to.messages() {
			require.NotEmpty(t, got.UUID)
			require.Equal(t, stock.Payload, got.Payload)
			require.NotZero(t, envelope.Published(got))
			require.Equal(t, "cause", got.Metadata[envelope.Causation])
		}
	})
}

func TestStockPublisherRefusesAndLeavesTheTransactionUsable(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		tx, largest := s.Begin(), outbox.NewMessage(make([]byte, 4<<20))
		publisher := stockPublisher(s, tx)
		for want, messages := range map[string][]*message.Message{
			"id is 256 bytes":                   {msg("good"), msg(strings.Repeat("x", 256))},
			"bad delay":                         {msg("good"), msg("m", outbox.Metadata(delay.DelayedForKey, "soon"))},
			"501 messages and the limit is 500": numbered(501),
			"bytes and the limit is 5242880":    {largest, outbox.NewMessage(make([]byte, 1<<20))},
		} {
			err := publisher.Publish(topic, messages...)
			require.ErrorIs(t, err, outbox.ErrInvalid)
			require.ErrorContains(t, err, want)
		}
		for _, name := range []string{"", "a$b", strings.Repeat("x", 101)} { // watermill-sql allows these
			require.ErrorIs(t, publisher.Publish(name, msg("m")), outbox.ErrInvalid)
		}
		require.ErrorIs(t, publisher.Publish("a b", msg("m")), wsql.ErrInvalidTopicName)

		most := numbered(500)
		for _, m := range most {
			outbox.At(time.Now())(m) // such a row takes the most arguments
		}
		require.NoError(t, publisher.Publish(topic, most...))
		require.NoError(t, publisher.Publish("Az09_.:-", largest, msg("its neighbour")))
		require.NoError(t, publisher.Publish(topic))
		require.NoError(t, tx.Commit())
		require.Equal(t, 502, s.Stored().Queued().Count())
	})
}

func TestStockPublisherHasNoSchemaToInitialize(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		publisher, err := wsql.NewPublisher(s.Pool, wsql.PublisherConfig{SchemaAdapter: s.Outbox.SchemaAdapter(), AutoInitializeSchema: true}, nil)
		require.NoError(t, err)
		require.NoError(t, publisher.Publish(topic, msg("m")))
		require.Equal(t, []string{"m"}, sentIDs(s, forwarding(s), 0))
	})
}

// errorLog is a Watermill logger that passes on the first error.
type errorLog struct {
	watermill.NopLogger
	first chan error
}

func (l errorLog) With(watermill.LogFields) watermill.LoggerAdapter { return l }

func (l errorLog) Error(_ string, err error, _ watermill.LogFields) {
	select {
	case l.first <- err:
	default:
	}
}

func TestStockSubscriberIsToldWhyItCannotRead(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		log := errorLog{first: make(chan error, 1)}
		subscriber, err := wsql.NewSubscriber(s.Pool, wsql.SubscriberConfig{SchemaAdapter: s.Outbox.SchemaAdapter(), OffsetsAdapter: wsql.DefaultMySQLOffsetsAdapter{}}, log)
		require.NoError(t, err)
		defer subscriber.Close()
		_, err = subscriber.Subscribe(t.Context(), topic)
		require.NoError(t, err)
		require.ErrorContains(t, testenv.Receive(t, log.first), "only for publishers")
	})
}

func TestAddHasNoneOfTheStockPublishersLimits(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		tx, many := s.Begin(), numbered(501)
		err := s.Outbox.Add(t.Context(), tx, topic, append(slices.Clone(many), msg(strings.Repeat("x", 256)))...)
		require.EqualError(t, err, "publish to order.paid: invalid message: id is 256 bytes and the limit is 255: shorten or hash it")
		require.ErrorIs(t, s.Outbox.Add(t.Context(), tx, "a b"), outbox.ErrInvalid)

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, s.Outbox.Add(cancelled, tx, topic, msg("m")), context.Canceled)
		require.NoError(t, s.Outbox.Add(cancelled, tx, topic), "with no messages, no statement runs")

		require.NoError(t, s.Outbox.Add(t.Context(), tx, "Az09_.:-", many...))
		require.NoError(t, tx.Commit())
		require.Equal(t, len(many), s.Stored().Queued().Count())
	})
}
