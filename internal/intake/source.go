package intake

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/attempt"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/pause"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// A subscription that stays open this long, or delivers a message, is taken to work.
const steadyAfter = time.Second

var errSourceClosed = errors.New("the transport closed the subscription's channel")

// subscribe ends the last subscription to the transport, and starts a new one.
func (s *session) subscribe() (err error) {
	s.endSubscription()
	ctx, cancel := context.WithCancel(s.subscriptions)
	s.endSubscription = cancel
	s.source, err = s.cfg.Source(ctx)
	return err
}

// readTransport pumps until the intake stops, and subscribes again whenever the transport closes its channel.
func (s *session) readTransport() {
	if s.cfg.Ordered {
		defer s.endSubscriptions() // so that another instance takes over while this one drains
	}
	for pauses := pause.Outage(); ; {
		if s.pump(); s.taking.Err() != nil || s.work.Err() != nil {
			return
		}
		if !s.cfg.Resubscribe { // going on with half the messages would hide it
			s.log.Error("the handler stops, because its subscriber has closed")
			s.close()
			return
		}
		if !s.disconnected.Load() {
			pauses.Reset()
		}
		for cause := errSourceClosed; cause != nil; cause = s.subscribe() {
			s.reportDisconnect(cause)
			if pause.For(s.taking, pauses.NextBackOff()) != nil {
				return
			}
		}
	}
}

func (s *session) reportDisconnect(cause error) {
	s.disconnected.Store(true)
	s.disconnectLog.Do(func() {
		s.log.Error("the handler gets no messages from the transport; subscribing again", "error", cause)
	})
	s.noteDisconnect(func(ctx context.Context, db sqldb.Session) error {
		return tables.Disconnects.Report(ctx, db, s.queue, envelope.Text(cause.Error(), attempt.MaxError))
	})
}

func (s *session) reportConnected() {
	if s.disconnected.Swap(false) {
		s.log.Info("the handler has subscribed again")
		s.noteDisconnect(func(ctx context.Context, db sqldb.Session) error { return tables.Disconnects.Delete(ctx, db, s.queue) })
	}
}

// noteDisconnect tries once: a report is repeated while it holds, and expires by itself.
func (s *session) noteDisconnect(write func(context.Context, sqldb.Session) error) {
	if err := s.db.Write(s.taking, write); err != nil && s.taking.Err() == nil {
		s.db.Trouble("report the state of a subscription", err)
	}
}
