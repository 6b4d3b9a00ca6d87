// Package queue is the engine: it brings each message to its handler, and settles it afterwards. Read life.go first.
//
// A [Consumer] reads one name in Millrace's one SQL queue. Its rows are due at some time, are leased in batches,
// and are then finished or put off. The statements are in package tables.
// A [Handler] adds the transport and the gate. A message is one [Delivery] from its claim or its arrival to its end.
//
// Rows are found by state and never by an offset, because ids are not in commit order.
package queue

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// Config describes a [Consumer].
type Config struct {
	Queue   string
	Ordered bool
	// Series lets the holder of a key bring the key's next rows: see [Delivery.Next]. A crash then repeats several messages of a key.
	Series bool
	// Overlap is how many rows of a series [Consumer.Feed] offers at once. Default 1. With more, the caller must keep their order: see [Delivery.Turn].
	Overlap int
	// Turns lets the topics of a backlog take turns.
	Turns bool
	// Concurrency is set for a handler's queue, whose tenants take turns within Limits. It is how many rows can run at once.
	Concurrency int
	Limits      Limits
	// Move, if set, is tried before a row is leased.
	Move Mover
	// Limit and Bytes bound the unsettled deliveries. The last row taken may exceed Bytes. A series counts as one row.
	Limit, Bytes int
	// Refill is how many rows must fit before the next claim. Default 1.
	Refill int
	// Batch and BatchBytes bound one claim. Default: all the room.
	Batch, BatchBytes int
	// Lease defaults to [timing.DefaultLease].
	Lease time.Duration
	// History names the service whose history receives finished rows. Default: they are only deleted.
	History string
	// Log, if set, numbers the rows that are leased.
	Log *heal.Log
	// Gate, if set, is called before each claim. It waits until work may start, and says how many rows are worth taking.
	Gate func(context.Context) (rows int, err error)
}

// Consumer leases the rows of one queue, and keeps the leases alive until they are settled.
type Consumer struct {
	db    *instance.Instance
	cfg   Config
	token int64

	watch          *instance.Watch
	unwatch        func()
	due, room      timing.Signal
	eager, running atomic.Bool // waiting for rows; known not to be paused
	paused         atomic.Bool // known to be paused

	begun *semaphore.Weighted // one for each delivery that has begun and not ended

	claiming chan struct{} // held by the one caller of Next that is claiming
	window   int           // how many rows beyond its room the next claim looks at
	turns    turns
	bookmark bookmark
	tenants  *tenants // nil unless it is a handler's
	limits   *limits

	oldSnapshot   atomic.Bool // see [tables.HasOldSnapshot]
	snapshotCheck rate.Sometimes

	length     seriesLength
	seriesTime time.Duration

	overdueLog *mask.Line
	runs       runs

	mu          sync.Mutex
	held        map[int64]*Delivery
	rows, bytes int // of the held deliveries that are not set aside
	aside       int
	acked       []*Delivery
	flush       timing.Signal

	ctx  context.Context // ends at Close
	stop func()
}

// NewConsumer starts watching a queue. Call [Consumer.Close].
func NewConsumer(db *instance.Instance, cfg Config) *Consumer {
	cfg.Lease, cfg.Refill = cmp.Or(cfg.Lease, timing.DefaultLease), max(1, cfg.Refill)
	cfg.Bytes, cfg.Overlap = cmp.Or(cfg.Bytes, envelope.DefaultPrefetchBytes), max(1, cfg.Overlap)
	cfg.Batch, cfg.BatchBytes = cmp.Or(cfg.Batch, cfg.Limit), cmp.Or(cfg.BatchBytes, cfg.Bytes)
	c := &Consumer{
		db: db, cfg: cfg, token: rand.Int64() | 1, seriesTime: min(seriesTime, cfg.Lease/4),
		due: timing.NewSignal(), room: timing.NewSignal(), flush: timing.NewSignal(),
		begun: semaphore.NewWeighted(math.MaxInt32), claiming: make(chan struct{}, 1), held: map[int64]*Delivery{},
		snapshotCheck: rate.Sometimes{Interval: 2 * time.Second}, overdueLog: mask.NewLine(db.Log(), slog.LevelError, overdueText),
	}
	c.watch = &instance.Watch{Name: cfg.Queue, Ask: c.ask, Wake: c.wake, Eager: c.eager.Load}
	c.runs.all, c.runs.urgent = map[*Delivery]struct{}{}, timing.NewSignal()
	c.eager.Store(true)
	c.length.set(firstSeries)
	c.limits = newLimits(c)
	unwatchLines := func() {}
	if cfg.Concurrency > 0 {
		c.tenants = newTenants(c)
		unwatchLines = db.Watch(c.tenants.watch)
	}
	c.unwatch = db.Watch(c.watch)

	ctx, cancel := context.WithCancel(context.Background())
	var background sync.WaitGroup
	background.Go(func() { timing.Every(ctx, cfg.Lease/4, c.renew) })
	background.Go(c.flushAcks(ctx))
	background.Go(func() { c.limits.keep(ctx) })
	background.Go(func() { c.watchRuns(ctx) })
	c.ctx, c.stop = ctx, func() { cancel(); c.unwatch(); unwatchLines(); background.Wait(); c.overdueLog.Flush() }
	return c
}

