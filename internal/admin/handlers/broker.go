package handlers

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/tables"
)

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
