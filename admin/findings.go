package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
)

// A finding is trouble that one check saw.
type finding struct {
	kind             AlertKind
	subject, summary string
	// after is how long it must last to be announced.
	after time.Duration
	// newest is the time of its latest poison entry.
	newest time.Time
	// unknown says that the check could not tell, so an incident neither begins nor ends.
	unknown bool
}

func (w *watcher) findings(ctx context.Context, status Status) ([]finding, error) {
	if err := w.tallyPace(ctx, status.Handlers, w.Lag); err != nil {
		return nil, err
	}
	found := slices.Concat(w.absences(status), scheduleFindings(status), w.troubles("outbox", status.Outbox, status.ForwardingPaused))
	found = append(found, stuckSagas(status)...)
	for _, t := range status.Topics {
		if t.Unroutable > 0 {
			found = append(found, finding{kind: AlertUnroutable, subject: "topic " + t.Topic, summary: "messages wait in the outbox because nobody subscribes"})
		}
		if t.Unresolved > 0 {
			found = append(found, finding{
				kind: AlertUnresolved, subject: "topic " + t.Topic, newest: t.newestPoison,
				summary: fmt.Sprintf("%d prepared, and no check gave an answer: see `millrace prepared list`", t.Unresolved),
			})
		}
	}
	for _, h := range status.Handlers {
		subject := "handler " + h.Handler
		found = append(found, w.troubles(subject, h.Counts, h.Paused)...)
		found = append(found, stoppages(subject, h)...)
		switch {
		case h.lag > w.Lag:
		case h.Broker == nil && h.Transport != tables.TransportLocal && status.BrokerError != "":
			found = append(found, finding{kind: AlertLag, subject: subject, unknown: true})
		case h.behindBroker():
			found = append(found, finding{
				kind: AlertLag, subject: subject, after: w.Lag,
				summary: fmt.Sprintf("%d waiting in the broker, more than it handled in %s%s", *h.Broker, w.Lag, ifPaused(h.Paused)),
			})
		}
	}
	return found, nil
}

// own is the trouble that only this instance knows of.
func (w *watcher) own() []finding {
	if w.Degraded == nil || !w.Degraded() {
		return nil
	}
	return []finding{{kind: AlertDegraded, subject: "publishing", summary: "the transport is unavailable, so direct sends go through the outbox"}}
}

// troubles are those that the outbox and a handler have in common.
func (w *watcher) troubles(subject string, c Counts, paused bool) (found []finding) {
	if n := c.Poison - c.Unresolved; n > 0 {
		found = append(found, finding{
			kind: AlertPoison, subject: subject, newest: c.newestPoison,
			summary: fmt.Sprintf("%d in the poison store; the last error: %s", n, envelope.Text(c.LastError, 300)),
		})
	}
	if c.lag > w.Lag {
		summary := fmt.Sprintf("messages have waited %s%s", c.lag.Round(time.Second), ifPaused(paused))
		if c.Postponed > 0 {
			summary += fmt.Sprintf("; %d postponed, and the last error: %s", c.Postponed, envelope.Text(c.LastError, 300))
		}
		found = append(found, finding{kind: AlertLag, subject: subject, summary: summary})
	}
	return found
}

// stoppages are the troubles that only a handler can have.
func stoppages(subject string, h HandlerStatus) (found []finding) {
	if h.Breaker != nil {
		found = append(found, finding{kind: AlertBreaker, subject: subject, summary: "the breaker is open; the last error: " + envelope.Text(h.Breaker.Error, 300)})
	}
	if h.Overdue > 0 {
		found = append(found, finding{kind: AlertOverdue, subject: subject, summary: fmt.Sprintf("%d still running after the timeout", h.Overdue)})
	}
	if h.SubscribeError != "" {
		found = append(found, finding{kind: AlertDisconnected, subject: subject, summary: "it cannot subscribe to the transport: " + envelope.Text(h.SubscribeError, 300)})
	}
	return found
}

func ifPaused(paused bool) string {
	if paused {
		return ", and it is paused"
	}
	return ""
}
