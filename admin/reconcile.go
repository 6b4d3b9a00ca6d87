package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Gap is the messages that were sent to a handler and that it has no trace of: not in its inbox,
// its queue or its poison.
type Gap struct {
	Service string `json:"service"`
	Handler string `json:"handler"`
	Topic   string `json:"topic"`
	Missing int    `json:"missing"`
	// First and Last are when the earliest and the latest were sent.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// IDs names the first twenty.
	IDs []string `json:"ids"`
	// Broker is the handler's backlog there, if known. That many may be late rather than lost.
	Broker *int64 `json:"broker"`

	sub tables.Subscription
}

// Reconcile compares what the service sent with the records of every handler in this database,
// whichever service it belongs to. It cannot judge a handler that keeps no inbox, nor a message
// that was sent directly. It reads the whole window once for each handler.
func (a *Admin) Reconcile(ctx context.Context, w Window) ([]Gap, error) {
	w, err := a.closed(ctx, w)
	if err != nil {
		return nil, err
	}
	subs, err := a.recorded(ctx, w)
	if err != nil {
		return nil, err
	}
	gaps := []Gap{}
	for _, sub := range subs {
		gap := Gap{Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, sub: sub}
		for s, err := range a.history(ctx, w, &sub) {
			if err != nil {
				return nil, err
			}
			if gap.Last = s.SentAt; gap.Missing == 0 {
				gap.First = gap.Last
			}
			if gap.Missing++; len(gap.IDs) < 20 {
				gap.IDs = append(gap.IDs, s.MessageID)
			}
		}
		if gap.Missing > 0 {
			backlog, _ := a.brokerBacklogs(ctx, []tables.Subscription{sub}) // a nil count says that it failed
			gap.Broker = backlog[0]
			gaps = append(gaps, gap)
		}
	}
	return gaps, nil
}

// recorded returns the subscriptions that the window covers and that keep an inbox.
func (a *Admin) recorded(ctx context.Context, w Window) ([]tables.Subscription, error) {
	all, err := tables.Subscriptions.OfHandlers(ctx, a.db.Pool(), "", w.Topic)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s tables.Subscription) bool {
		return !s.Recorded || w.Handler != "" && s.Handler != w.Handler
	})
	if len(all) == 0 && w.Topic+w.Handler != "" {
		return nil, notFound("no handler in this database keeps an inbox and matches %s", Window{Topic: w.Topic, Handler: w.Handler})
	}
	return all, nil
}

// Resend puts what [Admin.Reconcile] finds into the queues of the handlers that miss it, in the order
// it was sent. It needs no broker, and the inbox drops a message that was only late.
//
// An ordered handler is skipped unless its queue in the broker is known to be empty, since a resent
// message would overtake those there.
func (a *Admin) Resend(ctx context.Context, w Window, b Bulk) (Result, error) {
	w, err := a.closed(ctx, w)
	if err != nil {
		return Result{}, err
	}
	gaps, err := a.Reconcile(ctx, w)
	if err != nil {
		return Result{}, err
	}
	j := a.resending(w.String()+", where missing", b)
	gaps = slices.DeleteFunc(gaps, func(gap Gap) bool {
		j.Matched += gap.Missing
		inBroker := gap.sub.Transport == tables.TransportAMQP || gap.sub.Transport == tables.TransportBus
		if !gap.sub.Ordered || !inBroker || gap.Broker != nil && *gap.Broker == 0 {
			return false
		}
		j.skip(gap.Missing, fmt.Sprintf("handler %q is ordered, and the broker may still hold messages for it: let it take them, then resend", gap.Handler))
		return true
	})
	return j.run(ctx, func(yield func(sent, error) bool) {
		for _, gap := range gaps {
			for s, err := range a.history(ctx, w, &gap.sub) {
				if !yield(s, err) {
					return
				}
			}
		}
	})
}

// ResendAll puts every message of the window back in the outbox, for subscribers in other databases.
// Each subscriber gets it again, so one without an inbox acts twice. The window cannot name a handler.
func (a *Admin) ResendAll(ctx context.Context, w Window, b Bulk) (Result, error) {
	if w.Handler != "" {
		return Result{}, refuse("a resend to every subscriber cannot name a handler: name its topic")
	}
	w, err := a.closed(ctx, w)
	if err != nil {
		return Result{}, err
	}
	j := a.resending(w.String()+", to every subscriber", b)
	if j.Matched, err = count(a.history(ctx, w, nil)); err != nil {
		return Result{}, err
	}
	return j.run(ctx, a.history(ctx, w, nil))
}

func count[T any](items iter.Seq2[T, error]) (n int, err error) {
	for _, err := range items {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

func (a *Admin) resending(target string, b Bulk) *job[sent] {
	return &job[sent]{Admin: a, Bulk: b, record: record{action: "resend", target: target}, step: a.resendOne}
}

func (a *Admin) resendOne(ctx context.Context, tx *sqldb.Tx, s sent) (touched, error) {
	msg, err := tables.History.Message(ctx, tx.Querier, s.Sent)
	if errors.Is(err, sql.ErrNoRows) {
		return touched{}, notFound("message %q has just left the history", s.MessageID)
	} else if err != nil {
		return touched{}, err
	}
	return touched{Topic: s.Topic, ID: s.MessageID}, tables.Queue.Insert(ctx, tx, tables.NewRow(s.queue, s.Topic, msg))
}
