package queue

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// stopGrace is how long each last step of a stop may take.
const stopGrace = 2 * time.Second

// HandlerConfig describes a [Handler].
type HandlerConfig struct {
	Service, Name, Topic string
	Ordered              bool
	// NeedsKey makes a message with no key poison.
	NeedsKey bool
	// Series and Overlap are those of [Config].
	Series  bool
	Overlap int
	// Concurrency bounds the running messages. Prefetch and PrefetchBytes bound those held from the SQL queue.
	Concurrency, Prefetch, PrefetchBytes int
	Lease                                time.Duration
	MaxPayload                           int
	// Source subscribes to the transport until ctx ends. It is nil when messages are written straight into the SQL queue.
	Source func(ctx context.Context) (<-chan *message.Message, error)
	// IsFirstDelivery reads the transport's mark in a message's context.
	IsFirstDelivery func(context.Context) bool
	// Receiver, if set, records what comes from the transport.
	Receiver *heal.Receiver
	// Stock is set for a handler on a stock router, and is the subscriber behind Source. Such a handler has no [Handler.Report],
	// so its acks are watched. It closes with its subscriber, as Watermill expects, and does not subscribe again.
	Stock message.Subscriber
	// MaxStored bounds the rows in the SQL queue that wait only for their turn. The rest of the backlog stays in the transport.
	MaxStored int
	// CanLeave says that the transport keeps the handler's messages while nobody is subscribed.
	CanLeave bool
	// AckDelay is that of backends.Traits.
	AckDelay time.Duration
	// Takes, if set, picks the messages that the handler wants. The others are acked before the gate.
	Takes func(*message.Message) bool
	// Rate is how many messages may start in a second, over all instances. Zero sets no limit.
	Rate     float64
	Limits   Limits
	Batching Batching
	Breaker  BreakerConfig
	// TakesConnection says that each message has a transaction of its own, so the gate waits for a connection.
	TakesConnection bool
	// Reject stores a message that no handler may see, and fails only when ctx has ended.
	Reject func(ctx context.Context, msg *message.Message, cause error) error
}

// Handler is the Watermill subscriber behind one handler. It merges the handler's SQL queue with what
// a transport delivers, so that order, delay and the counting of crashes exist once, whatever the broker.
type Handler struct {
	db    *instance.Instance
	cfg   HandlerConfig
	queue string
	log   *slog.Logger
	first func(context.Context) error // see StartAfter
	slots chan struct{}               // one for each running message
	out   chan *message.Message
	// These are for the [sqldb.Relay]. Ready is nil if the handler has none.
	ready  chan driver.Tx
	atGate atomic.Int32

	// A stop ends these in this order: no message starts, the running ones are cancelled, and nobody waits for them.
	taking, work, abandoned context.Context
	stopTaking, endWork     context.CancelFunc
	open                    context.Context
	close                   context.CancelFunc
	closeStock              func() error
	stopped                 sync.WaitGroup
	subscribed              atomic.Bool

	consumer *Consumer
	limiter  *limiter
	breaker  *breaker
	// These are for [Handler.awaitSlot].
	started   atomic.Int64
	pace      int
	paceSince time.Time

	source                            <-chan *message.Message
	subscriptions                     context.Context // the parent of each subscription to the transport
	endSubscriptions, endSubscription context.CancelFunc
	disconnected                      atomic.Bool
	disconnectLog                     rate.Sometimes
	stores                            *rate.Limiter
	pumping                           atomic.Bool // messages of the transport wait at the gate
	waiting, waited                   atomic.Bool // the pump waits for the transport; it has, since the last call of Stalled
	pumped                            timing.Broadcast
	room                              storeRoom
	direct                            atomic.Int64 // running messages that the transport still has
}

// Handle is the underlying type of middleware.Queue. It has no exported field or method, so users see none.
type Handle struct{ handler *Handler }

// Handle returns what converts to a middleware.Queue.
func (h *Handler) Handle() *Handle { return &Handle{h} }

// HandlerOf returns the handler of a middleware.Queue, or nil for nil.
func HandlerOf[Queue ~struct{ handler *Handler }](q *Queue) *Handler {
	if q == nil {
		return nil
	}
	return Handle(*q).handler
}

// NewHandler returns a handler that starts when it is subscribed to.
func NewHandler(db *instance.Instance, cfg HandlerConfig) *Handler {
	cfg.Prefetch, cfg.MaxPayload = cmp.Or(cfg.Prefetch, 4*cfg.Concurrency), cmp.Or(cfg.MaxPayload, envelope.DefaultMaxPayload)
	cfg.PrefetchBytes, cfg.MaxStored = cmp.Or(cfg.PrefetchBytes, envelope.DefaultPrefetchBytes), cmp.Or(cfg.MaxStored, DefaultMaxStored)
	cfg.Lease = cmp.Or(cfg.Lease, timing.DefaultLease)
	h := &Handler{
		db: db, cfg: cfg, queue: tables.HandlerQueue(cfg.Service, cfg.Name), log: db.Log().With("handler", cfg.Name),
		slots: make(chan struct{}, cfg.Concurrency), out: make(chan *message.Message),
		stores: rate.NewLimiter(rate.Every(storeGap), storeBurst), endSubscription: func() {}, disconnectLog: rate.Sometimes{Interval: 30 * time.Second},
		closeStock: func() error { return nil },
	}
	if db.Adapter() != nil && cfg.Rate == 0 && cfg.Breaker.Failures == 0 { // those could keep the next message waiting
		h.ready = make(chan driver.Tx, cfg.Concurrency)
	}
	if cfg.Stock != nil { // the router and its owner may both close it at once, which not every subscriber survives
		h.closeStock = sync.OnceValue(cfg.Stock.Close)
	}
	h.open, h.close = context.WithCancel(context.Background())
	h.taking, h.stopTaking = context.WithCancel(h.open)
	return h
}

