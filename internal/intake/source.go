package intake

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
func (f *feeder) subscribe() (err error) {
	f.endSubscription()
	ctx, cancel := context.WithCancel(f.subscriptions)
	f.endSubscription = cancel
	f.source, err = f.cfg.Source(ctx)
	return err
}

// readTransport pumps until the intake stops, and subscribes again whenever the transport closes its channel.
func (f *feeder) readTransport() {
	if f.cfg.Ordered {
		defer f.endSubscriptions() // so that another instance takes over while this one drains
	}
	for pauses := timing.Backoff(); ; {
		away := f.source == nil || f.pump() // it has not subscribed yet, or has left to wait for room
		if f.taking.Err() != nil || f.work.Err() != nil {
			return
		}
		cause := errSourceClosed
		if away {
			if cause = f.subscribe(); cause == nil {
				continue
			}
		}
		if !f.cfg.Resubscribe { // running on the SQL queue alone would hide the fault
			f.log.Error("the handler stops, because its subscriber has closed")
			f.close()
			return
		}
		if !f.disconnected.Load() {
			pauses.Reset()
		}
		for ; cause != nil; cause = f.subscribe() {
			f.reportDisconnect(cause)
			if timing.Sleep(f.taking, pauses.NextBackOff()) != nil {
				return
			}
		}
	}
}

func (f *feeder) reportDisconnect(cause error) {
	f.disconnected.Store(true)
	f.disconnectLog.Do(func() {
		f.log.Error("the handler gets no messages from the transport; subscribing again", "error", cause)
	})
	f.noteDisconnect(func(ctx context.Context, db sqldb.Querier) error {
		return tables.Disconnects.Report(ctx, db, f.queue, tables.ErrorText(db.Redact.Text(cause.Error())))
	})
}

func (f *feeder) reportConnected() {
	if f.disconnected.Swap(false) {
		f.log.Info("the handler has subscribed again")
		f.noteDisconnect(func(ctx context.Context, db sqldb.Querier) error { return tables.Disconnects.Delete(ctx, db, f.queue) })
	}
}

// noteDisconnect tries once: a report is repeated while it holds, and expires by itself.
func (f *feeder) noteDisconnect(write func(context.Context, sqldb.Querier) error) {
	if err := f.db.Write(f.taking, write); err != nil && f.taking.Err() == nil {
		f.db.Trouble("report the state of a subscription", err)
	}
}
