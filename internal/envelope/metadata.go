package envelope

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Corrupt holds, in place of all other metadata, stored bytes that could not be decoded.
const Corrupt = "millrace_corrupt_metadata"

// EncodeMetadata writes keys and values in turn, each as "length:bytes". JSON would rewrite
// whatever is not UTF-8. This is a stored format.
func EncodeMetadata(metadata message.Metadata) []byte {
	out := make([]byte, 0, 64*len(metadata))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		for _, field := range [...]string{key, metadata[key]} {
			out = append(append(strconv.AppendInt(out, int64(len(field)), 10), ':'), field...)
		}
	}
	return out
}

// Decode rebuilds a stored message. Damaged metadata is kept under [Corrupt], for [Intact] to find.
func Decode(id, metadata, payload []byte) *message.Message {
	msg := message.NewMessage(string(id), payload)
	for rest := metadata; len(rest) > 0; {
		var pair [2]string
		for i := range pair {
			length, tail, found := bytes.Cut(rest, []byte(":"))
			n, err := strconv.ParseUint(string(length), 10, 31)
			if !found || err != nil || int(n) > len(tail) {
				msg.Metadata = message.Metadata{Corrupt: string(metadata)}
				return msg
			}
			pair[i], rest = string(tail[:n]), tail[n:]
		}
		msg.Metadata[pair[0]] = pair[1]
	}
	return msg
}

// Intact returns an error if msg was damaged in storage.
func Intact(msg *message.Message) error {
	if _, damaged := msg.Metadata[Corrupt]; damaged {
		return errors.New("the stored metadata is corrupt: a replay goes on without it")
	}
	return nil
}
