package protobuf_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/protobuf"
)

var Closed = router.NewTopic[*timestamppb.Timestamp]("day.closed").WithCodec(protobuf.Codec[*timestamppb.Timestamp]{})

func topicOf[T proto.Message](name string) router.Topic[T] {
	return router.NewTopic[T](name).WithCodec(protobuf.Codec[T]{})
}

// A Duration has the same fields as a Timestamp, so only the content type tells them apart.
func TestAHandlerOfAnotherTypeDoesNotRun(t *testing.T) {
	t.Parallel()
	testenv.EachTransport(t, func(t *testing.T, kind string, database testenv.Database) {
		s := testshop.New(t, database, kind, router.WithTransports(kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport))
		stamps, durations := topicOf[*timestamppb.Timestamp](s.Topic.Name()), topicOf[*durationpb.Duration](s.Topic.Name())
		r, publisher := s.Router(), s.Router()
		stamps.WithCloudEvents(router.CloudEvents{}).Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, at *timestamppb.Timestamp) error {
			return testshop.Record(ctx, tx, "ledger", int(at.GetSeconds()))
		})
		s.Start(r)
		binary, structured := router.CloudEvents{Source: "/shop"}, router.CloudEvents{Source: "/shop", Structured: true}
		s.InTx(func(tx *sql.Tx) error {
			for n, topic := range []router.Topic[*timestamppb.Timestamp]{stamps, stamps.WithCloudEvents(binary), stamps.WithCloudEvents(structured)} {
				require.NoError(t, topic.Publish(t.Context(), publisher, tx, &timestamppb.Timestamp{Seconds: int64(n)})) // the first is an empty payload
			}
			for _, topic := range []router.Topic[*durationpb.Duration]{durations, durations.WithCloudEvents(binary), durations.WithCloudEvents(structured)} {
				require.NoError(t, topic.Publish(t.Context(), publisher, tx, &durationpb.Duration{Seconds: 9}))
			}
			return s.Topic.Publish(t.Context(), publisher, tx, testshop.Event{N: 9})
		})
		for _, dead := range s.AwaitPoison(r, poison.Open, 4) {
			assert.Contains(t, dead.Error, `and the topic reads "application/protobuf; messageType=google.protobuf.Timestamp"`)
		}
		s.Expect("ledger", 0, 1, 2)
	})
}

func TestPayloadsOfOtherProducers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ contentType, payload, refusal string }{
		{"", "\x08\x07", ""},
		{"application/x-protobuf", "\x08\x07\x18\x01", ""}, // with a new field
		{"application/protobuf; proto=shop.Order", "\x08\x07", "shop.Order"},
		{"", "\x0a\x01a", "another type for the field google.protobuf.Timestamp.seconds"},
		{"", "\x00\x00\x00\x00\x2a\x00\x08\x07", "Confluent's schema registry, with schema id 42"},
	} {
		at, err := Closed.Decode(&message.Message{Metadata: message.Metadata{"content-type": c.contentType}, Payload: []byte(c.payload)})
		if c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal)
		} else if assert.NoError(t, err) {
			assert.EqualValues(t, 7, at.GetSeconds())
		}
	}

	wrong := &structpb.Value{}
	wrong.ProtoReflect().SetUnknown([]byte("\x18\x01")) // a number for the string
	deep := &structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{wrong}})}}
	msg, err := topicOf[*structpb.Struct]("shapes").Message(deep)
	require.NoError(t, err)
	_, err = topicOf[*structpb.Struct]("shapes").Decode(msg)
	assert.ErrorContains(t, err, "google.protobuf.Value.string_value")
}

func TestNilIsOnlyATombstone(t *testing.T) {
	t.Parallel()
	_, err := Closed.Message(nil)
	assert.ErrorIs(t, err, outbox.ErrInvalid)
	msg, err := Closed.Message(nil, outbox.Key("k"), outbox.Tombstone())
	require.NoError(t, err)
	at, err := Closed.Decode(msg)
	require.NoError(t, err)
	assert.Nil(t, at)
}
