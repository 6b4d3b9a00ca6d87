package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/defaults"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/intake"
	"github.com/millrace-go/millrace/internal/sqldb"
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
type Queue struct {
	db     *instance.Instance
	intake *intake.Intake
	name   string
	topic  string
	close  func() error
}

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
	in := intake.New(instance.Of(st), intake.Config{
		Service: cfg.Service, Handler: cfg.Handler, Topic: cfg.Topic, Concurrency: cmp.Or(cfg.Concurrency, defaults.Concurrency), Reject: dead.Add,
		MaxStored: cfg.MaxStored,
		Source: func(ctx context.Context) (<-chan *message.Message, error) {
			return subscriber.Subscribe(ctx, cfg.Topic)
		},
	})
	name := tables.HandlerQueue(cfg.Service, cfg.Handler)
	instance.Of(st).Connections.Expect(name)
	// The router and its owner may both close the queue at once, which not every subscriber survives.
	return &Queue{instance.Of(st), in, name, cfg.Topic, sync.OnceValue(func() error { return errors.Join(in.Close(), subscriber.Close()) })}, nil
}

// Subscribe implements [message.Subscriber], for the configured topic. Call it once.
func (q *Queue) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if topic != q.topic {
		return nil, fmt.Errorf("queue: it was made for topic %s, not %q: give the handler and its queue the same topic", q.topic, topic)
	}
	if err := q.db.CheckWork(ctx, false); err != nil {
		return nil, err
	}
	// This is how operators learn of the handler.
	if err := q.db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
		return tables.Gates.Describe(ctx, s, q.name, tables.GateSettings{StockTopic: topic})
	}); err != nil {
		return nil, fmt.Errorf("queue: %w", err)
	}
	return q.intake.Subscribe(ctx, topic)
}

// Close cancels the running messages and returns once they are given back. Call it before closing
// the database, because a stopping router does not wait for it.
func (q *Queue) Close() error { return q.close() }

// Defer implements [Deferrer].
func (q *Queue) Defer(ctx context.Context, msg *message.Message, after time.Duration, attempts []poison.Attempt) error {
	return q.intake.Defer(ctx, msg, after, attempts)
}

// Attempts implements [Deferrer].
func (q *Queue) Attempts(msg *message.Message) []poison.Attempt { return q.intake.Attempts(msg) }
