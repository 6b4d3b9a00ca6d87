package router_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func takeAs[T any](r *router.Router, topic router.Topic[T], name string, opts ...router.HandlerOption) {
	topic.Handle(r, name, func(context.Context, *sql.Tx, T) error { return nil }, opts...)
}

func TestTwoTypesForOneTopicAreRefused(t *testing.T) {
	t.Parallel()
	events, orders, stream := router.NewTopic[event]("paid"), router.NewTopic[Order]("paid"), router.NewStream("account")
	r := routertest.New(t, router.Config{}).Router
	takeAs(r, events, "first")
	takeAs(r, orders, "second")
	orders.Schedule(r, "third", "@daily", func(time.Time) Order { return Order{} })
	takeAs(r, router.NewEvent[event](stream, "opened"), "fourth")
	takeAs(r, router.NewEvent[Order](stream, "opened"), "fifth")
	err := r.Run(t.Context())
	for _, want := range []string{`handler "second": topic paid has two types in this router`, `schedule "third": topic paid has two`, `"fifth": topic account with tag opened has two`} {
		assert.ErrorContains(t, err, want)
	}

	h := routertest.New(t, router.Config{})
	takeAs(h.Router, events, "typed")
	takeAs(h.Router, router.NewTopic[*event]("paid"), "tombstones")
	takeAs(h.Router, router.NewTopic[[]byte]("paid"), "bytes")
	takeAs(h.Router, router.NewTopic[map[string]any]("paid"), "audit")
	takeAs(h.Router, router.NewTopic[Order]("mixed"), "orders", router.Tags("order"))
	takeAs(h.Router, router.NewTopic[event]("mixed"), "events", router.Tags("event"))
	h.RunUntilIdle()
	_, err = orders.Send(t.Context(), h.Router, Order{})
	assert.ErrorIs(t, err, outbox.ErrInvalid)
	assert.ErrorContains(t, err, "two types")
	_, err = router.NewTopic[Order]("mixed").Send(t.Context(), h.Router, Order{}, outbox.Tag("event"))
	assert.ErrorContains(t, err, "two types")
	_, err = router.NewTopic[Order]("mixed").Send(t.Context(), h.Router, Order{}, outbox.Tag("order"))
	assert.NoError(t, err)
}

// labelled writes JSON under another content type, so that only the label can stop a handler.
type labelled[T any] string

func (l labelled[T]) ContentType() string           { return string(l) }
func (labelled[T]) Marshal(value T) ([]byte, error) { return json.Marshal(value) }
func (labelled[T]) Unmarshal(payload []byte) (value T, err error) {
	err = json.Unmarshal(payload, &value)
	return value, err
}

func TestBatchesAndRequestsCheckTheContentType(t *testing.T) {
	s := onSQLite(t)
	r, q := asking(s), requestOf(s)
	q.Handle(r, "bank", book)
	s.Topic.WithCloudEvents(router.CloudEvents{}).HandleBatch(r, "bulk", func(ctx context.Context, tx *sql.Tx, events []event) (err error) {
		for i, info := range router.Messages(ctx) {
			err = errors.Join(err, record(ctx, tx, "bulk"+info.CloudEvent["source"], events[i].N))
		}
		return err
	})
	s.Start(r)
	s.InTx(func(tx *sql.Tx) error {
		_, err := router.NewRequest[string](s.Topic.WithCodec(labelled[event]("application/cbor"))).Submit(s.Context(), r, tx, "other", event{N: 1})
		return errors.Join(err, s.Topic.WithCloudEvents(router.CloudEvents{Source: "/till"}).Publish(s.Context(), r, tx, event{N: 2}))
	})
	requireAnswer(s, r, q, "id", 3)
	for _, dead := range s.AwaitPoison(r, poison.Open, 2) {
		assert.Contains(t, dead.Error, `the payload is "application/cbor"`)
	}
	s.Expect("bank", 2, 3)
	s.Expect("bulk/till", 2)
	s.Expect("bulk", 3)

	_, err := q.WithCodec(labelled[string]("application/cbor")).Wait(s.Context(), r, "id")
	assert.ErrorContains(t, err, `the payload is "application/json"`)
}

func TestAPayloadSaysWhatItIs(t *testing.T) {
	t.Parallel()
	topic := router.NewTopic[event]("paid")
	decode := func(contentType, payload string) error {
		_, err := topic.Decode(&message.Message{Metadata: message.Metadata{"content_type": contentType}, Payload: []byte(payload)})
		return err
	}
	for _, harmless := range []string{"", "text/plain", "application/octet-stream", "Application/JSON; charset=UTF-8", "text/x-json", "application/vnd.protobuf-team+json", ";;"} {
		assert.NoError(t, decode(harmless, `{"n":1}`), harmless)
	}
	for _, other := range []string{"application/x-protobuf", "avro/binary", "application/vnd.apache.avro+binary", "text/xml"} {
		assert.ErrorContains(t, decode(other, `{"n":1}`), `and the topic reads "application/json"`, other)
	}
	assert.ErrorContains(t, decode("", "\x00\x00\x00\x01\x02"+`{"n":1}`), "Confluent's schema registry, with schema id 258")
	assert.ErrorContains(t, decode("avro/binary", "\x03\x000123456789abcdef\x02"), "AWS Glue's schema registry")

	topic = topic.WithVersion(2, func([]byte) ([]byte, error) { return []byte(`{"n":1}`), nil })
	require.NoError(t, decode("text/xml", "<n>1</n>"), "an upcaster may change the encoding")
}
