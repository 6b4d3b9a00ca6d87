package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// An operator cancels a message by marking its row. The mark stays until the row is finished, so it outlasts a retry and a dead process.
// The consumer finds it when it claims, renews or watches the row, and ends the context of a run.
// Dedup then records the message without calling the handler, just as it would record a success. So the inbox alone says which came first.

// ErrCancelled is the cause of a context that an operator has ended.
var ErrCancelled = errors.New("an operator cancelled the message")

// cancelPatience is how long a cancel waits for the rollback of the run to free the inbox record. After that it waits in the queue.
const cancelPatience = 2 * time.Second

func (c *Consumer) learnOfCancels(ctx context.Context, deliveries []*Delivery) error {
	if kind, _, _ := tables.SplitQueue(c.cfg.Queue); kind != tables.KindHandler || len(deliveries) == 0 {
		return nil
	}
	return c.db.Read(ctx, func(ctx context.Context, s sqldb.Querier) error {
		ids, err := tables.Queue.AmongCancelled(ctx, s, idsOf(deliveries))
		for _, d := range deliveries {
			if slices.Contains(ids, d.ID) {
				d.cancelRun()
			}
		}
		return err
	})
}

// cancelRun leaves the context of a delivery that has not begun to run, because that must still reach Dedup.
func (d *Delivery) cancelRun() {
	d.run.mu.Lock()
	if d.run.cancelled.IsZero() {
		d.run.cancelled = time.Now()
	}
	running := !d.run.began.IsZero()
	d.run.mu.Unlock()
	if cancel := d.cancel.Load(); running && cancel != nil {
		(*cancel)(ErrCancelled)
	}
}

// Cancelled reports whether an operator is known to have cancelled the message. It is false for nil.
func (d *Delivery) Cancelled() bool {
	if !d.HasQueue() {
		return false
	}
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	return d.CancelAsked || !d.run.cancelled.IsZero()
}

// Skipped reports whether [Delivery.Skip] has been called. It is false for nil.
func (d *Delivery) Skipped() bool {
	if d == nil {
		return false
	}
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	return d.run.skipped
}

// Skip is for a cancelled message whose handler is not running. It calls record with a context that the cancel has not ended.
func (d *Delivery) Skip(ctx context.Context, record func(context.Context) error) error {
	d.run.mu.Lock()
	d.run.skipped = true
	d.run.mu.Unlock()
	d.Duplicate() // it tells the breaker nothing

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(d.handler.work, cancel)()
	patience, giveUp := context.WithTimeout(d.taking, cancelPatience)
	defer giveUp()
	return fault.Outlast(patience, func() error { return record(ctx) }, func(error) {})
}

// endsByCancel is for a stock router that has no Dedup. Nothing there would keep the row from running again.
func (d *Delivery) endsByCancel() bool {
	return d.HasQueue() && d.handler.cfg.Stock != nil && errors.Is(context.Cause(d.own), ErrCancelled) && !d.Skipped()
}

// A LocalRun is a long run of a handler in this process. Its Message is set only if it came directly from the transport.
type LocalRun struct {
	tables.Queued
	// Cancel ends its context, and has it recorded as cancelled.
	Cancel func()
}

// LocalRuns finds the runs of messages that the table may not show, and that no mark can reach.
// That happens only on SQLite, where nothing else can be written during a handler's transaction.
func LocalRuns(db *instance.Instance, ids ...string) (found []LocalRun) {
	if db.Dialect() != sqldb.SQLite {
		return nil
	}
	for consumer := range db.Consumers.Range {
		c, _ := consumer.(*Consumer)
		for _, d := range c.runs.list() {
			if d.HasQueue() && slices.Contains(ids, d.messageID) && d.isLong() {
				row := tables.Queued{Queue: c.cfg.Queue, Topic: d.Topic, MessageID: d.messageID, Leased: true, Run: d.report().Run, Message: d.arrived}
				found = append(found, LocalRun{row, d.cancelRun})
			}
		}
	}
	return found
}