// StartAfter keeps the handler from reading its queue and its transport until first has returned nil. Call it before Subscribe.
func (h *Handler) StartAfter(first func(context.Context) error) { h.first = first }

// Subscribe delivers messages that run under ctx. When that ends, the handler closes.
func (h *Handler) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if h.cfg.Stock != nil {
		if err := h.registerStock(ctx, topic); err != nil {
			return nil, err
		}
	}
	if h.subscribed.Swap(true) {
		return nil, errors.New("a handler's queue serves one subscription: make another for each handler")
	}
	context.AfterFunc(ctx, h.close)
	h.work, h.endWork = context.WithCancel(ctx)
	context.AfterFunc(h.open, h.endWork)
	h.subscriptions, h.endSubscriptions = context.WithCancel(h.work)
	if h.cfg.Source != nil && h.first == nil {
		if err := h.subscribe(); err != nil {
			h.close()
			return nil, err
		}
	}
	leave := h.db.Join(h.cfg.Service, h.queue)
	h.stopped.Go(func() {
		defer leave()
		h.run()
	})
	return h.out, nil
}

// registerStock does what Millrace's router does for its handlers at start-up.
func (h *Handler) registerStock(ctx context.Context, topic string) error {
	if topic != h.cfg.Topic {
		return fmt.Errorf("queue: it was made for topic %s, not %q: give the handler and its queue the same topic", h.cfg.Topic, topic)
	}
	if err := h.db.CheckWork(ctx, false); err != nil {
		return err
	}
	// This is how operators learn of the handler.
	if err := h.db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
		return tables.Gates.Describe(ctx, s, h.queue, tables.GateSettings{StockTopic: topic})
	}); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	return nil
}

func (h *Handler) run() {
	// Watermill takes a channel that closes by itself for a fault, so a drained one waits for Close.
	defer func() { context.AfterFunc(h.open, func() { close(h.out) }) }()
	defer h.endWork()
	if h.first != nil && h.first(h.taking) != nil {
		return
	}
	var abandon, stopBreaker func()
	h.abandoned, abandon = timing.Grace(h.work, stopGrace)
	defer abandon()
	h.limiter = newLimiter(h.db, h.queue, h.cfg.Rate)
	h.breaker, stopBreaker = startBreaker(h.db, h.queue, h.cfg.Breaker, h.log)
	defer stopBreaker()
	h.consumer = NewConsumer(h.db, Config{
		Queue: h.queue, Ordered: h.cfg.Ordered, Series: h.cfg.Series, Overlap: h.cfg.Overlap, Lease: h.cfg.Lease, Gate: h.awaitGate,
		Concurrency: h.cfg.Concurrency, Limits: h.cfg.Limits,
		Limit: h.cfg.Prefetch, Bytes: h.cfg.PrefetchBytes, Refill: min(h.cfg.Concurrency, h.cfg.Prefetch) / 2,
	})

	var readers sync.WaitGroup
	readers.Go(func() { h.consumer.feed(h.taking, h.work, h.offerRow) })
	if h.cfg.Source != nil {
		readers.Go(h.readTransport)
	}

	<-h.taking.Done()
	h.consumer.awaitEnds(h.abandoned)
	defer time.AfterFunc(stopGrace, h.endWork).Stop() // the readers must not wait for a database that is away
	readers.Wait()
	h.endSubscriptions()
	h.consumer.Close()
}

// Disconnected reports whether the transport has closed the subscription, and no new one works yet.
func (h *Handler) Disconnected() bool { return h.disconnected.Load() }

// Stalled reports whether the handler has been too busy, or unable, to take all that the transport had since the last call.
func (h *Handler) Stalled() bool {
	waited := h.waited.Swap(false) || h.waiting.Load()
	return !waited || h.disconnected.Load() || h.consumer.Paused() || h.direct.Load() >= int64(h.cfg.Prefetch)
}

// Drain takes no more messages, and lets the running ones finish.
func (h *Handler) Drain() { h.stopTaking() }

// Wait returns once the handler has stopped and given back what it held.
func (h *Handler) Wait() { h.stopped.Wait() }

// Close cancels the running messages, and waits for the stop.
func (h *Handler) Close() error {
	h.close()
	h.Wait()
	return h.closeStock()
}

// Delivery returns the delivery in ctx if it came through h, and otherwise nil. It works on nil too.
func (h *Handler) Delivery(ctx context.Context) *Delivery {
	if d := From(ctx); d != nil && h != nil && d.handler == h {
		return d
	}
	return nil
}

// Defer has the message come again later. It waits out an outage until ctx ends.
func (h *Handler) Defer(ctx context.Context, msg *message.Message, p tables.Postponement) error {
	if d := h.Delivery(ctx); d != nil {
		return d.Postpone(ctx, p)
	}
	row := tables.NewRow(h.queue, h.cfg.Topic, msg)
	row.Postponement = p
	return h.db.Persist(ctx, "queue messages", func(ctx context.Context, tx *sqldb.Tx) error { return tables.Queue.Insert(ctx, tx, row) })
}
