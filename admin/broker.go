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

// brokerBacklogs returns a count for each subscription, or nil where there is none, and the first failure.
func (a *Admin) brokerBacklogs(ctx context.Context, subs []tables.Subscription) ([]*int64, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	counts := make([]*int64, len(subs))
	var asking errgroup.Group
	asking.SetLimit(8)
	for i, sub := range subs {
		asking.Go(func() error {
			manager, err := a.manager(sub)
			if manager == nil {
				return err
			}
			n, err := manager.Backlog(ctx, onBroker(sub))
			if err != nil {
				return fmt.Errorf("the broker did not answer: %w", err)
			}
			counts[i] = &n
			return nil
		})
	}
	return counts, asking.Wait()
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
