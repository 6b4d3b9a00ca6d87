package rocketmq

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
	"github.com/millrace-go/millrace/internal/wire/codecs"
)

// searchKeys is the metadata that has a message's KEYS, if its sharding key is another.
const searchKeys = "millrace_rocketmq_keys"

// decode cannot fail: whatever a producer sent must reach a handler or the poison store.
func decode(r remoting.Record, q remoting.Queue, maxPayload int) *message.Message {
	properties := r.Properties()
	msg := message.NewMessage(properties[remoting.IDProperty], bytes.Clone(r.Body)) // or one slow message would keep its whole pull in memory
	for name, value := range properties {
		if !isSystemProperty(name) && name != envelope.StandInID {
			msg.Metadata[name] = value
		}
	}
	if tag := properties[remoting.TagProperty]; tag != "" {
		msg.Metadata[envelope.Tag] = tag
	}
	if r.DamagedBatch() {
		wire.Refuse(msg, "the payload is a RocketMQ batch that is damaged: mend the producer")
	} else if kind, compressed := r.Compression(); compressed {
		unpack(msg, kind, maxPayload)
	}
	if cause := msg.Metadata[envelope.Unreadable]; cause != properties[envelope.Unreadable] {
		msg.Metadata[envelope.Unreadable] = fmt.Sprintf("at offset %d of queue %d of %s on %s, %s", r.Offset, q.ID, q.Topic, q.Broker, cause)
	}

	text, marked := properties[escapedProperty]
	escaped, _ := url.ParseQuery(text) // it returns what it can read
	unescape(msg, escaped)
	// Whoever forwards one of our messages passes the mark on, with a new UNIQ_KEY or with ours. The first release sent no origin.
	origin := wire.Origin(escaped.Get(escapedOrigin))
	sent := wire.Sent{Topic: q.Topic, ID: msg.UUID, Key: []byte(properties[remoting.KeysProperty]), Body: msg.Payload}
	ours := marked && (origin == "" || origin.Names(msg.UUID) && !origin.Disowns(sent))
	readKey(msg, properties, marked, ours)
	if ours {
		return msg
	}
	if msg.Metadata[envelope.PublishedAt] == "" {
		msg.Metadata[envelope.PublishedAt] = time.UnixMilli(r.BornAt).UTC().Format(time.RFC3339Nano)
	}
	switch {
	case !origin.Names(msg.UUID) && (wire.UseStandardID(msg, "") || wire.UseIDHeader(msg)):
	case r.Committed():
		// A broker stores a half message twice if the producer's commit races with the answer to its check.
		wire.StandIn(msg, wire.WithContent(fmt.Sprint(msg.UUID, "/", r.BornAt), msg))
	default:
		// UNIQ_KEY proves nothing: the Java client gives one to a whole batch, and to a message object however often it is filled.
		// The time tells the message from one that had its offset before the topic was made again.
		wire.StandIn(msg, wire.Fit(fmt.Sprintf("%s/%s/%d/%d@%d", q.Topic, q.Broker, q.ID, r.Offset, r.StoredAt)))
	}
	return msg
}

func unescape(msg *message.Message, escaped url.Values) {
	for name, values := range escaped {
		if key, ok := strings.CutPrefix(name, escapedMetadata); ok {
			msg.Metadata[key] = values[0]
		} else if name == escapedID {
			msg.UUID = values[0]
		}
	}
	if escaped.Has(escapedEmpty) && string(msg.Payload) == emptyBody {
		msg.Payload = nil
	}
}

// readKey takes KEYS only if there is no sharding key, as from a Java producer that picks a queue with a selector.
func readKey(msg *message.Message, properties map[string]string, marked, ours bool) {
	keys, java, golang := properties[remoting.KeysProperty], properties[remoting.JavaShardingKey], properties[remoting.GoShardingKey]
	key := cmp.Or(java, golang, keys)
	if marked && java == golang { // we have set all three, so only a forwarder can have made KEYS differ
		key = cmp.Or(keys, key)
	}
	if keys != "" && keys != key {
		msg.Metadata[searchKeys] = keys
	}
	if !ours {
		key = wire.Fit(key)
	}
	if key != "" {
		msg.Metadata[envelope.Key] = key
	}
}

// unpack undoes the compression that clients apply to bodies over 4 KiB.
func unpack(msg *message.Message, kind uint32, limit int) {
	switch {
	case kind == 1:
		wire.Unpack(msg, "lz4", codecs.LZ4, limit)
	case kind == 2:
		wire.Unpack(msg, "zstd", codecs.Zstd, limit)
	case kind > 3:
		wire.Refuse(msg, fmt.Sprintf("the payload has RocketMQ's compression type %d, which is unknown: make the producer use zlib, lz4 or zstd", kind))
	case bytes.HasPrefix(msg.Payload, []byte("\x1f\x8b")): // a gRPC client's gzip has no type of its own
		wire.Unpack(msg, "gzip", wire.Gzip, limit)
	default:
		wire.Unpack(msg, "zlib", wire.Zlib, limit)
	}
}
