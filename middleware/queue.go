package middleware

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// QueueConfig describes a [Queue].
type QueueConfig struct {
	// Service, Handler and Topic are required, and must be the names that [Poison] uses.
	Service, Handler, Topic string
	// Concurrency is how many messages are handled at once. Default 10.
	Concurrency int
	// MaxStored bounds the messages that are copied from the subscriber and wait for their turn, over all instances.
	// The rest of the backlog stays in the broker. Default 10000.
	MaxStored int
}

// Queue is a handler's own SQL queue, for a stock router. Register it as the handler's subscriber and
// pass it to [Retry] as the [Deferrer]: it delivers the topic's messages, those that have waited for
// another try, and replays from the poison store.
type Queue queue.Handle

// NewQueue returns the queue of one handler, fed by subscriber. Closing the queue closes that too.
func NewQueue(st *store.Store, subscriber message.Subscriber, cfg QueueConfig) (*Queue, error) {
	if st == nil || subscriber == nil || cfg.Concurrency < 0 || cfg.MaxStored < 0 {
		return nil, errors.New("queue: the store and the subscriber are required, and Concurrency and MaxStored must not be negative")
	}
	if err := checkNames("queue", Key{Service: cfg.Service, Handler: cfg.Handler, Topic: cfg.Topic}); err != nil {
		return nil, err
	}
	dead, err := poison.New(st, cfg.Service)
	if err != nil {
		return nil, err
	}
	db := instance.Of(st)
	db.Connections.Expect(tables.HandlerQueue(cfg.Service, cfg.Handler))
	return (*Queue)(queue.NewHandler(db, queue.HandlerConfig{
		Service: cfg.Service, Name: cfg.Handler, Topic: cfg.Topic, Concurrency: cmp.Or(cfg.Concurrency, queue.DefaultConcurrency), MaxStored: cfg.MaxStored,
		Stock: subscriber, IsFirstDelivery: backends.IsFirstDelivery,
		Source: func(ctx context.Context) (<-chan *message.Message, error) {
			return subscriber.Subscribe(ctx, cfg.Topic)
		},
		Reject: func(ctx context.Context, msg *message.Message, cause error) error {
			return dead.Add(ctx, poison.Failure{Handler: cfg.Handler, Topic: cfg.Topic, Message: msg, Reason: poison.Invalid, Error: cause.Error()})
		},
	}).Handle()), nil
}

// Subscribe implements [message.Subscriber], for the configured topic. Call it once.
func (q *Queue) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return queue.HandlerOf(q).Subscribe(ctx, topic)
}

// Close cancels the running messages and returns once they are given back. Call it before closing
// the database, because a stopping router does not wait for it.
func (q *Queue) Close() error { return queue.HandlerOf(q).Close() }

// Defer implements [Deferrer].
func (q *Queue) Defer(ctx context.Context, msg *message.Message, after time.Duration, attempts []poison.Attempt) error {
	return queue.HandlerOf(q).Defer(ctx, msg, tables.Postponement{After: after, Reason: tables.ReasonRetry, Attempts: tables.EncodeAttempts(attempts)})
}

// Attempts implements [Deferrer].
func (q *Queue) Attempts(msg *message.Message) []poison.Attempt {
	if d := queue.HandlerOf(q).Delivery(msg.Context()); d != nil {
		return tables.DecodeAttempts[poison.Attempt](d.Attempts)
	}
	return nil
}
