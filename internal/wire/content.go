package wire

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"mime"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// These are results of [Encoding].
const (
	JSON     = "json"
	Protobuf = "protobuf"
)

// ContentType returns what a message says of its payload, in Millrace's header or in another producer's.
func ContentType(m message.Metadata) string {
	if own := m[envelope.ContentType]; own != "" {
		return own
	}
	if spring := m["contentType"]; IsStructured(spring) { // any other value may be only Spring's default
		return spring
	}
	return cmp.Or(m[Kafka.binaryType], m[NATS.structuredType], m[RocketMQ.binaryType])
}

// Encoding returns the encoding that a content type names, in any of its spellings.
// It returns "" for one that it does not know, and for those that clients put on any payload, such as text/plain.
func Encoding(contentType string) string {
	media, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	if _, suffix, found := strings.Cut(media, "+"); found && suffix != "binary" {
		media = suffix
	}
	for _, name := range [...]string{JSON, Protobuf, "avro", "xml", "msgpack", "cbor"} {
		if strings.Contains(media, name) {
			return name
		}
	}
	return ""
}

// MessageType returns the name of the protobuf message in a content type, or "".
func MessageType(contentType string) string {
	_, parameters, _ := mime.ParseMediaType(contentType) // one that is damaged names no type
	return cmp.Or(parameters["messagetype"], parameters["proto"])
}

// CheckContent refuses a payload that says that it is something else than a codec reads.
func CheckContent(payload, codec string) error {
	if payload == codec || payload == "" {
		return nil
	}
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	if differ(Encoding(payload), Encoding(codec)) || differ(MessageType(payload), MessageType(codec)) {
		return fmt.Errorf("the payload is %q, and the topic reads %q: give the topic the producer's type and codec", envelope.Clip(payload, 200), codec)
	}
	return nil
}

// Framing says if a payload begins as a schema registry's serializer writes it. With quote, it gives the schema's id.
func Framing(payload []byte, quote bool) string {
	const fix = ", which Millrace does not read: take it off in a codec of your own, or send without it"
	switch {
	case len(payload) >= 5 && payload[0] == 0 && quote:
		return fmt.Sprintf("the payload begins like the framing of Confluent's schema registry, with schema id %d%s", binary.BigEndian.Uint32(payload[1:]), fix)
	case len(payload) >= 5 && payload[0] == 0:
		return "the payload begins like the framing of Confluent's schema registry" + fix
	case len(payload) >= 18 && payload[0] == 3 && (payload[1] == 0 || payload[1] == 5):
		return "the payload begins like the framing of AWS Glue's schema registry" + fix
	}
	return ""
}
