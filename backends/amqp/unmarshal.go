package amqp

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

// unmarshal returns the delivery's message, or those of a batch.
// It cannot fail: whatever a producer sent must reach a handler or the poison store.
func unmarshal(d *amqp091.Delivery, maxPayload int) message.Messages {
	msg := message.NewMessage(text(d.Headers[idHeader]), d.Body)
	readHeaders(msg, d)
	encoding := decompress(msg, d.ContentEncoding, maxPayload)
	payloads := splitBatch(msg, text(d.Headers[batchFormatHeader]))
	if payloads != nil {
		msg.Payload = payloads[0]
	}
	identify(msg, d)
	addProperties(msg, d, encoding)

	// A batch has only the properties of its first message. The others have lost their ids.
	messages := message.Messages{msg}
	for i := 1; i < len(payloads); i++ {
		part := msg.Copy()
		if part.UUID, part.Payload = "", payloads[i]; msg.UUID != "" {
			wire.StandIn(part, wire.WithContent(fmt.Sprint(msg.UUID, "/", i), part))
		}
		messages = append(messages, part)
	}
	return messages
}

func readHeaders(msg *message.Message, d *amqp091.Delivery) {
	for key, value := range d.Headers {
		if key == idHeader || key == wire.OriginHeader || key == envelope.StandInID {
			continue
		}
		if isEscaped(key) {
			key = strings.TrimPrefix(key, escapePrefix)
		}
		msg.Metadata[key] = text(value)
	}
	fill := func(key, value string) {
		if value != "" && msg.Metadata[key] == "" {
			msg.Metadata[key] = value
		}
	}
	fill(envelope.ContentType, d.ContentType)
	fill(envelope.Correlation, d.CorrelationId)
	if _, isWatermill := d.Headers[idHeader]; !isWatermill && !d.Timestamp.IsZero() {
		fill(envelope.PublishedAt, text(d.Timestamp))
	}
}

// identify leaves a message with no id at all as it is, because nothing else shows that a delivery is a repeat.
func identify(msg *message.Message, d *amqp091.Delivery) {
	origin := wire.Origin(text(d.Headers[wire.OriginHeader]))
	switch {
	case msg.UUID == "":
		if !wire.UseStandardID(msg, "") {
			if msg.UUID = d.MessageId; msg.UUID == "" {
				wire.UseIDHeader(msg)
			}
		}
	case !origin.Disowns(wire.Sent{Topic: address(d.Exchange, d.RoutingKey), ID: msg.UUID, Body: msg.Payload}):
	case cmp.Or(d.MessageId, msg.UUID) != msg.UUID: // the producer has copied the headers, and set an id of its own
		msg.UUID = d.MessageId
	default:
		wire.StandIn(msg, wire.WithContent(msg.UUID, msg))
	}
}

// address stands for a topic, because several can share an exchange.
func address(exchange, routingKey string) string {
	if routingKey == "" {
		return exchange
	}
	return exchange + "/" + routingKey
}
