package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/intake"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// QueueConfig describes a [Queue].
type QueueConfig struct {
	// Service, Handler and Topic are required, and must be the names that [Poison] uses.
	Service, Handler, Topic string
	// Concurrency is how many messages are handled at once. Default 10.
	Concurrency int
}

// Queue is a handler's own SQL queue, for a stock router. Register it as the handler's subscriber and
// pass it to [Retry] as the [Deferrer]: it delivers the topic's messages, later attempts, and replays
// from the poison store.
type Queue struct {
	intake     *intake.Intake
	subscriber message.Subscriber
	topic      string
}

// NewQueue returns the queue of one handler, fed by subscriber. Closing the queue closes that too.
func NewQueue(st *store.Store, subscriber message.Subscriber, cfg QueueConfig) (*Queue, error) {
	if subscriber == nil || cfg.Concurrency < 0 {
		return nil, errors.New("queue: the subscriber is required, and Concurrency must not be negative")
	}
	if err := checkNames("queue", Key{Service: cfg.Service, Handler: cfg.Handler, Topic: cfg.Topic}); err != nil {
		return nil, err
	}
	dead, err := poison.New(st, cfg.Service)
	if err != nil {
		return nil, err
	}
	return &Queue{subscriber: subscriber, topic: cfg.Topic, intake: intake.New((*sqldb.DB)(st), intake.Config{
		Service: cfg.Service, Handler: cfg.Handler, Topic: cfg.Topic, Concurrency: cmp.Or(cfg.Concurrency, 10), Reject: dead.Add,
		Source: func(ctx context.Context) (<-chan *message.Message, error) {
			return subscriber.Subscribe(ctx, cfg.Topic)
		},
	})}, nil
}

// Subscribe implements [message.Subscriber], for the configured topic. Call it once.
func (q *Queue) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if topic != q.topic {
		return nil, fmt.Errorf("queue: it was made for topic %s, not %q: give the handler and its queue the same topic", q.topic, topic)
	}
	return q.intake.Subscribe(ctx, topic)
}

// Close implements [message.Subscriber].
func (q *Queue) Close() error { return errors.Join(q.intake.Close(), q.subscriber.Close()) }

// Defer implements [Deferrer].
func (q *Queue) Defer(ctx context.Context, msg *message.Message, after time.Duration, attempts []poison.Attempt) error {
	return q.intake.Defer(ctx, msg, after, attempts)
}

// Attempts implements [Deferrer].
func (q *Queue) Attempts(msg *message.Message) []poison.Attempt { return q.intake.Attempts(msg) }
