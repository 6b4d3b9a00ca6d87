package redis

import (
	"encoding/binary"
	"fmt"
	"maps"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

// An entry has the fields of watermill-redisstream. Its metadata is a MessagePack map of strings, and these bytes start the parts of that.
const (
	shortMap, map16, map32                = 0x80, 0xde, 0xdf
	shortText, text8, text16, text32, nul = 0xa0, 0xd9, 0xda, 0xdb, 0xc0
)

func packMetadata(metadata message.Metadata) []byte {
	packed := binary.BigEndian.AppendUint32(append(make([]byte, 0, 256), map32), uint32(len(metadata)))
	for key, value := range metadata {
		for _, text := range [...]string{key, value} {
			if len(text) < 1<<8 {
				packed = append(packed, text8, byte(len(text)))
			} else {
				packed = binary.BigEndian.AppendUint32(append(packed, text32), uint32(len(text)))
			}
			packed = append(packed, text...)
		}
	}
	return packed
}

// unpackLength reads the start of a map or a string, in a short form or in one whose length has 1, 2 or 4 bytes.
func unpackLength(packed string, short, shortLimit byte, long map[byte]int) (n int64, rest string, ok bool) {
	if packed == "" {
		return 0, "", false
	}
	if packed[0]-short < shortLimit {
		return int64(packed[0] - short), packed[1:], true
	}
	width, ok := long[packed[0]]
	if !ok || width >= len(packed) {
		return 0, "", false
	}
	for _, digit := range []byte(packed[1 : 1+width]) {
		n = n<<8 | int64(digit)
	}
	return n, packed[1+width:], true
}

var mapWidths, textWidths = map[byte]int{nul: 0, map16: 2, map32: 4}, map[byte]int{text8: 1, text16: 2, text32: 4}

// unpackMetadata returns nil if packed is not a map of strings.
func unpackMetadata(packed string) message.Metadata {
	pairs, packed, ok := unpackLength(packed, shortMap, 16, mapWidths)
	metadata, key := message.Metadata{}, ""
	for i := range 2 * pairs {
		var n int64
		if n, packed, ok = unpackLength(packed, shortText, 32, textWidths); !ok || n > int64(len(packed)) {
			return nil
		}
		if i%2 == 0 {
			key = packed[:n]
		} else {
			metadata[key] = packed[:n]
		}
		packed = packed[n:]
	}
	if !ok || packed != "" {
		return nil
	}
	return metadata
}

// An entry is a message and its id in the stream.
type entry struct {
	id    string
	msg   *message.Message
	size  int
	first bool
}

// toEntry reads an id and a list of fields. Any field that another producer has added becomes metadata.
func toEntry(stream string, reply any) entry {
	pair, _ := reply.([]any)
	id, _ := pair[0].(string)
	fields, _ := pair[1].([]any)
	msg := message.NewMessage("", nil)
	for i := 0; i+1 < len(fields); i += 2 {
		name, _ := fields[i].(string)
		switch value, _ := fields[i+1].(string); name {
		case "_watermill_message_uuid":
			msg.UUID = value
		case "payload":
			msg.Payload = []byte(value)
		case "metadata":
			if metadata := unpackMetadata(value); metadata != nil {
				maps.Copy(msg.Metadata, metadata)
			} else if value != "" {
				msg.Metadata[name] = value
			}
		default:
			msg.Metadata[name] = value
		}
	}
	if msg.UUID == "" && !wire.UseStandardID(msg, stream) && !wire.UseIDHeader(msg) {
		wire.StandIn(msg, fmt.Sprintf("%s/%s", envelope.Clip(stream, 200), id))
	}
	return entry{id: id, msg: msg, size: envelope.Size(msg)}
}
