package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const (
	forgotten       = "its inbox does not reach back to when they were published, so the handler may have had them"
	allowDuplicates = "check their effects, then resend with --allow-duplicates"
)

// Resend puts what [Admin.Reconcile] finds into the queues of the handlers that miss it, in the order
// it was sent. It needs no broker, and the inbox drops a message that was only late.
//
// An ordered handler gets each message in its place, as with healing. Messages that were sent without healing have no
// such place. Unless the window allows reordering, they are skipped until the transport holds nothing for the handler.
func (a *Admin) Resend(ctx context.Context, w Window, b Bulk) (Result, error) {
	w, err := a.closed(ctx, w)
	if err != nil {
		return Result{}, err
	}
	gaps, err := a.Reconcile(ctx, w)
	if err != nil {
		return Result{}, err
	}
	result, err := a.resend(ctx, w, gaps, b)
	if err == nil && w.Handler != "" {
		result.Note, err = a.whyNotResent(ctx, a, w, result.Matched)
	}
	return result, err
}

func (a *Admin) resend(ctx context.Context, w Window, gaps []Gap, b Bulk) (Result, error) {
	j := a.resending(w.String()+", where missing", b)
	var served []Gap
	for _, gap := range gaps {
		j.Matched += gap.Missing
		if why := gap.overtakes(); why != "" && !w.AllowReordering {
			j.skip(gap.Missing, fmt.Sprintf("handler %q is ordered, and %s", gap.Handler, why))
			continue
		}
		if gap.Unsure > 0 && !w.AllowDuplicates {
			j.skip(gap.Unsure, fmt.Sprintf("handler %q, messages such as %q: %s: %s", gap.Handler, gap.UnsureIDs, forgotten, allowDuplicates))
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
					j.skip(1, fmt.Sprintf("handler %q, messages such as %q: %s", gap.Handler, s.MessageID, forgotten))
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

func (a *Admin) resending(target string, b Bulk) *batcher {
	return &batcher{Admin: a, Bulk: b, record: record{action: "resend", target: target}, step: a.resendOne}
}

func (a *Admin) resendOne(ctx context.Context, tx *sqldb.Tx, s sent) (touched, error) {
	if err := refuseErased(ctx, tx, s); err != nil {
		return touched{}, err
	}
	msg, err := s.message, error(nil)
	if s.from == nil {
		msg, err = heal.Read(ctx, tx.Querier, s.Sent)
	}
	if msg == nil || errors.Is(err, sql.ErrNoRows) {
		return touched{}, notFound("message %q has just left the history", s.MessageID)
	} else if err != nil {
		return touched{}, err
	}
	sub, _, err := tables.Subscriptions.Get(ctx, tx.Querier, s.queue) // the outbox has none
	if sub.Queue = s.queue; err == nil {
		err = heal.Queue(ctx, tx, sub, tables.NewRow(s.queue, s.Topic, msg))
	}
	return touched{Topic: s.Topic, ID: s.MessageID}, err
}
