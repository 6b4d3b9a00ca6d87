// Package backfill fills a new handler's queue from the history, before the handler runs.
//
// A backfill is a row that is written together with the subscription. Every instance of the handler works on it until it is done,
// and only then starts to consume. Each step is one transaction that also stores the progress, so any instance can go on after a crash.
//
//  1. Waiting. The subscription is made to collect, and the sends that began before that end. From then on,
//     each message is in the history, or reaches the handler live, or both.
//  2. Copying. The history goes into the handler's queue. A broker keeps the live messages meanwhile.
//  3. Ordering. On the SQL transport, forwarders have written live messages into the same queue.
//     Those move behind the history, because the ids of a key's rows decide its order.
package backfill

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// peerPause is the wait after a step that a peer was taking.
const peerPause = 100 * time.Millisecond

// A Copier does one instance's part of the backfill of one handler.
type Copier struct {
	DB           *sqldb.DB
	Log          *slog.Logger
	Queue, Topic string
	// Declare makes the transport collect the handler's messages. It is nil if the subscription's row does that.
	Declare func(context.Context) error
	// Takes picks the messages of the history that the handler would have received.
	Takes func(*message.Message) bool
}

// Run returns when the backfill is done or its subscription has been removed. It fails only when ctx ends.
func (c Copier) Run(ctx context.Context) error {
	c.Log.Info("a backfill is under way; the handler starts when it is done")
	warn := rate.Sometimes{Interval: 30 * time.Second}
	return timing.Retry(ctx, func() error { return c.resume(ctx) }, func(err error) {
		warn.Do(func() { c.Log.Warn("the backfill cannot go on; trying again", "error", err) })
		_ = c.DB.Write(ctx, func(ctx context.Context, s sqldb.Querier) error { // the next try writes it again
			return tables.Backfills.SetError(ctx, s, c.Queue, tables.ErrorText(c.DB.Redact.Text(err.Error())))
		})
	})
}

func (c Copier) resume(ctx context.Context) error {
	for historyIsWhole := false; ; {
		var b *tables.Backfill
		err := c.DB.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			b, err = tables.Backfills.Get(ctx, s, c.Queue)
			return err
		})
		switch {
		case err != nil || b == nil:
			return err
		case b.Phase == tables.PhaseDone:
			c.Log.Info("the backfill is done", "messages", b.Copied)
			return nil
		case b.Phase == tables.PhaseWaiting:
			err = c.closeGap(ctx)
		case b.Phase == tables.PhaseCopying && !historyIsWhole:
			// A forwarder may not have committed rows from before b.Until. If it did so between two pages,
			// the copy could take a key's second message and miss its first.
			historyIsWhole, err = true, c.awaitSends(ctx)
		default:
			err = c.step(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// step does one page, and then leaves the database to others for half as long.
func (c Copier) step(ctx context.Context) error {
	began, pause := time.Now(), peerPause
	err := c.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		b, err := tables.Backfills.TryLock(ctx, tx, c.Queue)
		switch {
		case err != nil || b == nil:
			return err
		case b.Phase == tables.PhaseCopying:
			err = c.copyPage(ctx, tx, b)
		case b.Phase == tables.PhaseOrdering:
			err = c.orderPage(ctx, tx, b)
		}
		if pause = time.Since(began) / 2; err != nil {
			return err
		}
		return tables.Backfills.Save(ctx, tx, b)
	})
	if err != nil {
		return err
	}
	return timing.Sleep(ctx, pause)
}

func (c Copier) copyPage(ctx context.Context, tx *sqldb.Tx, b *tables.Backfill) error {
	if _, err := tables.Erasure.Hold(ctx, tx); err != nil {
		return err
	}
	page, next, err := tables.History.Page(ctx, tx.Querier, tables.Span{Topic: c.Topic, Since: b.Since, Until: b.Until}, b.Read)
	if err != nil {
		return err
	}
	if next == b.Read {
		b.Phase = tables.PhaseOrdering
	}
	// A message past its deadline would only become poison, and be compensated, for a handler that never owed it anything.
	page = slices.DeleteFunc(page, func(msg *message.Message) bool {
		return envelope.Intact(msg) == nil && (!c.Takes(msg) || envelope.CheckDeadline(msg.Metadata, c.DB.Time) != nil)
	})
	placed, err := tables.Queue.Place(ctx, tx, c.Queue, c.Topic, page)
	b.Read, b.Copied = next, b.Copied+int64(placed)
	return err
}

// orderPage keeps the topic's forwarders waiting. So it catches up with them, and every row after its last page has a higher id.
func (c Copier) orderPage(ctx context.Context, tx *sqldb.Tx, b *tables.Backfill) error {
	if err := tables.Subscriptions.Lock(ctx, tx, c.Queue); err != nil {
		return err
	}
	page, more, err := tables.Queue.TakeUnplaced(ctx, tx, c.Queue)
	if err != nil {
		return err
	}
	if !more {
		b.Phase = tables.PhaseDone
	}
	_, err = tables.Queue.Place(ctx, tx, c.Queue, c.Topic, page)
	return err
}
