package resend

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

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
	var local subscribers
	if !w.AllowDuplicates {
		if local, err = a.subscribers(ctx, w.Topic); err != nil {
			return base.Result{}, err
		}
	}
	j := a.resending(w.String()+", to every subscriber", b)
	for s, err := range a.history(ctx, w, nil) {
		if err == nil && b.DryRun {
			err = local.check(ctx, a.DB.Pool(), s)
		}
		if j.Matched++; errors.Is(err, base.ErrRefused) {
			j.Skip(1, err.Error())
		} else if err != nil {
			return base.Result{}, err
		}
	}
	j.step = func(ctx context.Context, tx *sqldb.Tx, s sent) (base.Touched, error) {
		if err := local.check(ctx, tx.Querier, s); err != nil {
			return base.Touched{}, err
		}
		return a.resendOne(ctx, tx, s)
	}
	return j.run(ctx, a.history(ctx, w, nil))
}

// subscribers are the handlers in this database, by topic.
type subscribers map[string][]subscriber

type subscriber struct{ tables.Subscription }

func (a Admin) subscribers(ctx context.Context, topic string) (subscribers, error) {
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), "", topic)
	if err != nil {
		return nil, err
	}
	found := subscribers{}
	for _, sub := range subs {
		found[sub.Topic] = append(found[sub.Topic], subscriber{sub})
	}
	return found, nil
}

// check refuses a message that one of the handlers may have had, and would not recognise.
func (all subscribers) check(ctx context.Context, q sqldb.Querier, s sent) error {
	for _, sub := range all[s.Topic] {
		why := sub.doubt(s)
		if why == "" {
			continue
		}
		drops, err := sub.drops(ctx, q, s)
		if err != nil {
			return err
		}
		if !drops {
			return base.Refuse("handler %q, messages such as %q: %s: %s", sub.Handler, s.MessageID, why, allowDuplicates)
		}
	}
	return nil
}

// doubt says why the lack of an inbox record would not prove that the handler missed the message, or returns "".
func (sub subscriber) doubt(s sent) string {
	switch {
	case !sub.Recorded:
		return "the handler keeps no inbox in this database"
	case s.SentAt.Before(sub.Since):
		return "they were sent before the handler's inbox began"
	}
	return ""
}

// drops reports whether the handler is sure to pass the message over.
func (sub subscriber) drops(ctx context.Context, q sqldb.Querier, s sent) (bool, error) {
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
