package messages

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// WaitingFilter chooses messages that wait in the database. The zero value chooses the whole outbox.
type WaitingFilter struct {
	// State is empty, [Scheduled] or [Prepared].
	State State
	// Handler chooses that handler's queue instead of the outbox. It cannot be combined with State.
	Handler string
	// Troubled chooses only the messages that have failed or were postponed and wait for a later time, or that are overdue.
	Troubled bool
	// Topic and ID narrow the choice. Spaces around them do not matter, and nor does the topic's letter case.
	Topic, ID string
	// After is the [Page.Next] of the previous page.
	After string
	// Limit defaults to 100.
	Limit int
	// Reach, if it is set, is how many messages a search by Topic or Troubled reads at most, so that it answers quickly.
	// A page can then be short or empty, and still have a next one. It does not apply to prepared messages.
	Reach int
}

// scans reports whether the search must stop at its Reach. Only a filter that no index serves can read many rows.
func (l WaitingFilter) scans(in tables.Listing) bool {
	return l.Reach > 0 && (in.Topic != "" || in.Troubled) && len(in.MessageIDs) == 0 && !in.OldestFirst
}

// listed is a waiting message and its place in a list: after a poison entry, or after a row of the queue.
type listed struct {
	Waiting
	place listPlace
}

type listPlace struct {
	Entry int64
	tables.Position
}

// Waiting returns a page of waiting messages, soonest first. Prepared messages come oldest first,
// and those whose checks have run out come before the others, in the state [Dead].
func (a Admin) Waiting(ctx context.Context, l WaitingFilter) (page base.Page[Waiting], err error) {
	after, err := base.PlaceAfter[listPlace](l.After)
	if err != nil {
		return page, err
	}
	limit := base.PageSize(l.Limit)
	in := tables.Listing{
		Queue: tables.OutboxQueue(a.Config.Service), Topic: strings.TrimSpace(l.Topic), MessageIDs: spellings(l.ID),
		Scheduled: l.State == Scheduled, Troubled: l.Troubled, After: after.Position, Limit: limit + 1,
	}
	var found []listed
	switch {
	case l.State != "" && (l.Handler != "" || l.State != Scheduled && l.State != Prepared):
		return page, base.Refuse("list the scheduled messages, the prepared ones, the outbox, or one handler's queue")
	case l.Handler != "":
		in.Queue = tables.HandlerQueue(a.Config.Service, l.Handler)
	case l.State == Prepared:
		if in.Queue, in.OldestFirst = tables.PreparedQueue(a.Config.Service), true; after.Row == 0 {
			found, err = a.unresolved(ctx, in, after.Entry)
		}
	}
	if l.scans(in) {
		in.Until, err = tables.Queue.Horizon(ctx, a.DB.Pool(), in, l.Reach)
	}
	if err == nil && len(found) <= limit {
		found, err = a.appendRows(ctx, found, in)
	}
	found, page.Next = base.Cut(found, limit, func(l listed) listPlace { return l.place })
	if page.Next == "" && in.Until != (tables.Position{}) {
		page.Next = base.NextAfter(listPlace{Position: in.Until})
	}
	if page.Items = base.Convert(found, func(l listed) Waiting { return l.Waiting }); err == nil && (l.State == Prepared || l.Handler != "") {
		err = a.complete(ctx, page.Items, l.Handler)
	}
	if err == nil && len(found) == 0 && l.Handler != "" {
		_, err = a.Subscription(ctx, l.Handler) // a slip in the name must not look like an empty queue
	}
	if err != nil {
		return base.Page[Waiting]{}, fmt.Errorf("list waiting messages: %w", err)
	}
	return page, nil
}

// unresolved lists the prepared messages whose checks have run out.
func (a Admin) unresolved(ctx context.Context, in tables.Listing, after int64) (found []listed, err error) {
	ids := in.MessageIDs
	if len(ids) == 0 {
		ids = []string{""} // any
	}
	for _, id := range ids {
		entries, err := a.PoisonStore.List(ctx, poison.Filter{Reason: poison.Unresolved, Topic: in.Topic, MessageID: id, After: after, Limit: in.Limit})
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			e.Error = a.ShowError(e.Error)
			summary := Summary{ID: e.MessageID, Topic: e.Topic, Key: e.Key, State: Dead, Can: Choices{Settle: true}}
			found = append(found, listed{Waiting{Summary: summary, Note: e.Error, LastError: e.Error}, listPlace{Entry: e.ID}})
		}
	}
	return found, nil
}

func (a Admin) appendRows(ctx context.Context, found []listed, in tables.Listing) ([]listed, error) {
	rows, err := tables.Queue.List(ctx, a.DB.Pool(), in)
	if err != nil {
		return nil, err
	}
	waiting, err := a.describe(ctx, rows)
	for i, w := range waiting {
		found = append(found, listed{w, listPlace{Position: rows[i].Position}})
	}
	return found, err
}

// complete adds what a row does not say: the message's outcome at the handler, or else when it was prepared.
// A prepared message gets a newer row whenever its checks start again.
func (a Admin) complete(ctx context.Context, waiting []Waiting, handler string) error {
	logs, err := a.logsOf(ctx, base.Convert(waiting, func(w Waiting) string { return w.ID }))
	for i, w := range waiting {
		l := logs[base.Touched{Topic: w.Topic, ID: w.ID}]
		waiting[i].Handlers = slices.DeleteFunc(l.summary().Handlers, func(o Outcome) bool { return o.Name(a.Config.Service) != handler })
		if handler == "" {
			waiting[i].CommittedAt = cmp.Or(l.PreparedAt, w.CommittedAt)
		}
	}
	return err
}
