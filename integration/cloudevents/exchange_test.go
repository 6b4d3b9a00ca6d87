//go:build integration

package cloudevents

import (
	"context"
	"database/sql"
	"slices"
	"testing"

	"github.com/cloudevents/sdk-go/v2/binding"
	sdk "github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/protobuf"
)

const paid = "com.shop.paid"

var modes = map[bool]func(context.Context) context.Context{false: binding.WithForceBinary, true: binding.WithForceStructured}

// An encoding is a codec, and how the SDK's side writes a number in it.
type encoding[T any] struct {
	topic  func(name string) router.Topic[T]
	value  func(n int) T
	number func(T) int
	// The SDK takes bytes as they are, and encodes any other value.
	data        func(n int) any
	contentType string
}

func TestJSON(t *testing.T) {
	encoding[testshop.Event]{
		topic: router.NewTopic[testshop.Event], contentType: "application/json",
		value:  func(n int) testshop.Event { return testshop.Event{N: n} },
		number: func(e testshop.Event) int { return e.N },
		data:   func(n int) any { return map[string]int{"n": n} },
	}.test(t)
}

func TestProtobuf(t *testing.T) {
	type number = *wrapperspb.Int64Value
	encoding[number]{
		topic: func(name string) router.Topic[number] {
			return router.NewTopic[number](name).WithCodec(protobuf.Codec[number]{})
		},
		contentType: "application/protobuf; messageType=google.protobuf.Int64Value",
		value:       func(n int) number { return wrapperspb.Int64(int64(n)) },
		number:      func(n number) int { return int(n.GetValue()) },
		data: func(n int) any {
			data, err := proto.Marshal(wrapperspb.Int64(int64(n)))
			require.NoError(t, err)
			return data
		},
	}.test(t)
}

func (c encoding[T]) test(t *testing.T) {
	t.Parallel()
	for kind, connect := range peers {
		if slices.Contains(testenv.Transports(), kind) {
			t.Run(kind, func(t *testing.T) {
				t.Parallel()
				c.exchange(testshop.New(t, testenv.NewDatabase(t, "sqlite"), kind, router.WithTransports(kafka.Transport, nats.Transport)), connect)
			})
		}
	}
}

func (c encoding[T]) event(t *testing.T, source, id, typ string, n int) *sdk.Event {
	e := sdk.New()
	e.SetSource(source)
	e.SetID(id)
	e.SetType(typ)
	e.SetSubject("order")
	e.SetExtension("partitionkey", "account-7")
	require.NoError(t, e.SetData(c.contentType, c.data(n)))
	return &e
}

func (c encoding[T]) exchange(s *testshop.Shop, connect func(*testshop.Shop) peer) {
	r, topic, seen := s.Router(), c.topic(s.Topic.Name()), make(chan router.Info, 20)
	topic.WithCloudEvents(router.CloudEvents{Type: paid}).Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, value T) error {
		seen <- router.Message(ctx)
		return testshop.Record(ctx, tx, "ledger", c.number(value))
	}, router.Ordered())
	s.Start(r)
	other, effects := connect(s), []int(nil)

	for structured, id := range map[bool]string{false: "binary", true: "structured"} {
		ours := topic.WithCloudEvents(router.CloudEvents{Source: "/shop", Type: paid, Structured: structured})
		_, err := ours.Send(s.Context(), r, c.value(1), outbox.ID(id), outbox.Key("account-7"), outbox.Metadata("ce_subject", "order"))
		require.NoError(s, err)
		msg := other.receive()
		assert.Equal(s, structured, msg.ReadEncoding() == binding.EncodingStructured)
		got, err := binding.ToEvent(s.Context(), msg)
		require.NoError(s, err)
		require.NoError(s, got.Validate())
		for _, name := range []string{"kafkaoffset", "kafkapartition", "kafkatopic"} { // the SDK adds these as it reads
			got.SetExtension(name, nil)
		}
		want := c.event(s.T, "/shop", id, paid, 1)
		require.NotZero(s, got.Time())
		want.SetTime(got.Time())
		assert.Equal(s, want.Context.String(), got.Context.String())
		assert.Equal(s, want.Data(), got.Data())
		testenv.Receive(s, seen)
		effects = append(effects, 1)
	}

	for n, structured := range []bool{false, true} {
		source := []string{"/till", "/web"}[n] // one id from two sources is two events
		other.send(modes[structured](s.Context()), c.event(s.T, source, "7", paid, 2+n))
		info := testenv.Receive(s, seen)
		assert.Equal(s, topic.WithCloudEvents(router.CloudEvents{Source: source}).MessageID("7"), info.ID)
		assert.Equal(s, []string{paid, "account-7", "7", source, "order"},
			[]string{info.Tag, info.Key, info.CloudEvent["id"], info.CloudEvent["source"], info.CloudEvent["subject"]})
		effects = append(effects, 2+n)

		// These are copies: one in the other mode, and one of Millrace's own events.
		other.send(modes[!structured](s.Context()), c.event(s.T, source, "7", paid, 2+n))
		other.send(modes[structured](s.Context()), c.event(s.T, "/shop", "binary", paid, 1))
	}
	other.send(s.Context(), c.event(s.T, "/till", "8", "com.shop.refunded", 9))
	assert.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, "type is not "+paid)
	s.Expect("ledger", effects...)
}
