package envelope

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Limits, in bytes.
const (
	MaxMetadata = 64 << 10
	MaxID       = 255 // also keys and metadata keys: an AMQP short string

	DefaultMaxPayload    = 4 << 20
	DefaultPrefetchBytes = 32 << 20
)

// ErrInvalid means that a message can never be accepted as it is.
var ErrInvalid = errors.New("invalid message")

// nameCharacters is not a regular expression, because names are checked for every message.
const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.:-"

// CheckName validates the name of a topic, service or handler; kind says which.
func CheckName(kind, name string) error {
	if name == "" || len(name) > 100 || strings.TrimLeft(name, nameCharacters) != "" {
		return fmt.Errorf("%s name %q: use 1 to 100 characters of A-Z a-z 0-9 _ . : -", kind, Clip(name, 120))
	}
	return nil
}

// Check returns an error for the first size limit that msg exceeds, or if it has [EmptyID] or is [Unreadable].
func Check(msg *message.Message, maxPayload int) error {
	total, longestKey := 0, 0
	for key, value := range msg.Metadata {
		if key == Number || strings.HasPrefix(key, AMQPPrefix) { // these are short, and are added after the publisher's check
			continue
		}
		total += len(key) + len(value)
		longestKey = max(longestKey, len(key))
	}
	for _, limit := range [...]struct {
		what       string
		size, most int
		fix        string
	}{
		{"payload", len(msg.Payload), maxPayload, "send a reference to it, or raise limits.payload"},
		{"id", len(msg.UUID), MaxID, "shorten or hash it"},
		{"key", len(msg.Metadata[Key]), MaxID, "shorten or hash it"},
		{"metadata key", longestKey, MaxID, "shorten it"},
		{"metadata", total, MaxMetadata, "move it to the payload"},
	} {
		if limit.size > limit.most {
			return fmt.Errorf("%w: %s is %d bytes and the limit is %d: %s", ErrInvalid, limit.what, limit.size, limit.most, limit.fix)
		}
	}
	return cmp.Or(CheckID(msg), checkReadable(msg))
}

// Clip cuts s to at most n bytes.
func Clip(s string, n int) string { return s[:min(len(s), n)] }

// Text makes s valid UTF-8 of about n bytes at most, for storing an error whatever it contains.
func Text(s string, n int) string {
	if len(s) > n {
		s = s[:n] + "…"
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// Size is what a message counts against a bound in bytes.
func Size(msg *message.Message) int {
	size := len(msg.UUID) + len(msg.Payload)
	for key, value := range msg.Metadata {
		size += len(key) + len(value)
	}
	return size
}
