package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/poison"
)

// A PoisonSink keeps poison messages: a [poison.Store], or [PoisonTopic].
type PoisonSink interface {
	// Add returns nil only once the message is stored durably.
	Add(ctx context.Context, f poison.Failure) error
}

// PoisonConfig describes [Poison].
type PoisonConfig struct {
	// Sink is required.
	Sink PoisonSink
	// Handler and Topic label the message. Default: the names that the Watermill router knows.
	Handler, Topic string
	// Logger hears of a sink that fails. Default [slog.Default].
	Logger *slog.Logger
}

// Poison puts a failed message in the sink, with its error and its attempts, and only then lets it
// be acked. It tries the sink until the message's context ends. A message that failed because of a
// stop or an outage is not poison, and is nacked.
func Poison(cfg PoisonConfig) (message.HandlerMiddleware, error) {
	if cfg.Sink == nil {
		return nil, errors.New("poison: Sink is required: pass a poison.Store or middleware.PoisonTopic")
	}
	log, warn := mask.Logger(cfg.Logger), &rate.Sometimes{Interval: 30 * time.Second}
	return func(next message.HandlerFunc) message.HandlerFunc {
		next = recoverPanic(next)
		return func(msg *message.Message) ([]*message.Message, error) {
			ctx := msg.Context()
			out, err := undoing(ctx, next, msg)
			last, retried := errors.AsType[exhausted](err)
			if kind := fault.Of(err); err == nil || ctx.Err() != nil || !retried && (kind == fault.Outage || kind == fault.Blip) {
				return out, err
			}
			if err := awaitTurn(ctx); err != nil { // under group commit it can fail before the earlier messages of its key have run
				return nil, err
			}
			f := poison.Failure{
				Handler: cmp.Or(cfg.Handler, message.HandlerNameFromCtx(ctx)), Topic: cmp.Or(cfg.Topic, message.SubscribeTopicFromCtx(ctx)),
				Message: msg, Reason: poison.Failed, Error: err.Error(), Attempts: last.attempts,
			}
			if !retried {
				f.Attempts = failures{failures(nil).next(err, 0)}
				f.Attempts[0].At = queue.From(ctx).Clock()
			}
			if errors.Is(err, queue.ErrCrashed) {
				f.Reason = poison.Crashed
			} else if errors.Is(err, envelope.ErrDeadline) {
				f.Reason = poison.PastDeadline
			}
			attempts := tables.EncodeAttempts(f.Attempts)
			if conflict, ok := errors.AsType[envelope.Conflict](err); ok {
				f.Reason, f.Message = poison.Conflict, msg.Copy()
				f.Message.Metadata[envelope.OwnID] = conflict.OwnID
				attempts = "" // if it must wait for the sink, Dedup finds the conflict again
			}
			failed := func(err error) {
				warn.Do(func() { log.Warn("cannot store poison; retrying", "handler", f.Handler, "error", err) })
			}
			if !last.canWait {
				return nil, timing.Retry(ctx, func() error { return cfg.Sink.Add(ctx, f) }, failed)
			}
			if err = cfg.Sink.Add(ctx, f); err == nil || ctx.Err() != nil {
				return nil, err
			}
			failed(err)
			return nil, queue.From(ctx).WaitForSink(ctx, fmt.Errorf("store poison: %w", err), attempts)
		}
	}, nil
}

// PoisonTopic returns a sink that publishes to a topic, which must have a subscription. The publisher
// must wait for confirms and report unroutable messages, as Millrace's backends and its outbox do.
//
// The message gains the metadata that Watermill's PoisonQueue sets (reason_poisoned, topic_poisoned
// and handler_poisoned), and its attempts as JSON under attempts_poisoned, as many as there is room for.
//
// It keeps its id. So give each handler its own topic: if two fail on one message, a consumer with [Dedup] would not take both.
func PoisonTopic(publisher message.Publisher, topic string) PoisonSink {
	return poisonTopic{publisher, topic}
}

// stampRoom is left for the metadata that an outbox adds, or it would refuse the message for ever.
const stampRoom = 1 << 10

type poisonTopic struct {
	publisher message.Publisher
	topic     string
}

func (p poisonTopic) Add(ctx context.Context, f poison.Failure) error {
	msg := f.Message.Copy()
	msg.SetContext(ctx)
	room := envelope.MaxMetadata - stampRoom - (envelope.Size(msg) - len(msg.Payload))
	set := func(key, value string) bool {
		fits := len(key)+len(value) <= room
		if fits {
			msg.Metadata[key], room = value, room-len(key)-len(value)
		}
		return fits
	}
	set(envelope.PoisonedTopic, f.Topic)
	set("handler_poisoned", f.Handler)
	set("reason_poisoned", tables.ErrorText(f.Error))
	for latest := f.Attempts; len(latest) > 0 && !set("attempts_poisoned", tables.EncodeAttempts(latest)); {
		latest = latest[1:]
	}
	// It must arrive now, and must not be dropped if nobody subscribes or if it is late.
	for _, key := range []string{envelope.Optional, envelope.Deadline, envelope.After, envelope.At, envelope.Debounce, delay.DelayedForKey, delay.DelayedUntilKey} {
		delete(msg.Metadata, key)
	}
	delete(msg.Metadata, envelope.MustSeal) // a sink without keys would refuse it for ever
	return p.publisher.Publish(p.topic, msg)
}
