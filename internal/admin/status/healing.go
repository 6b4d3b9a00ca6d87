package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file is what status says of a transport that can lose messages.

func (a Admin) tallyHealing(ctx context.Context, t *tally) error {
	ledgers, err := heal.Statuses(ctx, a.DB.Pool(), a.Config.Service)
	for name, h := range t.handlers {
		if ledger, found := ledgers[tables.HandlerQueue(a.Config.Service, name)]; found && h.Subscribed && h.Transport != tables.TransportLocal {
			ledger.Mute = a.ShowError(ledger.Mute)
			h.Healed, h.Early, h.ledger = ledger.Healed, ledger.Early, &ledger
		}
	}
	return err
}

func (r *review) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

// ofStorage warns at half the broker's retention, while there is still time to catch up.
func (r *review) ofStorage(h HandlerStatus) {
	for _, risk := range h.storage.Risks {
		r.note("The broker can lose confirmed messages: %s", risk)
	}
	if h.storageError != "" && r.BrokerError == "" {
		r.note("The broker's settings for topic %s are not checked: %s", h.Topic, h.storageError)
	}
	if keep, oldest := h.storage.Retention, h.storage.Oldest; keep > 0 && !oldest.IsZero() && r.At.Sub(oldest) > keep/2 {
		r.failAndAlert(AlertRetention, fmt.Sprintf("has a message that has waited %s in the broker, which deletes it after %s", r.age(oldest), keep))
	} else if h.storageError != "" {
		r.alert(AlertRetention, "").Unknown = true
	}
}

func (r *review) ofHealing(h HandlerStatus) {
	l := h.ledger
	if l == nil {
		if h.Subscribed && h.Transport != tables.TransportLocal {
			r.note("Handler %s is not checked for lost messages: it has healing off, an existing queue, a compacted topic or a stock router, or has not run since the upgrade", h.Handler)
		}
		return
	}
	if !l.ForeignAt.IsZero() && r.At.Sub(l.ForeignAt) < noIDShownFor {
		r.note("Handler %s gets messages that cannot be checked for loss: their publisher is not a Millrace router that heals", h.Handler)
	}
	if l.Mute != "" && r.BrokerError == "" {
		r.warn("unchecked", "is not checked for the lost messages of other services", l.Mute)
	}
	for _, p := range l.Publishers {
		from := cmp.Or(p.Service, "a publisher")
		switch {
		case p.Silent:
			r.failAndAlert(AlertMissing, fmt.Sprintf("has a gap in the messages of %s, which does not answer%s", from, behindGap(h)))
		case p.Stuck:
			r.failAndAlert(AlertMissing, fmt.Sprintf("misses %s of %s, and their copies do not arrive%s", base.Counted(p.Missing, "message"), from, behindGap(h)))
		case p.Waiting && !h.Paused:
			r.failAndAlert(AlertMissing, fmt.Sprintf("has waited over a minute for a message of %s%s", from, behindGap(h)))
		}
		// A handler that is stopped does not ask, so then only the broker knows of its backlog.
		if h.Broker != nil && *h.Broker > 0 {
			p.Age = max(p.Age, r.At.Sub(l.AskedAt))
		}
		if p.Keep > 0 && p.Age > max(p.Keep/2, time.Minute) {
			r.failAndAlert(AlertRetention, fmt.Sprintf("is up to %s behind %s, which can send a lost message again only for %s", p.Age.Round(time.Second), from, p.Keep))
		}
	}
}

func behindGap(h HandlerStatus) string {
	if h.Early == 0 {
		return ""
	}
	return ", with " + base.Counted(h.Early, "later message") + " waiting"
}

// failAndAlert makes one finding of a kind for the present subject, however many concerns that has.
func (r *review) failAndAlert(kind AlertKind, text string) {
	r.fail(kind, text, "")
	r.findings = slices.DeleteFunc(r.findings, func(f Finding) bool { return f.Kind == kind && f.Subject == r.subject })
	r.alert(kind, "it %s", text)
}
