package middleware

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
)

// Key names one message at one handler.
type Key struct{ Service, Handler, Topic, ID string }

// String returns 64 hex digits that are the same for every delivery of the message, and in every release.
func (k Key) String() string {
	sum := sha256.Sum256([]byte(k.Service + "\x00" + k.Handler + "\x00" + k.Topic + "\x00" + k.ID))
	return hex.EncodeToString(sum[:])
}

// A Deduper remembers which messages are done: an [Inbox], or one from package redisdedup.
type Deduper interface {
	// Once calls handle unless the key is done, and marks it done if handle returns nil. It never
	// reports a duplicate of work that may yet fail. It wraps its own failures in [Outage].
	Once(ctx context.Context, key Key, handle func(context.Context) error) (duplicate bool, err error)
}

// DedupConfig describes [Dedup].
type DedupConfig struct {
	// Deduper and Service are required.
	Deduper Deduper
	Service string
	// Handler and Topic complete the key. Default: the names that the Watermill router knows.
	Handler, Topic string
	// DeriveID, if set, gives an id to a message that has none. It must give every copy the same one.
	DeriveID func(*message.Message) (string, error)
	// CopiesMayDiffer drops every later message with an id, whatever its payload. Without it, one that differs from the first fails permanently.
	CopiesMayDiffer bool
	// OnDuplicate, if set, is told of each message that is dropped.
	OnDuplicate func(*message.Message)
}

var (
	errNoID        = errors.New("the message has no id: set message_id or Watermill's header, or give the handler a DeriveID")
	errUnconfirmed = errors.New("the handler returned messages, which a crash after deduplication would lose: put Confirm inside Dedup")
)

// Dedup lets each message id take effect once. A message with no id fails permanently, and so does one
// whose deadline has passed, unless it is a duplicate. So does one whose id another message has used.
// A handler that returns messages needs [Confirm] inside Dedup.
func Dedup(cfg DedupConfig) (message.HandlerMiddleware, error) {
	if cfg.Deduper == nil {
		return nil, errors.New("dedup: Deduper is required: pass a middleware.Inbox or one from package redisdedup")
	}
	if err := checkNames("dedup", Key{Service: cfg.Service, Handler: cmp.Or(cfg.Handler, "-"), Topic: cmp.Or(cfg.Topic, "-")}); err != nil {
		return nil, err
	}
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			key, err := cfg.key(msg)
			if err != nil {
				return nil, redacted(msg.Context(), err)
			}
			run := queue.From(msg.Context())
			if run != nil && msg.Context().Value(dedupKey{}) != nil { // a cancel is for the outer Dedup to record
				run = nil
			}
			ctx := context.WithValue(msg.Context(), dedupKey{}, key)
			if envelope.Current(ctx) != msg {
				ctx = envelope.WithCurrent(ctx, msg)
			}
			var content *digest.Content
			if !cfg.CopiesMayDiffer {
				content = digest.Of(msg, digest.OpenedIn(ctx))
			}
			ctx = digest.With(ctx, content)
			duplicate, err := unlessCancelled(ctx, run, cfg.Deduper, key, func(ctx context.Context) error {
				// Only here is it known that the message was not handled in time.
				if err := envelope.CheckDeadline(msg.Metadata, queue.From(ctx).Clock); err != nil {
					return Permanent(err)
				}
				// The transaction may yet fail, so the handler must neither change the message nor ack it.
				own := msg.Copy()
				own.SetContext(ctx)
				out, err := next(own)
				if err == nil && len(out) > 0 {
					return Permanent(errUnconfirmed)
				}
				return err
			})
			if duplicate {
				queue.From(ctx).Duplicate()
				if cfg.OnDuplicate != nil {
					cfg.OnDuplicate(msg)
				}
			}
			return nil, redacted(ctx, err)
		}
	}, nil
}

func (cfg DedupConfig) key(msg *message.Message) (Key, error) {
	key := Key{Service: cfg.Service, Handler: cfg.Handler, Topic: cfg.Topic}
	if key.Handler == "" || key.Topic == "" {
		ctx := msg.Context()
		key.Handler, key.Topic = cmp.Or(key.Handler, message.HandlerNameFromCtx(ctx)), cmp.Or(key.Topic, message.SubscribeTopicFromCtx(ctx))
		if err := checkNames("dedup", key); err != nil {
			return key, Outage(err) // the program's fault
		}
	}
	if cfg.DeriveID != nil && envelope.LacksOwnID(msg) {
		id, err := cfg.DeriveID(msg)
		if err != nil {
			return key, fault.PermanentUnlessOutage(fmt.Errorf("derive the message's id: %w", err))
		}
		msg.UUID = id
	}
	switch key.ID = msg.UUID; {
	case key.ID == "":
		return key, Permanent(errNoID)
	case len(key.ID) > envelope.MaxID:
		return key, Permanent(fmt.Errorf("the id is %d bytes and the limit is %d: shorten or hash it", len(key.ID), envelope.MaxID))
	}
	return key, nil
}

func checkNames(part string, key Key) error {
	err := cmp.Or(envelope.CheckName("service", key.Service), envelope.CheckName("handler", key.Handler), envelope.CheckName("topic", key.Topic))
	if err != nil {
		return fmt.Errorf("%s: %w", part, err)
	}
	return nil
}

type dedupKey struct{}

// IdempotencyKey returns the [Key] of the message being handled as a string, or "" outside [Dedup].
// Effects outside the database happen at least once: pass this to an API that can drop repeats.
// It is for a stock Watermill router. On Millrace's own, router.Message has the same value.
func IdempotencyKey(ctx context.Context) string {
	if key, ok := ctx.Value(dedupKey{}).(Key); ok && envelope.Current(ctx) != nil { // a batch has no key of its own
		return key.String()
	}
	return ""
}
