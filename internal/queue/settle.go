package queue

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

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

// A change is one way to settle deliveries.
type change func(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error

func (apply change) to(deliveries []*Delivery) func(context.Context, *sqldb.Tx) error {
	return func(ctx context.Context, tx *sqldb.Tx) error { return apply(ctx, tx, deliveries) }
}

// unsettled drops what has been settled: its row may since have been claimed again under the same token.
func unsettled(deliveries []*Delivery) []*Delivery {
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *Delivery) bool { return d.settled.Load() })
}

// settle applies a change through any outage.
func (c *Consumer) settle(ctx context.Context, deliveries []*Delivery, apply change) error {
	if deliveries = unsettled(deliveries); len(deliveries) == 0 {
		return nil
	}
	if err := c.db.Persist(ctx, "settle messages", apply.to(deliveries)); err != nil {
		return err
	}
	c.forget(deliveries...)
	return nil
}

// Finish removes rows that are done, and passes their keys on.
func (c *Consumer) Finish(ctx context.Context, deliveries []*Delivery) error {
	return c.settle(ctx, deliveries, c.finish)
}

func (c *Consumer) finish(ctx context.Context, tx *sqldb.Tx, ours []*Delivery) (err error) {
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

// Release gives rows back, to be claimed again in their old place.
func (c *Consumer) Release(ctx context.Context, deliveries ...*Delivery) error {
	defer c.wake()
	return c.settle(ctx, deliveries, c.release)
}

func (c *Consumer) release(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(Rows, "lease = -1, due_at = ready_at, reason = NULLIF(reason, $3)")+" AND r.lease = $2", idsOf(deliveries), c.token, ReasonOverdue))
}

// Postponement says how to put a row off. The row keeps its key's turn.
type Postponement struct {
	After time.Duration
	// Reason is a word for operators.
	Reason string
	// Attempts replaces the row's attempts, unless it is empty. A row that has survived an attempt is no longer a suspect.
	Attempts string
	// Wait is an encoded [Wait], or empty.
	Wait string
}

// Postpone puts rows off.
func (c *Consumer) Postpone(ctx context.Context, p Postponement, deliveries ...*Delivery) error {
	defer c.db.Nudge(c.cfg.Queue)
	return c.settle(ctx, deliveries, func(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error {
		set := "lease = -1, due_at = {now} + $3, reason = $4, last_wait = $5"
		if p.Attempts != "" {
			set += ", attempts = $6, expiries = 0, crashes = 0"
		}
		return tx.Do(ctx, sqldb.Q(tx.Update(Rows, set)+" AND r.lease = $2",
			idsOf(deliveries), c.token, micros(p.After), p.Reason, sqldb.BytesOrNull(p.Wait), []byte(p.Attempts)))
	})
}

// Bury takes the row out of the queue and calls store in the same transaction, which returns the
// id of a poison entry. With hold, that entry keeps the key's turn; store is told the lane.
func (d *Delivery) Bury(ctx context.Context, hold bool, store func(ctx context.Context, tx *sqldb.Tx, lane int64) (int64, error)) error {
	c := d.consumer
	return c.settle(ctx, []*Delivery{d}, func(ctx context.Context, tx *sqldb.Tx, only []*Delivery) error {
		n, err := tx.Exec(ctx, sqldb.Q("DELETE FROM millrace_queue WHERE id = $1 AND lease = $2", d.ID, c.token))
		if err != nil || n == 0 {
			return err
		}
		if !hold || d.lane == 0 {
			if _, err := store(ctx, tx, 0); err != nil {
				return err
			}
			return passOn(ctx, tx, c.cfg.Queue, lanesOf(only))
		}
		entry, err := store(ctx, tx, d.lane)
		if err != nil {
			return err
		}
		return tx.Do(ctx, sqldb.Q("UPDATE millrace_holders SET holder = $1 WHERE lane = $2", -entry, d.lane))
	})
}
