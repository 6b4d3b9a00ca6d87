package rocketmq

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

const (
	// escapedProperty holds, as a URL query, what cannot be a property. Each of Millrace's messages has it.
	escapedProperty = "MILLRACE"
	escapedID       = "id"
	escapedEmpty    = "empty" // the body stands in for an empty payload
	escapedMetadata = "m."    // a prefix
	escapedOrigin   = "origin"

	emptyBody = " " // a broker fails on an empty one

	maxProperties = 32767 - 512      // the broker adds some of its own
	maxBody       = 16<<20 - 256<<10 // a broker drops the connection at a frame of 16 MiB
)

// ownProperties maps the metadata that RocketMQ has its own property for.
var ownProperties = map[string]string{envelope.Tag: remoting.TagProperty, envelope.Key: remoting.KeysProperty}

// systemProperties have a meaning to brokers or clients, so metadata must not set them.
var systemProperties = func() map[string]bool {
	names := map[string]bool{escapedProperty: true}
	for name := range strings.FieldsSeq(`KEYS TAGS WAIT DELAY RETRY_TOPIC REAL_TOPIC REAL_QID TRAN_MSG PGROUP MIN_OFFSET MAX_OFFSET
		BUYER_ID ORIGIN_MESSAGE_ID TRANSFER_FLAG CORRECTION_FLAG MQ2_FLAG RECONSUME_TIME MSG_REGION TRACE_ON UNIQ_KEY EXTEND_UNIQ_INFO
		MAX_RECONSUME_TIMES CONSUME_START_TIME DUP_INFO CHECK_IMMUNITY_TIME_IN_SECONDS TRAN_PREPARED_QUEUE_OFFSET TRANSACTION_CHECK_TIMES
		INSTANCE_ID CORRELATION_ID REPLY_TO_CLIENT TTL ARRIVE_TIME PUSH_REPLY_TIME CLUSTER MSG_TYPE POP_CK POP_CK_OFFSET 1ST_POP_TIME
		PROPERTY_FORWARD_QUEUE_ID REDIRECT TRACE_CONTEXT BORN_TIMESTAMP DLQ_ORIGIN_TOPIC DLQ_ORIGIN_MESSAGE_ID SHARDING_KEY`) {
		names[name] = true
	}
	return names
}()

func isSystemProperty(name string) bool {
	return systemProperties[name] || strings.HasPrefix(name, "__") && name != "__TypeId__" ||
		strings.HasPrefix(name, "TIMER_") || strings.HasPrefix(name, "INNER_")
}

// isPlain reports whether text survives as a property. The broker drops empty ones, splits at the bytes 1 and 2, and reads UTF-8.
func isPlain(text string) bool {
	return text != "" && !strings.ContainsAny(text, "\x00\x01\x02") && utf8.ValidString(text)
}

// encode also returns the message's size.
func encode(topic string, msg *message.Message) (*remoting.Message, int, error) {
	msg = wire.RocketMQ.Apply(msg)
	properties, escaped := make(map[string]string, len(msg.Metadata)+4), url.Values{}
	for key, value := range msg.Metadata {
		if isPlain(key) && isPlain(value) && !isSystemProperty(key) {
			properties[cmp.Or(ownProperties[key], key)] = value
		} else {
			escaped.Set(escapedMetadata+key, value)
		}
	}
	key := properties[remoting.KeysProperty]
	if key != "" {
		properties[remoting.JavaShardingKey], properties[remoting.GoShardingKey] = key, key
	}
	escaped.Set(escapedOrigin, string(wire.Sent{Topic: topic, ID: msg.UUID, Key: []byte(key), Body: msg.Payload}.Origin()))
	// A copy has the same UNIQ_KEY, so that a foreign consumer can recognise it.
	id := msg.UUID
	if !isPlain(id) {
		escaped.Set(escapedID, id)
		id = fmt.Sprintf("%X", sha256.Sum256([]byte(id)))[:32]
	}
	body := msg.Payload
	if len(body) == 0 {
		body = []byte(emptyBody)
		escaped.Set(escapedEmpty, "1")
	}
	properties[remoting.IDProperty] = id
	properties[escapedProperty] = escaped.Encode()

	size := 0
	for name, value := range properties {
		size += len(name) + len(value) + 2
	}
	if size > maxProperties {
		return nil, 0, fmt.Errorf("%w: the id and the metadata take %d bytes, and RocketMQ's limit on properties leaves %d: move them to the payload",
			backends.ErrRefused, size, maxProperties)
	}
	if len(msg.Payload) > maxBody {
		return nil, 0, fmt.Errorf("%w: the payload is %d bytes, and RocketMQ's frameMaxLength leaves %d, whatever the broker's maxMessageSize is",
			backends.ErrRefused, len(msg.Payload), maxBody)
	}
	return &remoting.Message{Body: body, Properties: properties}, size + len(body), nil
}
