package resend

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/handlers"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/tables"
)

// Gap is the messages that were sent to a handler and that it has no trace of: not in its inbox,
// its queue or its poison.
type Gap struct {
	// Publisher sent them. Only a [Fleet] of several services sets it.
	Publisher string `json:"publisher,omitempty"`
	Service   string `json:"service"`
	Handler   string `json:"handler"`
	Topic     string `json:"topic"`
	Missing   int    `json:"missing"`
	// First and Last are when the earliest and the latest were sent.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// IDs names the first twenty.
	IDs []string `json:"ids"`
	// Unsure is how many of the missing messages the handler may have had: they come from another database,
	// and are older than its inbox. UnsureIDs names the first twenty.
	Unsure    int      `json:"unsure"`
	UnsureIDs []string `json:"unsure_ids,omitempty"`
	// Broker is the handler's backlog there, if known. That many may be late rather than lost.
	Broker *int64 `json:"broker"`

	sub tables.Subscription
	// unlinked says that healing cannot put each of the messages in its place among those of its key.
	unlinked bool
	// from has the history, and home the handler's records. They differ only if their databases do.
	from, home Admin
}

func (a Admin) gapOf(sub tables.Subscription) Gap {
	return Gap{Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, sub: sub, from: a, home: a}
}

// missing yields the messages of the window that the handler has no trace of.
func (g *Gap) missing(ctx context.Context, w Window) iter.Seq2[sent, error] {
	if g.from == g.home {
		return g.from.history(ctx, w, &g.sub)
	}
	return g.from.missedAt(ctx, g.home, g.sub, w)
}

// count fills in the figures.
func (g *Gap) count(ctx context.Context, w Window) error {
	for s, err := range g.missing(ctx, w) {
		if err != nil {
			return err
		}
		g.add(s)
	}
	if g.Missing > 0 {
		broker, _ := handlers.AskBroker(ctx, g.home.Scope, []tables.Subscription{g.sub}) // a nil count says that it failed
		ledgers, err := heal.Statuses(ctx, g.home.DB.Pool(), g.Service)
		_, isHealed := ledgers[g.sub.Queue]
		g.Broker, g.unlinked = broker[0].Backlog, g.unlinked || !isHealed
		return err
	}
	return nil
}

func (g *Gap) add(s sent) {
	const named = 20
	g.unlinked = g.unlinked || !heal.IsInLine(s.Number)
	if g.Last = s.SentAt; g.Missing == 0 {
		g.First = g.Last
	}
	if g.Missing++; g.Missing <= named {
		g.IDs = append(g.IDs, s.MessageID)
	}
	if !s.unsure {
		return
	}
	if g.Unsure++; g.Unsure <= named {
		g.UnsureIDs = append(g.UnsureIDs, s.MessageID)
	}
}

// Reconcile compares what the service sent with the records of every handler in this database,
// whichever service it belongs to. It cannot judge a handler that keeps no inbox.
// It reads the whole window once for each handler.
//
// [Fleet.Reconcile] also checks other databases, and names what it cannot judge.
func (a Admin) Reconcile(ctx context.Context, w Window) ([]Gap, error) {
	_, checked, err := a.check(ctx, w)
	return withMissing(checked), err
}

// check closes the window. It returns a gap, which may be empty, for each handler that the window covers and that keeps an inbox.
func (a Admin) check(ctx context.Context, w Window) (_ Window, checked []Gap, err error) {
	if w, err = a.closed(ctx, w); err != nil {
		return w, nil, err
	}
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), "", w.Topic)
	for _, sub := range subs {
		if gap := a.gapOf(sub); err == nil && sub.Recorded && w.covers(sub) {
			err = gap.count(ctx, w)
			checked = append(checked, gap)
		}
	}
	if err != nil || len(checked) == 0 && w.Topic+w.Handler != "" {
		return w, nil, cmp.Or(err, base.NotFound("no handler in this database keeps an inbox and matches %s", Window{Topic: w.Topic, Handler: w.Handler}))
	}
	return w, checked, nil
}

func withMissing(checked []Gap) []Gap {
	return slices.DeleteFunc(append([]Gap{}, checked...), func(g Gap) bool { return g.Missing == 0 })
}
