// Package digest tells a copy of a message from another message with the same id.
//
// A digest is a stored format. It has up to four parts, and ends after the last one that it needs:
//
//	8 bytes   a hash of the id, the tag and the payload as it travelled. Of a structured CloudEvent, only the data counts.
//	8 bytes   a hash of the ordering key, by which an erasure finds the digest
//	8 bytes   for a sealed payload, an HMAC of the id, the tag and the plaintext. A plain hash would let a reader test guesses.
//	the rest  the id of the encryption key behind that HMAC
package digest

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/wire"
)

const part = 8

// Content is what a message holds. A nil Content has no digest, and matches every digest.
type Content struct {
	msg *message.Message
	Opened
}

// Opened is the result of opening the payload on a topic that has keys.
type Opened struct {
	Sealer *seal.Sealer
	Plain  []byte
	Err    error
}

// Of returns nil if the copies of msg may differ.
func Of(msg *message.Message, opened Opened) *Content {
	if msg.Metadata[envelope.CopiesDiffer] != "" {
		return nil
	}
	return &Content{msg, opened}
}

type (
	contentKey struct{}
	openedKey  struct{}
)

// With passes the content from Dedup to its deduper.
func With(ctx context.Context, c *Content) context.Context {
	return context.WithValue(ctx, contentKey{}, c)
}

// From returns the content in ctx, or nil.
func From(ctx context.Context) *Content {
	c, _ := ctx.Value(contentKey{}).(*Content)
	return c
}

// WithOpened passes the plaintext to Dedup.
func WithOpened(ctx context.Context, opened Opened) context.Context {
	return context.WithValue(ctx, openedKey{}, opened)
}

// OpenedIn returns what [WithOpened] was given, or the zero value.
func OpenedIn(ctx context.Context) Opened {
	opened, _ := ctx.Value(openedKey{}).(Opened)
	return opened
}

// Digest may wait for an encryption key, so call it outside a transaction. It cannot fail unless the payload was opened.
func (c *Content) Digest(ctx context.Context) (string, error) {
	if c == nil {
		return "", nil
	}
	digest, key := c.asSent(), c.msg.Metadata[envelope.Key]
	if !c.wasOpened() {
		if key != "" {
			digest += KeyMark(key)
		}
		return digest, nil
	}
	keyID := seal.KeyID(c.msg.Payload)
	keyed, err := c.keyed(ctx, keyID)
	return digest + KeyMark(key) + keyed + keyID, err
}

// Compare returns nil if the message is a copy of the one that has the stored digest, and otherwise an [envelope.Conflict].
// Any other error means that it cannot tell yet.
func (c *Content) Compare(ctx context.Context, stored string) error {
	if c == nil || len(stored) < part || stored[:part] == c.asSent() {
		return nil
	}
	var own string
	var err error
	switch {
	case c.Err != nil && seal.IsSealed(c.msg.Payload):
	case len(stored) > 3*part && c.Sealer != nil:
		if own, err = c.keyed(ctx, stored[3*part:]); own == stored[2*part:3*part] {
			return nil
		} else if err != nil && !errors.Is(err, seal.ErrUnknownKey) { // a key that is gone leaves the decision to an operator
			return err
		}
	case c.wasOpened() && stored[:part] == c.sum(sha256.New(), c.Plain): // the topic was sealed in between
		return nil
	}
	if c.Err != nil {
		return c.Err
	}
	if own == "" {
		if own, err = c.Digest(ctx); err != nil {
			return err
		}
		if c.wasOpened() {
			own = own[2*part:]
		}
	}
	suffix := "~" + hex.EncodeToString([]byte(own[:part]))
	return fault.Permanent.Mark(envelope.Conflict{OwnID: envelope.Clip(c.msg.UUID, envelope.MaxID-len(suffix)) + suffix})
}

// Correct replaces the payload. A copy that has the old payload still counts as the same message.
func Correct(msg *message.Message, payload []byte) {
	msg.Metadata[envelope.Uncorrected] = hex.EncodeToString([]byte((&Content{msg: msg}).asSent()))
	msg.Payload = payload
}

// KeyMark is the second part of a digest.
func KeyMark(key string) string {
	sum := sha256.Sum256([]byte(key))
	return string(sum[:part])
}

// KeyMarkOf returns the [KeyMark] in a stored digest, or "" if its message had no key.
func KeyMarkOf(stored string) string {
	if len(stored) < 2*part || stored[part:2*part] == KeyMark("") {
		return ""
	}
	return stored[part : 2*part]
}

func (c *Content) wasOpened() bool {
	return c.Sealer != nil && c.Err == nil && seal.IsSealed(c.msg.Payload)
}

func (c *Content) asSent() string {
	if before, _ := hex.DecodeString(c.msg.Metadata[envelope.Uncorrected]); len(before) == part {
		return string(before)
	}
	return c.sum(sha256.New(), c.msg.Payload)
}

func (c *Content) keyed(ctx context.Context, keyID string) (string, error) {
	secret, err := c.Sealer.DigestKey(ctx, keyID)
	if err != nil {
		return "", err
	}
	plain := c.Plain
	if !c.wasOpened() {
		plain = c.msg.Payload
	}
	return c.sum(hmac.New(sha256.New, secret), plain), nil
}

func (c *Content) sum(h hash.Hash, payload []byte) string {
	head := append(append(append(make([]byte, 0, 128), c.msg.UUID...), 0), c.msg.Metadata[envelope.Tag]...)
	h.Write(append(head, 0))
	h.Write(wire.Data(c.msg.Metadata, payload))
	return string(h.Sum(head[:0])[:part])
}
