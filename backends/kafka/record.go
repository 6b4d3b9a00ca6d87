package kafka

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

const (
	idHeader = "_watermill_message_uuid" // watermill-kafka's
	// escapedHeader goes before a metadata key that would be read as the id.
	escapedHeader     = "millrace_header_"
	springTypesHeader = "spring_json_header_types"
)

// needsEscape also holds for a key that looks escaped, so that every key comes back as it was.
func needsEscape(key string) bool {
	for strings.HasPrefix(key, escapedHeader) {
		key = key[len(escapedHeader):]
	}
	return key == idHeader
}

func toRecord(topic string, msg *message.Message) *kgo.Record {
	msg = wire.Kafka.Apply(msg)
	record := &kgo.Record{Topic: topic, Value: msg.Payload, Headers: make([]kgo.RecordHeader, 2, 2+len(msg.Metadata))}
	if envelope.IsTombstone(msg) {
		record.Value = nil
	} else if record.Value == nil {
		record.Value = []byte{} // a null value would delete its key from a compacted topic
	}
	if key := msg.Metadata[envelope.Key]; key != "" {
		record.Key = []byte(key)
	}
	record.Headers[0] = kgo.RecordHeader{Key: idHeader, Value: []byte(msg.UUID)}
	record.Headers[1] = kgo.RecordHeader{Key: wire.OriginHeader, Value: []byte(asSent(record, msg.UUID).Origin())}
	for key, value := range msg.Metadata {
		if needsEscape(key) {
			key = escapedHeader + key
		}
		if key != envelope.StandInID && key != wire.OriginHeader {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
	}
	return record
}

func asSent(record *kgo.Record, id string) wire.Sent {
	return wire.Sent{Topic: record.Topic, ID: id, Key: record.Key, Body: record.Value}
}

func toMessage(record *kgo.Record) *message.Message {
	msg := message.NewMessage("", bytes.Clone(record.Value)) // or one slow message would keep its whole fetch in memory
	var origin wire.Origin
	for _, header := range unquoteSpring(record.Headers) {
		switch {
		case header.Key == idHeader:
			msg.UUID = string(header.Value)
		case header.Key == wire.OriginHeader:
			origin = wire.Origin(header.Value)
		case header.Key == droppedHeader && len(record.Value) == 0:
			wire.Refuse(msg, fmt.Sprintf("the record at offset %d of partition %d of %s unpacks to %s bytes, and only Kafka has its value: read that before the retention ends",
				record.Offset, record.Partition, record.Topic, envelope.Text(string(header.Value), 20)))
		case needsEscape(header.Key):
			msg.Metadata[header.Key[len(escapedHeader):]] = string(header.Value)
		default:
			msg.Metadata[header.Key] = string(header.Value)
		}
	}
	// The value counts, because a header may be a copy. Only a sealed tombstone has a value, and needs the header.
	if record.Value == nil {
		msg.Metadata[envelope.Tombstone] = "1"
	} else if len(record.Value) == 0 {
		delete(msg.Metadata, envelope.Tombstone)
	}
	derived := origin.Disowns(asSent(record, msg.UUID))
	if derived {
		delete(msg.Metadata, envelope.Key)
		delete(msg.Metadata, envelope.Unordered)
	}
	if len(record.Key) > 0 && msg.Metadata[envelope.Key] != string(record.Key) {
		msg.Metadata[envelope.Key] = wire.Fit(string(record.Key))
	}
	if msg.UUID != "" && !derived {
		return msg
	}
	if derived || !wire.UseStandardID(msg, record.Topic) && !wire.UseIDHeader(msg) {
		// The time tells the record from one that had its offset before the topic was made again.
		wire.StandIn(msg, fmt.Sprintf("%s/%d/%d@%d", envelope.Clip(record.Topic, 200), record.Partition, record.Offset, record.Timestamp.UnixMilli()))
	}
	if msg.Metadata[envelope.PublishedAt] == "" && record.Timestamp.UnixMilli() > 0 {
		msg.Metadata[envelope.PublishedAt] = record.Timestamp.UTC().Format(time.RFC3339Nano)
	}
	return msg
}

// unquoteSpring takes the quotes off the headers that Spring has written as JSON strings.
// It drops Spring's list of those headers, which would be wrong if a handler passed it on.
func unquoteSpring(headers []kgo.RecordHeader) []kgo.RecordHeader {
	isList := func(header kgo.RecordHeader) bool { return header.Key == springTypesHeader }
	if !slices.ContainsFunc(headers, isList) {
		return headers
	}
	var types map[string]string
	for _, header := range headers {
		if isList(header) {
			_ = json.Unmarshal(header.Value, &types) // a damaged list names no header
		}
	}
	headers = slices.DeleteFunc(slices.Clone(headers), isList)
	for i, header := range headers {
		var text string
		if types[header.Key] != "" && bytes.HasPrefix(header.Value, []byte(`"`)) && json.Unmarshal(header.Value, &text) == nil {
			headers[i].Value = []byte(text)
		}
	}
	return headers
}

// sizeOf is a little more than the size of a batch that holds only this message's record.
func sizeOf(topic string, msg *message.Message) int {
	size := 256 + len(topic) + len(msg.UUID) + len(msg.Metadata[envelope.Key]) + len(msg.Payload)
	for key, value := range wire.Kafka.Apply(msg).Metadata {
		size += 8 + len(escapedHeader) + len(key) + len(value)
	}
	return size
}
