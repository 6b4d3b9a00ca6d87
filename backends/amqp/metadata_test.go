//go:build integration

package amqp_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func manyKeys(n int) message.Metadata {
	metadata := message.Metadata{}
	for i := range n {
		metadata[strconv.Itoa(i)] = ""
	}
	return metadata
}

func keys(names ...string) message.Metadata {
	metadata := message.Metadata{}
	for _, name := range names {
		metadata[name] = "value of " + name
	}
	return metadata
}

// redelivered nacks the next message and returns its second delivery, to which the broker adds headers.
func (f *fixture) redelivered(messages <-chan *message.Message) *message.Message {
	f.Helper()
	testenv.Receive(f, messages).Nack()
	msg := testenv.Receive(f, messages)
	msg.Ack()
	return msg
}

func TestAwkwardMetadataArrivesWhole(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		log := newLog()
		b := f.open(amqp.Config{Logger: log.Logger})
		messages := f.consume(b, f.sub)
		long := strings.Repeat("v", 300)
		for id, metadata := range map[string]message.Metadata{
			"routing":    keys("CC", "BCC", "millrace_header_CC", "millrace_header_other", "_watermill_message_uuid"),
			"extensions": keys("x-delay", "x-stream-offset", "x-cc", "x-routing-key", "x-exchange", "x-priority", "x-"),
			"\xff\x00":   {"": "no key", "\xfe": "\xfd", "x-\xfe": "\xfd", envelope.ContentType: "\xff", envelope.Correlation: "\xff"},
			long:         {envelope.ContentType: long, envelope.Correlation: long, envelope.PublishedAt: "0001-01-02T00:00:00Z"},
			"":           keys(strings.Repeat("k", 255)),
			"many":       manyKeys(8000),
			"large":      {"large": strings.Repeat("v", 100_000)},
		} {
			sent := message.NewMessage(id, nil)
			sent.Metadata = metadata
			require.NoError(f, b.Publish(f.sub.Topic, sent), "%q", id)

			got := f.redelivered(messages)
			assert.Equal(f, id, got.UUID)
			assert.Subset(f, got.Metadata, metadata, "%q", id)
			assert.NotContains(f, got.Metadata, "millrace_unreadable_headers")
		}
		assert.Empty(f, log.String(), "no connection or channel was lost")
	})
}

func TestTheBrokersOwnHeadersAreNotSentBack(t *testing.T) {
	f := shared(t)
	b := f.open(amqp.Config{})
	messages := f.consume(b, f.sub)
	sent := message.NewMessage("a", nil)
	sent.Metadata = keys("x-death", "x-first-death-queue", "x-last-death-reason", "x-delivery-count")
	require.NoError(t, b.Publish(f.sub.Topic, sent))
	got := testenv.Receive(t, messages)
	for key, value := range sent.Metadata {
		assert.NotEqual(t, value, got.Metadata[key])
	}
}

func TestMetadataThatCannotTravelIsRefused(t *testing.T) {
	f := shared(t)
	log := newLog()
	b := f.open(amqp.Config{Logger: log.Logger})
	for reason, metadata := range map[string]message.Metadata{
		"a metadata key has 256 bytes": keys(strings.Repeat("k", 256)),
		"the metadata has 8001 keys":   manyKeys(8001),
		"the broker's frame has room":  {"large": strings.Repeat("v", 200_000)},
	} {
		bad := message.NewMessage("bad", nil)
		bad.Metadata = metadata
		f.requireOnlyRefused(b, backends.Outgoing{Topic: f.sub.Topic, Message: bad}, reason)
	}
	assert.Empty(t, log.String(), "no connection or channel was lost")
}

func TestForeignHeadersCannotKillAConsumer(t *testing.T) {
	f := shared(t)
	log := newLog()
	messages := f.consume(f.open(amqp.Config{Logger: log.Logger}), f.sub)
	deep, wide := amqp091.Table{}, amqp091.Table{}
	for range 40 {
		deep = amqp091.Table{"in": deep}
	}
	for key := range manyKeys(9000) {
		wide[key] = true
	}
	frame := f.plainConnection().Config.FrameSize
	for id, headers := range map[string]amqp091.Table{
		"deep": {"deep": deep},
		"wide": {"wide": wide},
		// It fits a frame until the broker adds its count of deliveries.
		"full": {"full": strings.Repeat("v", frame-65)},
	} {
		headers["tenant"] = "acme"
		f.plainPublish(f.sub.Topic, "", amqp091.Publishing{MessageId: id, Headers: headers, Body: []byte("body")})

		got := f.redelivered(messages)
		assert.Equal(t, id, got.UUID)
		assert.Equal(t, "body", string(got.Payload))
		assert.NotEmpty(t, got.Metadata["millrace_unreadable_headers"], id)
		assert.Equal(t, "acme", got.Metadata["tenant"], id)
	}
	assert.Empty(t, log.String(), "no connection or channel was lost")
}
