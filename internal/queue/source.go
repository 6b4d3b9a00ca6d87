package queue

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// A subscription that stays open this long, or delivers a message, is taken to work.
const steadyAfter = time.Second

var errSourceClosed = errors.New("the transport closed the subscription's channel")

// subscribe ends the last subscription to the transport, and starts a new one.
func (h *Handler) subscribe() (err error) {
	h.endSubscription()
	ctx, cancel := context.WithCancel(h.subscriptions)
	h.endSubscription = cancel
	h.source, err = h.cfg.Source(ctx)
	return err
}

// readTransport pumps until the handler stops, and subscribes again whenever the transport closes its channel.
func (h *Handler) readTransport() {
	if h.cfg.Ordered {
		defer h.endSubscriptions() // so that another instance takes over while this one drains
	}
	for pauses := timing.Backoff(); ; {
		away := h.source == nil || h.pump() // it has not subscribed yet, or has left to wait for room
		if h.taking.Err() != nil || h.work.Err() != nil {
			return
		}
		cause := errSourceClosed
		if away {
			if cause = h.subscribe(); cause == nil {
				continue
			}
		}
		if h.cfg.Stock != nil { // running on the SQL queue alone would hide the fault
			h.log.Error("the handler stops, because its subscriber has closed")
			h.close()
			return
		}
		if !h.disconnected.Load() {
			pauses.Reset()
		}
		for ; cause != nil; cause = h.subscribe() {
			h.reportDisconnect(cause)
			if timing.Sleep(h.taking, pauses.NextBackOff()) != nil {
				return
			}
		}
	}
}

func (h *Handler) reportDisconnect(cause error) {
	h.disconnected.Store(true)
	h.disconnectLog.Do(func() {
		h.log.Error("the handler gets no messages from the transport; subscribing again", "error", cause)
	})
	h.noteDisconnect(func(ctx context.Context, db sqldb.Querier) error {
		return tables.Disconnects.Report(ctx, db, h.queue, tables.ErrorText(db.Redact.Text(cause.Error())))
	})
}

func (h *Handler) reportConnected() {
	if h.disconnected.Swap(false) {
		h.log.Info("the handler has subscribed again")
		h.noteDisconnect(func(ctx context.Context, db sqldb.Querier) error { return tables.Disconnects.Delete(ctx, db, h.queue) })
	}
}

// noteDisconnect tries once: a report is repeated while it holds, and expires by itself.
func (h *Handler) noteDisconnect(write func(context.Context, sqldb.Querier) error) {
	if err := h.db.Write(h.taking, write); err != nil && h.taking.Err() == nil {
		h.db.Trouble("report the state of a subscription", err)
	}
}
