package admin

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/tables"
)

const brokerTimeout = 2 * time.Second

func onBroker(sub tables.Subscription) backends.Subscription {
	return backends.Subscription{Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, Ordered: sub.Ordered}
}

// manager returns what manages the broker's side of a subscription. That is nil, with no error,
// if it has no such side, or one that only the application knows.
func (a *Admin) manager(sub tables.Subscription) (manager backends.Manager, err error) {
	manager, ok := a.cfg.Backend.(backends.Manager)
	switch {
	case sub.Transport == tables.TransportLocal, sub.Transport == transportStock:
	case ok && a.onOwnTransport(sub):
		return manager, nil
	case sub.Transport != tables.TransportCustom:
		err = refuse("handler %q last ran on the %s transport, which is not the configured one or could not be opened", sub.Handler, sub.Transport)
	}
	return nil, err
}

func (a *Admin) onOwnTransport(sub tables.Subscription) bool {
	return a.cfg.Transport == "" || a.cfg.Transport == sub.Transport
}

// inBroker is what the broker says of a subscription. The backlog is nil if it has none, or does not answer.
type inBroker struct {
	backlog      *int64
	storage      backends.Storage
	storageError string
}

// askBroker asks about each subscription, and returns the first failure. With none to ask about, it checks that the broker is there.
func (a *Admin) askBroker(ctx context.Context, subs []tables.Subscription) ([]inBroker, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	found := make([]inBroker, len(subs))
	var asking errgroup.Group
	asking.SetLimit(8)
	silent := func(err error) error {
		if err != nil {
			return fmt.Errorf("the broker did not answer: %w", err)
		}
		return nil
	}
	if len(subs) == 0 && a.cfg.Backend != nil {
		return nil, silent(a.cfg.Backend.Ping(ctx))
	}
	for i, sub := range subs {
		asking.Go(func() error {
			manager, err := a.manager(sub)
			if manager == nil {
				return err
			}
			n, err := manager.Backlog(ctx, onBroker(sub))
			if err != nil {
				return silent(err)
			}
			found[i].backlog = &n
			if inspector, ok := manager.(backends.Inspector); ok {
				if found[i].storage, err = inspector.Inspect(ctx, onBroker(sub)); err != nil {
					found[i].storageError = err.Error()
				}
			}
			return nil
		})
	}
	return found, asking.Wait()
}

// tallyPace counts what each handler has handled in the last period, up to what the broker holds for it.
func (a *Admin) tallyPace(ctx context.Context, handlers []HandlerStatus, period time.Duration) (err error) {
	for i := 0; i < len(handlers) && err == nil; i++ {
		if h := &handlers[i]; h.Broker != nil && *h.Broker > 0 {
			h.handled, err = tables.Inbox.CountRecent(ctx, a.db.Pool(), a.cfg.Service, h.Handler, period, *h.Broker)
		}
	}
	return err
}
