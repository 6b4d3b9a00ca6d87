package tables

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// packedTime marks the time of publishing, as 8 bytes of nanoseconds. Every message has it, and as a pair it would take 57 bytes.
const packedTime = '@'

// encodeMetadata writes keys and values in turn, each as "length:bytes". JSON would rewrite
// whatever is not UTF-8. A [packedTime] may come first. This is a stored format.
func encodeMetadata(metadata message.Metadata) []byte {
	out := make([]byte, 0, 64*len(metadata))
	published, err := time.Parse(time.RFC3339Nano, metadata[envelope.PublishedAt])
	packed := err == nil && timeText(published.UnixNano()) == metadata[envelope.PublishedAt]
	if packed {
		out = binary.BigEndian.AppendUint64(append(out, packedTime), uint64(published.UnixNano()))
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if packed && key == envelope.PublishedAt {
			continue
		}
		for _, field := range [...]string{key, metadata[key]} {
			out = append(append(strconv.AppendInt(out, int64(len(field)), 10), ':'), field...)
		}
	}
	return out
}

func timeText(nanos int64) string { return time.Unix(0, nanos).UTC().Format(time.RFC3339Nano) }

// decodeMessage rebuilds a stored message. Damaged metadata is kept under [envelope.Corrupt], for [envelope.Intact] to find.
func decodeMessage(id, metadata, payload []byte) *message.Message {
	msg := message.NewMessage(string(id), payload)
	rest := metadata
	if len(rest) > 8 && rest[0] == packedTime {
		msg.Metadata[envelope.PublishedAt], rest = timeText(int64(binary.BigEndian.Uint64(rest[1:]))), rest[9:]
	}
	for len(rest) > 0 {
		var pair [2]string
		for i := range pair {
			length, tail, found := bytes.Cut(rest, []byte(":"))
			n, err := strconv.ParseUint(string(length), 10, 31)
			if !found || err != nil || int(n) > len(tail) {
				msg.Metadata = message.Metadata{envelope.Corrupt: string(metadata)}
				return msg
			}
			pair[i], rest = string(tail[:n]), tail[n:]
		}
		msg.Metadata[pair[0]] = pair[1]
	}
	return msg
}
