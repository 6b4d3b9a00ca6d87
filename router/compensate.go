package router

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/poison"
)

// Compensate returns the option that calls undo when a message of the handler becomes poison, to
// refund a payment, say. Undo takes effect once, in a transaction that marks the entry compensated
// and frees its key. If undo fails, the entry stays poison with both errors.
// The handler of a stream takes one such option for each type of event that can be undone.
// It does not run if an operator has resolved the entry first.
func (t Topic[T]) Compensate(undo func(ctx context.Context, tx *sql.Tx, value T, cause poison.Entry) error) HandlerOption {
	return func(h *handler) {
		h.sealed = h.sealed || t.sealed
		h.compensations = append(h.compensations, compensation{t.name, t.event, func(ctx context.Context, tx *sql.Tx, d *poison.Detail) error {
			value, err := t.Decode(d.Message)
			if err != nil {
				return err
			}
			return undo(ctx, tx, value, d.Entry)
		}})
	}
}

type compensation struct {
	topic string
	event string // empty if it takes every message
	undo  func(context.Context, *sql.Tx, *poison.Detail) error
}

// compensationFor returns the last one that takes the message, or nil.
func (h *handler) compensationFor(msg *message.Message) *compensation {
	for _, c := range slices.Backward(h.compensations) {
		if c.event == "" || c.event == msg.Metadata[envelope.Tag] {
			return &c
		}
	}
	return nil
}

func (r *Router) undo(ctx context.Context, tx *sql.Tx, h *handler, d *poison.Detail) (err error) {
	c := h.compensationFor(d.Message)
	if c == nil { // a process without the handler queued it, or one with other options
		return errors.New("the handler has no compensation for this event")
	}
	if d.Message, err = r.db().Sealer.Unsealed(ctx, h.topic, d.Message); err != nil {
		return err
	}
	return queue.Within(envelope.WithCurrent(ctx, d.Message), h.cfg.Timeout, func(ctx context.Context) error {
		return fault.Isolate(func() error { return c.undo(ctx, tx, d) })
	})
}

// compensate runs the compensations that were queued together with the handler's poison.
func (r *Router) compensate(ctx context.Context, h *handler) {
	consumer := queue.NewConsumer(r.db(), queue.Config{Queue: tables.CompensationQueue(r.cfg.Service, h.name), Limit: h.cfg.Concurrency, Lease: r.cfg.Lease})
	defer consumer.Close()
	work, cancel := timing.Grace(ctx, 3*time.Second)
	defer cancel()
	warn := rate.Sometimes{Interval: 30 * time.Second}
	consumer.Work(ctx, work, func(ctx context.Context, d *queue.Delivery) error {
		entry := poisonstore.EntryToCompensate(d.Message)
		d.TxLimit = r.txLimit(h)
		if !h.external && h.deduper == nil && h.replace == nil { // another deduper or chain may hold an external inbox
			ctx = poisonstore.Transactional(ctx)
		}
		err := r.poison.Compensate(ctx, entry, func(ctx context.Context, tx *sql.Tx, d *poison.Detail) error { return r.undo(ctx, tx, h, d) })
		switch {
		case errors.Is(err, queue.ErrCrashed):
			r.log.Error("gave up on a compensation; its message stays poison", "handler", h.name, "entry", entry, "error", err)
			return nil
		case err != nil && ctx.Err() == nil:
			warn.Do(func() { r.log.Warn("compensations wait for an outage to pass", "handler", h.name, "error", err) })
		}
		return err
	})
}
