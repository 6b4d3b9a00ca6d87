package queue

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Delivery is a leased row. Every way of settling it is fenced by the lease: once a peer has taken
// the row over, settling changes nothing.
type Delivery struct {
	ID       int64
	Topic    string
	Message  *message.Message
	Attempts []byte
	// First says that nobody has claimed the row before.
	First bool
	// Now is the database's time at the claim, and Waited how long before that the row first became due.
	Now    time.Time
	Waited time.Duration

	consumer *Consumer
	lane     int64
	size     int
	suspect  bool // its last holder died
	crashes  int
	claimed  time.Time
	settled  atomic.Bool
	lease    context.Context
	lose     context.CancelFunc
}

type deliveryKey struct{}

// With returns a context that carries d.
func With(ctx context.Context, d *Delivery) context.Context {
	return context.WithValue(ctx, deliveryKey{}, d)
}

// context carries the delivery, and ends if its lease is lost.
func (d *Delivery) context(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(With(parent, d))
	stop := context.AfterFunc(d.lease, cancel)
	return ctx, func() { stop(); cancel() }
}

// From returns the delivery in ctx, or nil.
func From(ctx context.Context) *Delivery {
	d, _ := ctx.Value(deliveryKey{}).(*Delivery)
	return d
}

// In reports whether the delivery is a row of the named queue in db. It is false for nil.
func (d *Delivery) In(db *sqldb.DB, queue string) bool {
	return d != nil && d.consumer.db == db && d.consumer.cfg.Queue == queue
}

// Ack finishes the row soon, together with others.
func (d *Delivery) Ack() {
	if c := d.consumer; !d.settled.Load() {
		c.mu.Lock()
		c.acked = append(c.acked, d)
		c.mu.Unlock()
		c.flush.Raise()
	}
}

func (c *Consumer) takeAcked() []*Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	acked := c.acked
	c.acked = nil
	return acked
}

func (c *Consumer) flushAcks(ctx context.Context) func() {
	return func() {
		for c.flush.Wait(ctx) == nil {
			acked := c.takeAcked()
			if err := c.Finish(ctx, acked); err != nil {
				for _, d := range acked {
					d.Ack() // for Close
				}
			}
		}
	}
}

// settle applies change through any outage.
func (c *Consumer) settle(ctx context.Context, deliveries []*Delivery, change func(context.Context, *sqldb.Tx) error) error {
	if len(deliveries) == 0 {
		return nil
	}
	if err := c.db.Persist(ctx, "settle messages", change); err != nil {
		return err
	}
	c.forget(deliveries...)
	return nil
}

// Finish removes rows that are done, and passes their keys on.
func (c *Consumer) Finish(ctx context.Context, deliveries []*Delivery) error {
	return c.settle(ctx, deliveries, c.finish(deliveries))
}

func (c *Consumer) finish(deliveries []*Delivery) func(context.Context, *sqldb.Tx) error {
	return func(ctx context.Context, tx *sqldb.Tx) (err error) {
		ours := deliveries
		if len(lanesOf(ours)) > 0 {
			if ours, err = c.lockOurs(ctx, tx, ours); err != nil {
				return err
			}
		}
		ids := idsOf(ours)
		if c.cfg.History != "" {
			const columns = "id, created_at, attempts, topic, msg_id, msg_key, cause_id, metadata, payload"
			err := tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_history (service, sent_at, "+columns+") "+
				tx.Select(Rows, "$3, {now}, r."+columns)+" AND r.lease = $2"), ids, c.token, c.cfg.History))
			if err != nil {
				return err
			}
		}
		if err := tx.Do(ctx, sqldb.Q(tx.Delete(Rows)+" AND r.lease = $2", ids, c.token)); err != nil {
			return err
		}
		return passOn(ctx, tx, c.cfg.Queue, lanesOf(ours))
	}
}

// Release gives rows back, to be claimed again in their old place.
func (c *Consumer) Release(ctx context.Context, deliveries ...*Delivery) error {
	deliveries = slices.DeleteFunc(slices.Clone(deliveries), func(d *Delivery) bool { return d.settled.Load() })
	defer c.wake()
	return c.settle(ctx, deliveries, c.release(deliveries))
}

func (c *Consumer) release(deliveries []*Delivery) func(context.Context, *sqldb.Tx) error {
	return func(ctx context.Context, tx *sqldb.Tx) error {
		return tx.Do(ctx, sqldb.Q(tx.Update(Rows, "lease = -1, due_at = ready_at")+" AND r.lease = $2", idsOf(deliveries), c.token))
	}
}

// Postponement says how to put a row off. The row keeps its key's turn.
type Postponement struct {
	After time.Duration
	// Reason is a word for operators.
	Reason string
	// Attempts replaces the row's attempts, unless it is empty.
	Attempts string
}

// Postpone puts rows off.
func (c *Consumer) Postpone(ctx context.Context, p Postponement, deliveries ...*Delivery) error {
	defer c.db.Nudge(c.cfg.Queue)
	return c.settle(ctx, deliveries, func(ctx context.Context, tx *sqldb.Tx) error {
		return tx.Do(ctx, sqldb.Q(
			tx.Update(Rows, "lease = -1, crashes = 0, due_at = {now} + $3, reason = $4, attempts = COALESCE($5, attempts)")+" AND r.lease = $2",
			idsOf(deliveries), c.token, micros(p.After), p.Reason, sqldb.BytesOrNull(p.Attempts)))
	})
}

// Bury takes the row out of the queue and calls store in the same transaction, which returns the
// id of a poison entry. With hold, that entry keeps the key's turn; store is told the lane.
func (d *Delivery) Bury(ctx context.Context, hold bool, store func(ctx context.Context, tx *sqldb.Tx, lane int64) (int64, error)) error {
	c := d.consumer
	return c.settle(ctx, []*Delivery{d}, func(ctx context.Context, tx *sqldb.Tx) error {
		n, err := tx.Exec(ctx, sqldb.Q("DELETE FROM millrace_queue WHERE id = $1 AND lease = $2", d.ID, c.token))
		if err != nil || n == 0 {
			return err
		}
		if !hold || d.lane == 0 {
			if _, err := store(ctx, tx, 0); err != nil {
				return err
			}
			return passOn(ctx, tx, c.cfg.Queue, lanesOf([]*Delivery{d}))
		}
		entry, err := store(ctx, tx, d.lane)
		if err != nil {
			return err
		}
		return tx.Do(ctx, sqldb.Q("UPDATE millrace_holders SET holder = $1 WHERE lane = $2", -entry, d.lane))
	})
}

// lockOurs locks and returns the deliveries whose lease is still this consumer's.
func (c *Consumer) lockOurs(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) ([]*Delivery, error) {
	ids, err := tx.IDs(ctx, sqldb.Q(tx.Select(Rows, "r.id")+" AND r.lease = $2 {lock}", idsOf(deliveries), c.token))
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *Delivery) bool {
		_, ours := slices.BinarySearch(ids, d.ID)
		return !ours
	}), err
}

// without returns all less some, which is a subsequence of it.
func without(all, some []*Delivery) []*Delivery {
	return slices.DeleteFunc(slices.Clone(all), func(d *Delivery) bool {
		found := len(some) > 0 && some[0] == d
		if found {
			some = some[1:]
		}
		return found
	})
}

func idsOf(deliveries []*Delivery) sqldb.IDs {
	ids := make(sqldb.IDs, len(deliveries))
	for i, d := range deliveries {
		ids[i] = d.ID
	}
	return ids
}
