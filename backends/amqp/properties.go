package amqp

import (
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/internal/envelope"
)

// earlierPrefix replaces [envelope.AMQPPrefix] in a header. Such a header was passed on from an
// earlier delivery, and must not be taken for a fact about this one.
const earlierPrefix = "millrace_earlier_amqp_"

// addProperties copies into the metadata the route, and each property that the message does not show already.
func addProperties(msg *message.Message, d *amqp091.Delivery, encoding string) {
	for key := range d.Headers {
		if name, found := strings.CutPrefix(key, envelope.AMQPPrefix); found && len(earlierPrefix+name) <= maxShortString {
			msg.Metadata[earlierPrefix+name] = msg.Metadata[key]
			delete(msg.Metadata, key)
		}
	}
	add := func(name, value, shown string) {
		if value != "" && value != shown {
			msg.Metadata[envelope.AMQPPrefix+name] = value
		}
	}
	// A Watermill message without a routing key came by its topic's exchange. Leaving that out keeps stored rows small.
	if _, isWatermill := d.Headers[idHeader]; !isWatermill || d.RoutingKey != "" {
		add("exchange", d.Exchange, "")
	}
	add("routing_key", d.RoutingKey, "")
	add("message_id", d.MessageId, msg.UUID)
	add("content_type", d.ContentType, msg.Metadata[envelope.ContentType])
	add("correlation_id", d.CorrelationId, msg.Metadata[envelope.Correlation])
	add("content_encoding", encoding, "")
	add("reply_to", d.ReplyTo, "")
	add("expiration", d.Expiration, "")
	add("type", d.Type, "")
	add("user_id", d.UserId, "")
	add("app_id", d.AppId, "")
	add("priority", strconv.Itoa(int(d.Priority)), "0")
	if d.DeliveryMode == amqp091.Transient {
		add("delivery_mode", "1", "")
	}
	if !d.Timestamp.IsZero() && d.Timestamp.Unix() != envelope.Published(msg).Unix() {
		add("timestamp", text(d.Timestamp), "")
	}
}
