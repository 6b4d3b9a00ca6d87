package middleware

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

// ConfirmConfig describes [Confirm]. It needs an Outbox, a Publisher or both.
type ConfirmConfig struct {
	// Outbox takes the messages when the handler has a transaction on its database, when one is keyed, delayed or of a sealed topic,
	// or when there is no Publisher.
	Outbox *outbox.Outbox
	// Publisher takes them otherwise. It must wait for confirms, as a [ConfirmPublisher] does.
	Publisher message.Publisher
	// Topic is where they go. Default: the publish topic that the Watermill router knows.
	Topic string
}

var errNoTopic = errors.New("the handler returned messages and has no topic to publish them to")

// Confirm publishes the messages that a handler returns inside the chain, so that the input is acked
// only once the output is safe. Under [Dedup], an output with no id gets one that is the same on every attempt.
//
// With only a Publisher, the handler's transaction stays open during the publish, and the output may be sent for an attempt that then fails to commit.
func Confirm(cfg ConfirmConfig) (message.HandlerMiddleware, error) {
	if cfg.Outbox == nil && cfg.Publisher == nil {
		return nil, errors.New("confirm: an Outbox or a Publisher is required")
	}
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			ctx := msg.Context()
			out, err := next(msg)
			if err != nil || len(out) == 0 {
				return nil, redacted(ctx, err)
			}
			topic := cmp.Or(cfg.Topic, message.PublishTopicFromCtx(ctx))
			if topic == "" {
				return nil, Permanent(errNoTopic)
			}
			copies := make([]*message.Message, len(out)) // the handler may have returned its input
			for i, produced := range out {
				copies[i] = produced.Copy()
				copies[i].SetContext(ctx)
				if key := IdempotencyKey(ctx); produced.UUID == "" && key != "" {
					copies[i].UUID = outputID(key, i)
					if _, once := store.TxFrom(ctx); !once { // a later run may return another payload
						copies[i].Metadata[envelope.CopiesDiffer] = "1"
					}
				}
			}
			return nil, redacted(ctx, cfg.publish(ctx, topic, copies))
		}
	}, nil
}

// outputID is a stored format. It is a UUID because watermill-sql takes no longer id.
func outputID(key string, i int) string {
	return uuid.NewHash(sha256.New(), uuid.Nil, []byte(key+":"+strconv.Itoa(i)), 8).String()
}

func (cfg ConfirmConfig) publish(ctx context.Context, topic string, out []*message.Message) error {
	if tx, ok := store.TxFrom(ctx); ok && cfg.Outbox != nil {
		if err := cfg.Outbox.Add(ctx, tx, topic, out...); !errors.Is(err, instance.ErrOtherDatabase) {
			return judge(err, fault.Own) // the inbox finds out whether this was an outage
		}
	}
	publisher, plaintext := cfg.Publisher, slices.ContainsFunc(out, envelope.NeedsSealing)
	if publisher == nil || cfg.Outbox != nil && (plaintext || slices.ContainsFunc(out, envelope.NeedsOutbox)) {
		publisher = cfg.Outbox
	}
	switch publisher.(type) {
	case *outbox.Outbox, *ConfirmPublisher: // these seal it or refuse it
	default:
		if plaintext {
			return judge(envelope.ErrNeedsSealing, fault.Own)
		}
	}
	// Wait here, so that an outage does not run the handler again and again.
	patience, cancel := queue.From(ctx).WaitContext(ctx)
	defer cancel()
	return fault.Outlast(patience, func() error { return judge(publisher.Publish(topic, out...), fault.Outage) }, func(error) {})
}

// judge says whose fault a failed publish is.
func judge(err error, otherwise fault.Kind) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("publish the handler's messages: %w", err)
	switch {
	case errors.Is(err, outbox.ErrInvalid):
		return Permanent(err)
	case errors.Is(err, backends.ErrRefused), errors.Is(err, backends.ErrUnroutable), fault.Of(err) == fault.Outage:
		return err
	default:
		return otherwise.Mark(err)
	}
}
