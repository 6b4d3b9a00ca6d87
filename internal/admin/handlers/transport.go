package handlers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// DrainTransport prepares a switch of transport. It moves what the transport holds for the service's handlers
// into their queues in the database, deletes their queues in the transport, and returns how many messages it moved.
//
// Stop the service everywhere first. If the call is cut short, repeat it.
func (a Admin) DrainTransport(ctx context.Context) (moved int, err error) {
	err = a.leaveTransport(ctx, "drain", func(sub tables.Subscription) error {
		manager, err := a.manager(sub)
		if err != nil {
			return err
		}
		if manager == nil {
			return base.Refuse("handler %q last ran on a backend that was passed in code, and what that holds cannot be read here: "+
				"let the handler finish its backlog there, and then run `millrace transport abandon`", sub.Handler)
		}
		n, err := a.evacuateAll(ctx, manager, sub)
		if moved += n; err != nil {
			return err
		}
		left, err := manager.Backlog(ctx, onBroker(sub)) // a queue that someone else owns has not been touched
		if err == nil && left > 0 {
			return base.Refuse("the transport still holds %s for handler %q, in a queue or group that is not Millrace's to empty: let the handler finish them first",
				base.Counted(left, "message"), sub.Handler)
		}
		return err
	})
	return moved, err
}

// AbandonTransport is [Admin.DrainTransport] for a transport that is gone, or that is known to be empty. It does not look at the transport.
// What that still holds is lost, unless healing or [Admin.Resend] finds it in the history.
func (a Admin) AbandonTransport(ctx context.Context) error {
	if err := a.leaveTransport(ctx, "abandon", func(tables.Subscription) error { return nil }); err != nil {
		return err
	}
	return a.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		notes, err := tables.Marks.BrokerNotes(ctx, tx.Querier, a.Config.Service, "")
		return cmp.Or(err, tables.Marks.DeleteBrokerNotes(ctx, tx.Querier, a.Config.Service, notes))
	})
}

// RetireBroker makes the service stop waiting for a RocketMQ broker that is gone for good. Its keys move to the other brokers.
func (a Admin) RetireBroker(ctx context.Context, broker string) error {
	return a.Change(ctx, &base.Record{Action: "retire", Target: "broker " + broker}, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		notes, err := tables.Marks.BrokerNotes(ctx, tx.Querier, a.Config.Service, "")
		known := base.Convert(notes, func(note tables.BrokerNote) string { return note.Broker })
		if slices.Sort(known); err == nil && !slices.Contains(known, broker) {
			err = base.NotFound("%s remembers no broker %q, only these: %q", a.Config.Service, broker, slices.Compact(known))
		}
		if err != nil {
			return nil, err
		}
		return nil, tables.Marks.DeleteBrokerNotes(ctx, tx.Querier, a.Config.Service, slices.DeleteFunc(notes, func(note tables.BrokerNote) bool { return note.Broker != broker }))
	})
}

func (a Admin) leaveTransport(ctx context.Context, action string, empty func(tables.Subscription) error) error {
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), a.Config.Service, "")
	if err != nil {
		return err
	}
	subs = slices.DeleteFunc(subs, func(sub tables.Subscription) bool { return sub.Transport == tables.TransportLocal })
	if action == "drain" && slices.ContainsFunc(subs, a.onOwnTransport) { // the others have moved on already, or need another config
		subs = slices.DeleteFunc(subs, func(sub tables.Subscription) bool { return !a.onOwnTransport(sub) })
	}
	for _, sub := range subs {
		if err := a.requireStopped(ctx, sub); err != nil {
			return err
		}
	}
	if len(subs) > 0 {
		if err := a.requireNoForwarding(ctx); err != nil {
			return err
		}
	}
	for _, sub := range subs {
		if err := empty(sub); err != nil {
			return base.Classify(err)
		}
		r := base.Record{Action: action, Target: fmt.Sprintf("the %s transport of handler %s", sub.Transport, sub.Handler)}
		if err := a.Change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
			return nil, tables.Subscriptions.SetTransport(ctx, tx.Querier, sub.Queue, tables.TransportLocal)
		}); err != nil {
			return err
		}
	}
	return nil
}

// requireNoForwarding refuses while an instance may send to the old transport, where the handlers would no longer collect.
func (a Admin) requireNoForwarding(ctx context.Context) error {
	outbox := tables.OutboxQueue(a.Config.Service)
	pauses, err := tables.Pauses.Describe(ctx, a.DB.Pool())
	if err != nil || pauses[outbox] != nil {
		return err
	}
	return a.requireNobodyRuns(ctx, outbox, "the forwarder")
}

const brokerTimeout = 2 * time.Second

func onBroker(sub tables.Subscription) backends.Subscription {
	return backends.Subscription{Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, Ordered: sub.Ordered}
}

// manager returns what manages the broker's side of a subscription. That is nil, with no error,
// if it has no such side, or one that only the application knows.
func (a Admin) manager(sub tables.Subscription) (manager backends.Manager, err error) {
	manager, ok := a.Config.Backend.(backends.Manager)
	switch {
	case sub.Transport == tables.TransportLocal, sub.Transport == base.TransportStock:
	case ok && a.onOwnTransport(sub):
		return manager, nil
	case sub.Transport != tables.TransportCustom:
		err = base.Refuse("handler %q last ran on the %s transport, which is not the configured one or could not be opened", sub.Handler, sub.Transport)
	}
	return nil, err
}

func (a Admin) onOwnTransport(sub tables.Subscription) bool {
	return a.Config.Transport == "" || a.Config.Transport == sub.Transport
}

// InBroker is what the broker says of a subscription. The backlog is nil if it has none, or does not answer.
type InBroker struct {
	Backlog      *int64
	Storage      backends.Storage
	StorageError string
}

// AskBroker asks about each subscription, and returns the first failure. With none to ask about, it checks that the broker is there.
func AskBroker(ctx context.Context, a *base.Scope, subs []tables.Subscription) ([]InBroker, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	found := make([]InBroker, len(subs))
	var asking errgroup.Group
	asking.SetLimit(8)
	silent := func(err error) error {
		if err != nil {
			return fmt.Errorf("the broker did not answer: %w", err)
		}
		return nil
	}
	if len(subs) == 0 && a.Config.Backend != nil {
		return nil, silent(a.Config.Backend.Ping(ctx))
	}
	for i, sub := range subs {
		asking.Go(func() error {
			manager, err := Admin{a}.manager(sub)
			if manager == nil {
				return err
			}
			n, err := manager.Backlog(ctx, onBroker(sub))
			if err != nil {
				return silent(err)
			}
			found[i].Backlog = &n
			if inspector, ok := manager.(backends.Inspector); ok {
				if found[i].Storage, err = inspector.Inspect(ctx, onBroker(sub)); err != nil {
					found[i].StorageError = err.Error()
				}
			}
			return nil
		})
	}
	return found, asking.Wait()
}
