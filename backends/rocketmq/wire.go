package rocketmq

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	// escapedProperty holds, as a URL query, what cannot be a property. Each of Millrace's messages has it.
	escapedProperty = "MILLRACE"
	escapedID       = "id"
	escapedEmpty    = "empty" // the body stands in for an empty payload
	escapedMetadata = "m."    // a prefix
	// compressionKey names the compression of a foreign payload that could not be unpacked.
	compressionKey = "millrace_rocketmq_compression"

	maxProperties = 32767 - 512      // the broker adds some of its own
	maxBody       = 16<<20 - 256<<10 // a broker drops the connection at a frame of 16 MiB
	maxUnpacked   = 64 << 20
)

// ownProperties maps the metadata that RocketMQ has its own property for.
var ownProperties = map[string]string{envelope.Tag: primitive.PropertyTags, envelope.Key: primitive.PropertyKeys}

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
func encode(msg *message.Message) (*primitive.Message, int, error) {
	properties, escaped := make(map[string]string, len(msg.Metadata)+2), url.Values{}
	for key, value := range msg.Metadata {
		if isPlain(key) && isPlain(value) && !isSystemProperty(key) {
			properties[cmp.Or(ownProperties[key], key)] = value
		} else {
			escaped.Set(escapedMetadata+key, value)
		}
	}
	// A copy has the same UNIQ_KEY, so that a foreign consumer can recognise it.
	id := msg.UUID
	if !isPlain(id) {
		escaped.Set(escapedID, id)
		id = fmt.Sprintf("%X", sha256.Sum256([]byte(id)))[:32]
	}
	body := msg.Payload
	if len(body) == 0 { // a broker fails on an empty one
		body = []byte(" ")
		escaped.Set(escapedEmpty, "1")
	}
	properties[primitive.PropertyUniqueClientMessageIdKeyIndex] = id
	properties[escapedProperty] = cmp.Or(escaped.Encode(), "-")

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
	encoded := &primitive.Message{Body: body}
	encoded.WithProperties(properties)
	return encoded, size + len(body), nil
}

// A record is one message as a broker stores it.
type record []byte

// Where a record has the fields that are read before it is decoded.
const (
	offsetAt  = 20
	flagsAt   = 36
	storedAt  = 56 // after an IPv4 address
	minRecord = 91
)

func splitRecords(data []byte) (records []record, err error) {
	for len(data) > 0 {
		size := 0
		if len(data) >= minRecord {
			size = int(binary.BigEndian.Uint32(data))
		}
		if size < minRecord || size > len(data) {
			return nil, errors.New("the broker sent an incomplete message")
		}
		records, data = append(records, data[:size]), data[size:]
	}
	return records, nil
}

func (r record) offset() int64 { return int64(binary.BigEndian.Uint64(r[offsetAt:])) }

// storedAt is in milliseconds, by the broker's clock.
func (r record) storedAt() int64 {
	at := storedAt
	if binary.BigEndian.Uint32(r[flagsAt:])&primitive.FlagBornHostV6 != 0 {
		at += net.IPv6len - net.IPv4len
	}
	return int64(binary.BigEndian.Uint64(r[at:]))
}

func (r record) decode() *message.Message {
	// The client would unpack without a limit, and would not say when it fails. So it gets a copy without the flag.
	// The copy also keeps a slow message from holding the memory of its whole pull.
	flags, data := binary.BigEndian.Uint32(r[flagsAt:]), slices.Clone(r)
	binary.BigEndian.PutUint32(data[flagsAt:], flags&^primitive.FlagCompressed)
	stored := primitive.DecodeMessage(data)[0]

	msg := message.NewMessage(stored.MsgId, slices.Clip(stored.Body))
	properties := stored.GetProperties()
	for name, value := range properties {
		if !isSystemProperty(name) {
			msg.Metadata[name] = value
		}
	}
	for key, name := range ownProperties {
		if value := properties[name]; value != "" {
			msg.Metadata[key] = value
		}
	}
	if text, ours := properties[escapedProperty]; ours {
		unescape(msg, text)
	} else if msg.Metadata[envelope.PublishedAt] == "" {
		msg.Metadata[envelope.PublishedAt] = time.UnixMilli(stored.BornTimestamp).UTC().Format(time.RFC3339Nano)
	}
	if flags&primitive.FlagCompressed != 0 {
		unpack(msg, flags>>8&7)
	}
	return msg
}

func unescape(msg *message.Message, text string) {
	escaped, _ := url.ParseQuery(text) // it returns what it can read
	for name, values := range escaped {
		if key, ok := strings.CutPrefix(name, escapedMetadata); ok {
			msg.Metadata[key] = values[0]
		} else if name == escapedID {
			msg.UUID = values[0]
		}
	}
	if escaped.Has(escapedEmpty) {
		msg.Payload = nil
	}
}

// unpack undoes the compression that the Java and Go clients apply to bodies over 4 KiB.
func unpack(msg *message.Message, kind uint32) {
	compression := cmp.Or(map[uint32]string{1: "lz4", 2: "zstd"}[kind], "zlib")
	if packed, err := zlib.NewReader(bytes.NewReader(msg.Payload)); err == nil {
		if payload, err := io.ReadAll(io.LimitReader(packed, maxUnpacked+1)); err == nil && len(payload) <= maxUnpacked {
			msg.Payload = payload
			return
		}
	}
	msg.Metadata[compressionKey] = compression
}
