// Package resend finds the messages that a handler has missed, and gives them to it again.
package resend

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// Fleet is its part of the public Fleet.
type Fleet struct{ *fleet.Fleet }

const (
	forgotten       = "its inbox does not reach back to when they were published, so the handler may have had them"
	allowDuplicates = "check their effects, then resend with --allow-duplicates"
)

// Resend puts what [Admin.Reconcile] finds into the queues of the handlers that miss it, in the order
// it was sent. It needs no broker, and the inbox drops a message that was only late.
//
// An ordered handler gets each message in its place, as with healing. Messages that were sent without healing have no
// such place. Unless the window allows reordering, they are skipped until the transport holds nothing for the handler.
func (a Admin) Resend(ctx context.Context, w Window, b base.Bulk) (base.Result, error) {
	w, err := a.closed(ctx, w)
	if err != nil {
		return base.Result{}, err
	}
	gaps, err := a.Reconcile(ctx, w)
	if err != nil {
		return base.Result{}, err
	}
	result, err := a.resend(ctx, w, gaps, b)
	if err == nil && w.Handler != "" {
		result.Note, err = a.whyNotResent(ctx, a, w, result.Matched)
	}
	return result, err
}

func (a Admin) resend(ctx context.Context, w Window, gaps []Gap, b base.Bulk) (base.Result, error) {
	j := a.resending(w.String()+", where missing", b)
	var served []Gap
	for _, gap := range gaps {
		j.Matched += gap.Missing
		if why := gap.overtakes(); why != "" && !w.AllowReordering {
			j.Skip(gap.Missing, fmt.Sprintf("handler %q is ordered, and %s", gap.Handler, why))
			continue
		}
		if gap.Unsure > 0 && !w.AllowDuplicates {
			j.Skip(gap.Unsure, fmt.Sprintf("handler %q, messages such as %q: %s: %s", gap.Handler, gap.UnsureIDs, forgotten, allowDuplicates))
		}
		served = append(served, gap)
	}
	return j.run(ctx, func(yield func(sent, error) bool) {
		for _, gap := range served {
			counted := gap.Unsure
			for s, err := range gap.missing(ctx, w) {
				if !s.unsure || w.AllowDuplicates {
					if err == nil {
						err = s.fetch(ctx)
					}
					if !yield(s, err) {
						return
					}
				} else if counted--; counted < 0 { // it has become unsure since the search
					j.Skip(1, fmt.Sprintf("handler %q, messages such as %q: %s", gap.Handler, s.MessageID, forgotten))
				}
			}
		}
	})
}

// overtakes says why a resend could break the handler's order, or returns "".
func (g Gap) overtakes() string {
	switch {
	case !g.sub.Ordered || !g.unlinked || g.sub.Transport == tables.TransportLocal: // there, nothing lies between the outbox and its queue
		return ""
	case g.Broker == nil:
		return "its transport did not say whether it still holds messages for it: once you know that it holds none, resend with --allow-reordering"
	case *g.Broker > 0:
		return "the broker may still hold messages for it: let it take them, then resend"
	}
	return ""
}

func (a Admin) resending(target string, b base.Bulk) *batcher {
	return &batcher{Admin: a, Bulk: b, Record: base.Record{Action: "resend", Target: target}, step: a.resendOne}
}

func (a Admin) resendOne(ctx context.Context, tx *sqldb.Tx, s sent) (base.Touched, error) {
	if err := refuseErased(ctx, tx, s); err != nil {
		return base.Touched{}, err
	}
	msg, err := s.message, error(nil)
	if s.from.Scope == nil {
		msg, err = heal.Read(ctx, tx.Querier, s.Sent)
	}
	if msg == nil || errors.Is(err, sql.ErrNoRows) {
		return base.Touched{}, base.NotFound("message %q has just left the history", s.MessageID)
	} else if err != nil {
		return base.Touched{}, err
	}
	sub, _, err := tables.Subscriptions.Get(ctx, tx.Querier, s.queue) // the outbox has none
	if sub.Queue = s.queue; err == nil {
		err = heal.Queue(ctx, tx, sub, tables.NewRow(s.queue, s.Topic, msg))
	}
	return base.Touched{Topic: s.Topic, ID: s.MessageID}, err
}

// whyNotResent says what a resend to one handler leaves out, or why it found nothing. It returns "" if there is nothing to say.
// The history is a's, and the handler is in home's database.
func (a Admin) whyNotResent(ctx context.Context, home Admin, w Window, matched int) (string, error) {
	subs, err := home.recorded(ctx, w)
	if err != nil {
		return "", err
	}
	sub := subs[0]
	wayOut := fmt.Sprintf("stop it everywhere, run `millrace subscription remove %s`, and start it with `handlers.%[1]s.backfill` set. Its inbox drops what it has had.", sub.Handler)
	if home != a {
		wayOut = "add a relay with `backfill` to service " + a.Config.Service + ", as the manual's page on backfill shows."
	}
	w.Topic = sub.Topic
	for first, err := range a.history(ctx, w, nil) {
		switch {
		case err != nil:
			return "", err
		case first.SentAt.Before(sub.Since):
			return fmt.Sprintf("Resend leaves out what was sent before %s, when handler %q subscribed or changed its tags. To give it those messages, %s",
				base.Stamp(sub.Since), sub.Handler, wayOut), nil
		case matched == 0:
			return fmt.Sprintf("Handler %q misses nothing: each of its messages in that window is handled, waiting or poison.", sub.Handler), nil
		}
		return "", nil
	}
	return fmt.Sprintf("The history of service %s has no message of topic %s in that window. If another service publishes it, resend with the config of that service.",
		a.Config.Service, sub.Topic), nil
}

// whyNotResent asks in the publisher's database first, and then in the others. The note is only advice, so a failure gives none.
func (f Fleet) whyNotResent(ctx context.Context, from Admin, w Window, matched int) string {
	if note, err := from.whyNotResent(ctx, from, w, matched); err == nil {
		return note
	}
	for _, service := range f.Services() {
		if home, err := f.Scope(ctx, service); err == nil {
			if note, err := from.whyNotResent(ctx, Admin{home}, w, matched); err == nil {
				return note
			}
		}
	}
	return ""
}

// refuseErased keeps erasures waiting until tx ends, so that tx can resend the message. A message of
// another database was read before tx began, so it is refused if this database knows that it was erased.
func refuseErased(ctx context.Context, tx *sqldb.Tx, s sent) error {
	if _, err := tables.Erasure.Hold(ctx, tx); err != nil || s.from.Scope == nil {
		return err
	}
	actions, err := tables.Audit.ByMessage(ctx, tx.Querier, s.MessageID)
	if slices.ContainsFunc(actions, func(a tables.Action) bool { return a.Action == tables.ActionErase && a.Topic == s.Topic }) {
		return base.Refuse("message %q has been erased", s.MessageID)
	}
	return err
}
