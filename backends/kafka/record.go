package kafka

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	idHeader = "_watermill_message_uuid" // watermill-kafka's
	// escapedHeader goes before a metadata key that would be read as the id.
	escapedHeader = "millrace_header_"
)

// needsEscape also holds for a key that looks escaped, so that every key comes back as it was.
func needsEscape(key string) bool {
	for strings.HasPrefix(key, escapedHeader) {
		key = key[len(escapedHeader):]
	}
	return key == idHeader
}

func toRecord(topic string, msg *message.Message) *kgo.Record {
	record := &kgo.Record{Topic: topic, Value: msg.Payload, Headers: make([]kgo.RecordHeader, 1, 1+len(msg.Metadata))}
	if record.Value == nil {
		record.Value = []byte{} // a null value would delete its key from a compacted topic
	}
	if key := msg.Metadata[envelope.Key]; key != "" {
		record.Key = []byte(key)
	}
	record.Headers[0] = kgo.RecordHeader{Key: idHeader, Value: []byte(msg.UUID)}
	for key, value := range msg.Metadata {
		if needsEscape(key) {
			key = escapedHeader + key
		}
		if key != envelope.StandInID {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
	}
	return record
}

func toMessage(record *kgo.Record) *message.Message {
	msg := message.NewMessage("", bytes.Clone(record.Value)) // or one slow message would keep its whole fetch in memory
	for _, header := range record.Headers {
		switch {
		case header.Key == idHeader:
			msg.UUID = string(header.Value)
		case needsEscape(header.Key):
			msg.Metadata[header.Key[len(escapedHeader):]] = string(header.Value)
		default:
			msg.Metadata[header.Key] = string(header.Value)
		}
	}
	if len(record.Key) > 0 && msg.Metadata[envelope.Key] == "" {
		msg.Metadata[envelope.Key] = foreignKey(record.Key)
	}
	if msg.UUID == "" {
		// The time tells the record from one that had its offset before the topic was made again.
		msg.UUID = fmt.Sprintf("%s/%d/%d@%d", envelope.Clip(record.Topic, 200), record.Partition, record.Offset, record.Timestamp.UnixMilli())
		msg.Metadata[envelope.StandInID] = msg.UUID
		if msg.Metadata[envelope.PublishedAt] == "" && record.Timestamp.UnixMilli() > 0 {
			msg.Metadata[envelope.PublishedAt] = record.Timestamp.UTC().Format(time.RFC3339Nano)
		}
	}
	return msg
}

// foreignKey lets an ordered handler keep the order of a record's key, however long that is.
func foreignKey(key []byte) string {
	if len(key) > envelope.MaxID {
		return fmt.Sprintf("sha256:%x", sha256.Sum256(key))
	}
	return string(key)
}

// sizeOf is a little more than the size of a batch that holds only this record.
func sizeOf(record *kgo.Record) int {
	size := 128 + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += 8 + len(header.Key) + len(header.Value)
	}
	return size
}
