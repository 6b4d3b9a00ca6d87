// Package resend finds the messages that a handler has missed, and gives them to it again.
package resend

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/envelope"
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
	w, checked, err := a.check(ctx, w)
	if err != nil {
		return base.Result{}, err
	}
	result, err := a.resend(ctx, w, withMissing(checked), b)
	if err == nil && w.Handler != "" {
		result.Note, err = checked[0].whyNotResent(ctx, w, result.Matched)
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
					if err == nil && s.from.Scope != nil { // the transaction that queues it must not wait for another server
						err = s.from.DB.Read(ctx, s.read)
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

// whyNotResent says what a resend to the gap's handler leaves out, or why it found nothing. It returns "" if there is nothing to say.
func (g Gap) whyNotResent(ctx context.Context, w Window, matched int) (string, error) {
	wayOut := fmt.Sprintf("stop it everywhere, run `millrace subscription remove %s`, and start it with `handlers.%[1]s.backfill` set. Its inbox drops what it has had.", g.Handler)
	if g.home != g.from {
		wayOut = "add a relay with `backfill` to service " + g.from.Config.Service + ", as docs/services.md shows."
	}
	w.Topic = g.Topic
	for first, err := range g.from.history(ctx, w, nil) {
		switch {
		case err != nil:
			return "", err
		case first.SentAt.Before(g.sub.Since):
			return fmt.Sprintf("Resend leaves out what was sent before %s, when handler %q subscribed or changed its tags. To give it those messages, %s",
				base.Stamp(g.sub.Since), g.Handler, wayOut), nil
		case matched == 0:
			return fmt.Sprintf("Handler %q misses nothing: each of its messages in that window is handled, waiting or poison.", g.Handler), nil
		}
		return "", nil
	}
	return fmt.Sprintf("The history of service %s has no message of topic %s in that window. If another service publishes it, resend with the config of that service.",
		g.from.Config.Service, g.Topic), nil
}

// ResendAll puts every message of the window back in the outbox, for subscribers in other databases.
// The window cannot name a handler.
//
// Each subscriber gets each message again. Unless the window allows duplicates, a message is skipped if a
// handler in this database might then act twice. Subscribers in other databases cannot be checked.
func (a Admin) ResendAll(ctx context.Context, w Window, b base.Bulk) (base.Result, error) {
	if w.Handler != "" {
		return base.Result{}, base.Refuse("a resend to every subscriber cannot name a handler: name its topic")
	}
	w, err := a.closed(ctx, w)
	if err != nil {
		return base.Result{}, err
	}
	j := a.resending(w.String()+", to every subscriber", b)
	if !w.AllowDuplicates {
		if j.spared, err = tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), "", w.Topic); err != nil {
			return base.Result{}, err
		}
	}
	for s, err := range a.history(ctx, w, nil) {
		if err == nil && b.DryRun {
			err = j.refuseDuplicate(ctx, a.DB.Pool(), s)
		}
		if j.Matched++; errors.Is(err, base.ErrRefused) {
			j.Skip(1, err.Error())
		} else if err != nil {
			return base.Result{}, err
		}
	}
	return j.run(ctx, a.history(ctx, w, nil))
}

// refuseDuplicate refuses a message that a spared handler may have had, and would not recognise.
func (j *batcher) refuseDuplicate(ctx context.Context, q sqldb.Querier, s sent) error {
	for _, sub := range j.spared {
		if sub.Topic != s.Topic || sub.Recorded && !s.SentAt.Before(sub.Since) { // with no inbox record, it has missed the message
			continue
		}
		why := "they were sent before the handler's inbox began"
		if !sub.Recorded {
			why = "the handler keeps no inbox in this database"
		}
		if passes, err := passesOver(ctx, q, sub, s); err != nil || !passes {
			return cmp.Or(err, base.Refuse("handler %q, messages such as %q: %s: %s", sub.Handler, s.MessageID, why, allowDuplicates))
		}
	}
	return nil
}

// passesOver reports whether the handler is sure to drop the message.
func passesOver(ctx context.Context, q sqldb.Querier, sub tables.Subscription, s sent) (bool, error) {
	if len(sub.Tags) > 0 {
		switch msg, err := tables.History.Message(ctx, q, s.Sent); {
		case errors.Is(err, sql.ErrNoRows): // it has expired, so nobody gets it
			return true, nil
		case err != nil:
			return false, fmt.Errorf("read the history: %w", err)
		case !slices.Contains(sub.Tags, msg.Metadata[envelope.Tag]):
			return true, nil
		}
	}
	if !sub.Recorded {
		return false, nil
	}
	return tables.Inbox.Has(ctx, q, tables.InboxKey{Service: sub.Service, Handler: sub.Handler, Topic: s.Topic, ID: s.MessageID})
}