// ask is the consumer's question to the poller.
func (c *Consumer) ask(q *sqldb.Query) (string, func(int64)) {
	s := c.bookmark.beginPoll(c.db.Time())
	return tables.Queue.FirstDueExpression(c.db.DB, q, c.cfg.Queue, s.DueTimes), func(first int64) {
		c.paused.Store(first == tables.QueuePaused)
		c.running.Store(first != tables.QueuePaused)
		if more := c.bookmark.endPoll(s, first); more || first >= 0 {
			c.wake()
		}
	}
}

// checkForOldSnapshot only chooses between two correct ways to work, so after an error the last answer stands.
func (c *Consumer) checkForOldSnapshot() {
	if !c.cfg.Ordered && !c.tenants.inUse() || c.db.Dialect() != sqldb.Postgres {
		return
	}
	_ = c.db.Read(c.ctx, func(ctx context.Context, s sqldb.Querier) error {
		found, err := tables.HasOldSnapshot(ctx, s)
		if err == nil {
			c.oldSnapshot.Store(found)
		}
		return err
	})
}

func (c *Consumer) wake() {
	c.eager.Store(false)
	c.due.Raise()
}

// Paused reports whether an operator has paused the queue. It is true until the first poll says otherwise.
func (c *Consumer) Paused() bool { return !c.running.Load() }

// KnownPaused is [Consumer.Paused], except that it is false until the first poll.
func (c *Consumer) KnownPaused() bool { return c.paused.Load() }

// Next waits for due rows and room for them, through any outage. It fails only when ctx ends.
func (c *Consumer) Next(ctx context.Context) ([]*Delivery, error) {
	select {
	case c.claiming <- struct{}{}:
		defer func() { <-c.claiming }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		if len(c.due) == 0 {
			c.eager.Store(true)
			c.db.WantEarlyPoll(c.watch)
		}
		if err := c.due.Wait(ctx); err != nil {
			return nil, err
		}
		room, err := c.waitForRoom(ctx)
		if err != nil {
			return nil, err
		}
		if c.cfg.Gate != nil {
			rows, err := c.cfg.Gate(ctx)
			if err != nil {
				return nil, err
			}
			room.rows = min(room.rows, rows)
		}
		if c.Paused() {
			continue
		}
		began := time.Now()
		deliveries, err := c.claim(room)
		switch {
		case err != nil:
			c.db.Trouble("claim", err) // the poller will say when to try again
		case len(deliveries) > 0:
			return deliveries, nil
		case c.window == 0 && (c.tenants.inUse() || c.limits.isReached()): // many lines that may not run must not keep the database busy
			_ = timing.Sleep(ctx, min(time.Since(began), time.Second))
		}
	}
}

// room is what one claim may take.
type room struct{ rows, bytes int }

func (c *Consumer) waitForRoom(ctx context.Context) (room, error) {
	for {
		c.mu.Lock()
		rows, bytes, empty := c.cfg.Limit-c.rows, c.cfg.Bytes-c.bytes, c.rows+c.bytes == 0
		c.mu.Unlock()
		if empty || rows >= c.cfg.Refill && bytes > 0 {
			return room{min(rows, c.cfg.Batch), min(bytes, c.cfg.BatchBytes)}, nil
		}
		if err := c.room.Wait(ctx); err != nil {
			return room{}, err
		}
	}
}

// forget ends deliveries that have been settled or lost.
func (c *Consumer) forget(deliveries ...*Delivery) {
	c.mu.Lock()
	for _, d := range deliveries {
		if c.held[d.ID] == d {
			delete(c.held, d.ID)
		}
		if c.count(d, room{}); d.aside {
			c.aside, d.aside = c.aside-1, false
		}
		d.settled.Store(true)
	}
	c.mu.Unlock()
	c.limits.release(deliveries...)
	c.room.Raise()
}

// rewind is for rows that have become due in their old place, or whose key's next row has.
func (c *Consumer) rewind(deliveries []*Delivery) {
	if c.bookmark.rewind(deliveries...); c.tenants.inUse() {
		c.tenants.comeBack(deliveries)
	}
}

// count sets the room that a delivery takes. It needs the mutex.
func (c *Consumer) count(d *Delivery, takes room) {
	c.rows, c.bytes, d.takes = c.rows+takes.rows-d.takes.rows, c.bytes+takes.bytes-d.takes.bytes, takes
}

// countFollowers counts only their bytes. If they counted as rows, one long series would keep all other keys waiting.
func (c *Consumer) countFollowers(followers []*Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range followers {
		c.count(d, room{bytes: d.size})
	}
}

// Close finishes what was acked and gives back the rest. If the database is away, their leases run out.
func (c *Consumer) Close() {
	c.stop()
	for _, d := range c.claimedBefore(time.Now()) {
		if d.series != nil {
			d.series.close()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), sqldb.Timeout/3)
	defer cancel()
	once := func(apply change, deliveries []*Delivery) {
		if deliveries = unsettled(deliveries); len(deliveries) > 0 {
			_ = c.db.Tx(ctx, apply.to(deliveries))
			c.forget(deliveries...)
		}
	}
	once(c.finish, c.takeAcked())
	once(c.release, c.claimedBefore(time.Now()))
	c.limits.close(ctx)
}
