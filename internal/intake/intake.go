// Package intake is the one consumer behind every handler. It merges the handler's SQL queue with
// what a transport delivers, so that order, delay and crash counting exist once, whatever the broker.
package intake

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/defaults"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Source subscribes to a transport until ctx ends.
type Source func(ctx context.Context) (<-chan *message.Message, error)

// Config describes an [Intake].
type Config struct {
	Service, Handler, Topic string
	Ordered                 bool
	// NeedsKey makes a message with no key poison.
	NeedsKey bool
	// Series and Overlap are those of the handler's queue.Config.
	Series  bool
	Overlap int
	// Concurrency bounds the running messages. Prefetch and PrefetchBytes bound those held from the SQL queue.
	Concurrency, Prefetch, PrefetchBytes int
	Lease                                time.Duration
	MaxPayload                           int
	// Source is nil when messages are written straight into the SQL queue.
	Source Source
	// Resubscribe calls Source again when its channel closes. Otherwise the intake closes too, as Watermill expects of a subscriber.
	Resubscribe bool
	// MaxStored bounds the rows in the SQL queue that wait only for their turn. The rest of the backlog stays in the transport.
	MaxStored int
	// CanLeave says that the transport keeps the handler's messages while nobody is subscribed. It needs Resubscribe.
	CanLeave bool
	// AckDelay is that of backends.Traits.
	AckDelay time.Duration
	// Takes, if set, picks the messages that the handler wants. The others are acked before the gate.
	Takes func(*message.Message) bool
	// Rate is how many messages may start in a second, over all instances. Zero sets no limit.
	Rate    float64
	Breaker BreakerConfig
	// TakesConnection says that each message has a transaction of its own, so the gate waits for a connection.
	TakesConnection bool
	// Reject stores a message that no handler may see, and fails only when ctx has ended.
	Reject func(ctx context.Context, f poison.Failure) error
}

// Intake is a Watermill subscriber for one handler.
type Intake struct {
	db    *instance.Instance
	cfg   Config
	queue string
	log   *slog.Logger
	first func(context.Context) error // see StartAfter

	slots     chan struct{}       // one for each running message
	unsettled *semaphore.Weighted // one for each message that is running or resting

	subscribed, disconnected atomic.Bool
	taking, open             context.Context
	stopTaking, close        context.CancelFunc
	stopped                  sync.WaitGroup
}

// New returns an intake that starts when it is subscribed to.
func New(db *instance.Instance, cfg Config) *Intake {
	cfg.Prefetch, cfg.MaxPayload = cmp.Or(cfg.Prefetch, 4*cfg.Concurrency), cmp.Or(cfg.MaxPayload, defaults.MaxPayload)
	cfg.PrefetchBytes, cfg.MaxStored = cmp.Or(cfg.PrefetchBytes, defaults.PrefetchBytes), cmp.Or(cfg.MaxStored, defaults.MaxStored)
	cfg.Lease = cmp.Or(cfg.Lease, defaults.Lease)
	in := &Intake{
		db: db, cfg: cfg, queue: tables.HandlerQueue(cfg.Service, cfg.Handler), log: db.Log().With("handler", cfg.Handler),
		slots: make(chan struct{}, cfg.Concurrency), unsettled: semaphore.NewWeighted(math.MaxInt32),
	}
	in.open, in.close = context.WithCancel(context.Background())
	in.taking, in.stopTaking = context.WithCancel(in.open)
	return in
}

// StartAfter keeps the intake from reading its queue and its transport until first has returned nil. Call it before Subscribe.
// It needs Config.Resubscribe.
func (in *Intake) StartAfter(first func(context.Context) error) { in.first = first }

// Subscribe delivers messages that run under ctx. When that ends, the intake closes.
func (in *Intake) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	if in.subscribed.Swap(true) {
		return nil, errors.New("a handler's queue serves one subscription: make another for each handler")
	}
	context.AfterFunc(ctx, in.close)
	work, endWork := context.WithCancel(ctx)
	context.AfterFunc(in.open, endWork)

	f := &feeder{
		Intake: in, work: work, endWork: endWork, out: make(chan *message.Message),
		stores:          rate.NewLimiter(rate.Every(storeGap), storeBurst),
		endSubscription: func() {}, disconnectLog: rate.Sometimes{Interval: 30 * time.Second},
	}
	f.subscriptions, f.endSubscriptions = context.WithCancel(work)
	if in.cfg.Source != nil && in.first == nil {
		if err := f.subscribe(); err != nil {
			in.close()
			return nil, err
		}
	}
	leave := in.db.Join(in.cfg.Service, in.queue)
	in.stopped.Go(func() {
		defer leave()
		f.run()
	})
	return f.out, nil
}

// Disconnected reports whether the transport has closed the subscription, and no new one works yet.
func (in *Intake) Disconnected() bool { return in.disconnected.Load() }

// Drain takes no more messages, and lets the running ones finish.
func (in *Intake) Drain() { in.stopTaking() }

// Wait returns once the intake has stopped and given back what it held.
func (in *Intake) Wait() { in.stopped.Wait() }

// Close cancels the running messages, and waits for the stop.
func (in *Intake) Close() error {
	in.close()
	in.Wait()
	return nil
}

// Defer has the message come again after a pause. It waits out an outage until ctx ends.
func (in *Intake) Defer(ctx context.Context, msg *message.Message, after time.Duration, attempts []poison.Attempt) error {
	p := tables.Postponement{After: after, Reason: tables.ReasonRetry, Attempts: tables.EncodeAttempts(attempts)}
	if d := From(ctx).DeliveryOf(in); d != nil {
		return d.Postpone(ctx, p)
	}
	row := tables.NewRow(in.queue, in.cfg.Topic, msg)
	row.Postponement = p
	return in.store(ctx, row)
}

// Attempts returns the failures that [Intake.Defer] stored with the message.
func (in *Intake) Attempts(msg *message.Message) []poison.Attempt {
	if d := From(msg.Context()).DeliveryOf(in); d != nil {
		return tables.DecodeAttempts[poison.Attempt](d.Attempts)
	}
	return nil
}

func (in *Intake) store(ctx context.Context, rows ...tables.Row) error {
	return in.db.Persist(ctx, "queue messages", func(ctx context.Context, tx *sqldb.Tx) error { return tables.Queue.Insert(ctx, tx, rows...) })
}
