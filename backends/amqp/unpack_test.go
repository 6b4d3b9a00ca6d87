//go:build integration

package amqp_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func gzipped(t *testing.T, plain []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

func springBatch(id string, payloads ...string) amqp091.Publishing {
	p := amqp091.Publishing{MessageId: id, Headers: amqp091.Table{"springBatchFormat": "lengthHeader4"}}
	for _, payload := range payloads {
		p.Body = append(binary.BigEndian.AppendUint32(p.Body, uint32(len(payload))), payload...)
	}
	return p
}

// relay returns a function that publishes as another client, and returns how the message arrives.
func (f *fixture) relay(cfg amqp.Config) func(amqp091.Publishing) *message.Message {
	messages := f.consume(f.open(cfg), f.sub)
	return func(p amqp091.Publishing) *message.Message {
		f.plainPublish(f.sub.Topic, "", p)
		msg := testenv.Receive(f, messages)
		msg.Ack()
		return msg
	}
}

func TestUnpackingIsBoundedAndSaysWhyItFails(t *testing.T) {
	const limit = 1000
	arrives := shared(t).relay(amqp.Config{MaxPayload: limit})
	for encoding, left := range map[string]string{"gzip": "", "gzip, UTF-8": "UTF-8", "GZIP:UTF-8": "UTF-8"} {
		got := arrives(amqp091.Publishing{ContentEncoding: encoding, Body: gzipped(t, make([]byte, limit))})
		assert.Len(t, got.Payload, limit)
		assert.Equal(t, left, got.Metadata[envelope.AMQPPrefix+"content_encoding"])
	}
	cutShort := springBatch("b", "one", "two")
	cutShort.Body = cutShort.Body[:len(cutShort.Body)-1]
	for cause, p := range map[string]amqp091.Publishing{
		"raise limits.payload":     {ContentEncoding: "gzip", Body: gzipped(t, make([]byte, limit+1))},
		"marked as zip":            {ContentEncoding: "zip", Body: []byte("plain")},
		"marked as deflate":        {ContentEncoding: "deflate", Body: []byte("plain")},
		"compressed with br":       {ContentEncoding: "br", Body: []byte("x")},
		"cut short":                cutShort,
		"unknown format":           {Headers: amqp091.Table{"springBatchFormat": "own"}, Body: []byte("x")},
		"more than 10000 messages": springBatch("b", make([]string, 10_001)...),
	} {
		got := arrives(p)
		assert.ErrorContains(t, envelope.Intact(got), cause)
		assert.Equal(t, p.Body, []byte(got.Payload), cause)
	}
}

func TestABatchStaysInTheBrokerUntilAllOfItIsAcked(t *testing.T) {
	f := shared(t)
	f.sub.Prefetch = 2
	b := f.open(amqp.Config{})
	messages := f.consume(b, f.sub)
	payloads := []string{"a", "b", "b", "", "c"}
	f.plainPublish(f.sub.Topic, "", springBatch("first", payloads...))
	take := func(from <-chan *message.Message, settleThird func(*message.Message) bool) (taken message.Messages) {
		for i, want := range payloads {
			msg := testenv.Receive(t, from)
			assert.Equal(t, want, string(msg.Payload))
			assert.Equal(t, i > 0, envelope.LacksOwnID(msg))
			if taken = append(taken, msg); i == 2 {
				settleThird(msg)
			} else {
				msg.Ack()
			}
		}
		return taken
	}
	ids := take(messages, (*message.Message).Nack).IDs()
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), len(payloads))
	assert.Equal(t, ids, take(messages, func(*message.Message) bool { return false }).IDs())
	require.NoError(t, b.Close())

	b = f.open(amqp.Config{})
	assert.Equal(t, ids, take(f.consume(b, f.sub), (*message.Message).Ack).IDs())
	require.NoError(t, b.Close())

	f.plainPublish(f.sub.Topic, "", springBatch("second", payloads...))
	var kept message.Messages
	require.NoError(t, f.open(amqp.Config{}).Remove(t.Context(), f.sub, func(batch []*message.Message) error { kept = append(kept, batch...); return nil }))
	require.Len(t, kept, len(payloads))
	assert.Equal(t, "second", kept[0].UUID)
}

func TestIDsThatAStandardDefinesAreUsed(t *testing.T) {
	arrives := shared(t).relay(amqp.Config{})
	for _, headers := range []amqp091.Table{{"cloudEvents_id": "1", "cloudEvents_source": "/till"}, {"cloudEvents:id": "1", "cloudEvents:source": "/till"}} {
		assert.Equal(t,
			arrives(amqp091.Publishing{MessageId: "a", ContentType: "application/cloudevents+json", Body: []byte(`{"id":"1","source":"/till"}`)}).UUID,
			arrives(amqp091.Publishing{MessageId: "b", Headers: headers}).UUID)
	}
	assert.Equal(t, "7", arrives(amqp091.Publishing{Headers: amqp091.Table{"cap-msg-id": []byte("7")}}).UUID)
	assert.Regexp(t, "^7@", arrives(amqp091.Publishing{Headers: amqp091.Table{"id": "7"}}).UUID)
	assert.Equal(t, "own", arrives(amqp091.Publishing{MessageId: "own", Headers: amqp091.Table{"id": "7"}}).UUID)
}

func TestAnIDFromAnotherTopicCountsOnlyForAnUnchangedMessage(t *testing.T) {
	f := shared(t)
	exchange, queue := f.foreignTopology("direct", "order.paid")
	source := f.open(amqp.Config{Topics: map[string]amqp.Topic{"source": {Exchange: exchange, RoutingKey: "order.paid", Existing: true}}})
	require.NoError(t, source.Publish("source", order()))
	d, arrives := f.plainReceive(queue), f.relay(amqp.Config{})
	forward := func(id, body string) *message.Message {
		return arrives(amqp091.Publishing{Headers: d.Headers, MessageId: id, Body: []byte(body)})
	}
	f.requireOrder(forward(d.MessageId, string(d.Body)))
	fee := forward(d.MessageId, "fee")
	assert.True(t, envelope.LacksOwnID(fee))
	assert.Equal(t, fee.UUID, forward("", "fee").UUID)
	assert.NotEqual(t, fee.UUID, forward(d.MessageId, "tax").UUID)
	assert.Equal(t, "FEE:1", forward("FEE:1", "fee").UUID)
}
