package amqp

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"strings"
	"time"

	stock "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

const (
	idHeader     = stock.DefaultMessageUUIDHeaderKey
	escapePrefix = "millrace_header_"
	maxKeys      = maxFields - 100 // the broker adds some of its own
)

// isEscaped reports whether a metadata key travels under escapePrefix: it means something else as a
// header, or it looks like the escaped form of such a key.
func isEscaped(key string) bool {
	for found := true; found; {
		key, found = strings.CutPrefix(key, escapePrefix)
	}
	return key == "CC" || key == "BCC" || key == idHeader || key == batchFormatHeader
}

// isBrokerOwned reports whether a header is the broker's record of an earlier delivery.
// It would be wrong on a new message, and the broker does not expect it as text.
func isBrokerOwned(key string) bool {
	switch key {
	case "x-death", "x-delivery-count", "x-acquired-count", "x-received-from", "x-shovelled":
		return true
	}
	return strings.HasPrefix(key, "x-first-death-") || strings.HasPrefix(key, "x-last-death-")
}

func marshal(msg *message.Message, route Topic) (amqp091.Publishing, error) {
	msg = wire.AMQP.Apply(msg)
	p, err := stock.DefaultMarshaler{}.Marshal(msg)
	if err != nil {
		return p, err
	}
	maps.DeleteFunc(p.Headers, func(key string, _ any) bool {
		return isBrokerOwned(key) || isEscaped(key) || key == envelope.RoutingKey
	})
	for key, value := range msg.Metadata {
		if isEscaped(key) {
			p.Headers[escapePrefix+key] = value
		}
	}
	p.Headers[idHeader] = msg.UUID
	p.Headers[wire.OriginHeader] = string(wire.Sent{Topic: address(route.Exchange, route.RoutingKey), ID: msg.UUID, Body: msg.Payload}.Origin())
	p.MessageId = property(msg.UUID)
	p.ContentType = property(msg.Metadata[envelope.ContentType])
	p.CorrelationId = property(msg.Metadata[envelope.Correlation])
	if p.Timestamp = envelope.Published(msg); p.Timestamp.Unix() <= 0 {
		p.Timestamp = time.Now()
	}
	return p, nil
}

// property returns "" for a value that is too long for an AMQP property. The header still carries it.
func property(value string) string {
	if len(value) > maxShortString {
		return ""
	}
	return value
}

// checkFrame refuses headers that would kill our connection, or a consumer's.
func checkFrame(p *amqp091.Publishing, frameSize int) error {
	const fixed, perHeader = 64, 6
	size := fixed + len(p.MessageId) + len(p.ContentType) + len(p.CorrelationId)
	for key, value := range p.Headers {
		if len(key) > maxShortString {
			return fmt.Errorf("a metadata key has %d bytes and AMQP allows %d", len(key), maxShortString)
		}
		size += perHeader + len(key) + len(text(value))
	}
	if keys := len(p.Headers) - 2; keys > maxKeys { // the id and its origin are no metadata
		return fmt.Errorf("the metadata has %d keys and the limit is %d", keys, maxKeys)
	}
	// The broker needs room for headers of its own when it redelivers or dead-letters.
	if room := frameSize - min(4096, frameSize/4); frameSize > 0 && size > room {
		return fmt.Errorf("the metadata takes %d bytes and the broker's frame has room for %d", size, room)
	}
	return nil
}

// text renders a header's value. Arrays and tables become JSON.
func text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case nil:
		return ""
	case []byte:
		return string(v)
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case amqp091.Decimal:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)
		return new(big.Rat).SetFrac(big.NewInt(int64(v.Value)), unit).FloatString(int(v.Scale))
	case []any, amqp091.Table:
		encoded, _ := json.Marshal(plain(v)) // plain leaves nothing that could fail
		return string(encoded)
	}
	return fmt.Sprint(value)
}

// plain replaces, throughout a header's value, whatever JSON has no form for.
func plain(value any) any {
	switch v := value.(type) {
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = plain(item)
		}
		return items
	case amqp091.Table:
		fields := make(map[string]any, len(v))
		for key, field := range v {
			fields[key] = plain(field)
		}
		return fields
	case amqp091.Decimal:
		return json.Number(text(v))
	case []byte, time.Time:
		return text(v)
	case float32, float64:
		if _, err := json.Marshal(v); err != nil { // it is infinite, or not a number
			return text(v)
		}
	}
	return value
}
