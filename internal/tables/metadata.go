package tables

import (
	"bytes"
	"maps"
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// encodeMetadata writes keys and values in turn, each as "length:bytes". JSON would rewrite
// whatever is not UTF-8. This is a stored format.
func encodeMetadata(metadata message.Metadata) []byte {
	out := make([]byte, 0, 64*len(metadata))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		for _, field := range [...]string{key, metadata[key]} {
			out = append(append(strconv.AppendInt(out, int64(len(field)), 10), ':'), field...)
		}
	}
	return out
}

// decodeMessage rebuilds a stored message. Damaged metadata is kept under [envelope.Corrupt], for [envelope.Intact] to find.
func decodeMessage(id, metadata, payload []byte) *message.Message {
	msg := message.NewMessage(string(id), payload)
	for rest := metadata; len(rest) > 0; {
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
