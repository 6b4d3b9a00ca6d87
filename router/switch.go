package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// switchTransport moves the service's subscriptions to the configured transport, if they were on another. It moves those
// of other processes too, because this one is about to forward their messages.
func (r *Router) switchTransport(ctx context.Context, subs []tables.Subscription) error {
	if len(r.onOtherTransports(subs)) == 0 {
		return nil
	}
	release, err := r.claimSwitch(ctx)
	if err != nil {
		return err
	}
	defer release()
	// Instances are read first: one that has switched already is then not taken for an old one.
	instances, err := r.db().Instances(ctx, r.db().Pool(), r.cfg.Service)
	if err != nil {
		return err
	}
	if subs, err = r.subscriptions(ctx); err != nil {
		return err
	}
	behind := r.onOtherTransports(subs)
	for _, sub := range behind {
		if i := slices.IndexFunc(instances, func(in tables.Instance) bool { return in.Runs(sub.Queue) }); i >= 0 {
			return fmt.Errorf("handler %q is running on the %s transport in process %d on %s, and the config asks for %s: "+
				"two transports at once would break the order, so stop the old instances first", sub.Handler, sub.Transport, instances[i].PID, instances[i].Host, r.transport)
		}
	}
	drained := map[string]bool{tables.TransportLocal: true}
	for _, sub := range behind {
		if drained[sub.Transport] {
			continue
		}
		if err := r.drain(ctx, sub.Transport, behind); err != nil {
			return fmt.Errorf("handler %q last ran on the %s transport, which may still hold its messages: %w. "+
				"Run `millrace transport drain` with the old config, or `millrace transport abandon` if that transport is gone", sub.Handler, sub.Transport, err)
		}
		drained[sub.Transport] = true
	}
	for _, sub := range behind {
		if err := r.adopt(ctx, sub); err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) onOtherTransports(subs []tables.Subscription) []tables.Subscription {
	return slices.DeleteFunc(slices.Clone(subs), func(sub tables.Subscription) bool { return sub.Transport == r.transport })
}

// claimSwitch waits for other instances that start now. If two drained one queue, they would mix its order.
func (r *Router) claimSwitch(ctx context.Context) (release func(), err error) {
	claims, id := r.db().NewClaims(r.cfg.Lease), tables.ClaimID("switch", r.cfg.Service)
	for first := true; ; first = false {
		switch got, err := claims.Take(ctx, id); {
		case err != nil:
			return nil, err
		case got[0]:
			return func() { claims.Release(context.WithoutCancel(ctx), id) }, nil
		case first:
			r.log.Info("waiting for another instance to switch the transport")
		}
		if err := timing.Sleep(ctx, 100*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

var errOutOfReach = errors.New("this config does not say how to reach it")

// drain empties the old transport, if the config still has the keys that describe it.
func (r *Router) drain(ctx context.Context, transport string, subs []tables.Subscription) error {
	old := r.written
	if old.Transport.Kind = transport; transport == tables.TransportBus {
		old.Transport.Kind = kindSQL
	}
	old, err := old.resolve()
	if err != nil || old.Transport.stored() != transport {
		return errOutOfReach
	}
	for _, sub := range subs {
		if sub.Transport == transport && sub.Binding != old.binding(sub.Handler, sub.Topic) {
			return errOutOfReach
		}
	}
	backend, err := r.newBackend(ctx, old)
	if err != nil {
		return err
	}
	defer backend.Close()
	operator, err := admin.New(ctx, r.store, admin.Config{Service: old.Service, Backend: backend, Transport: transport, MaxPayload: int(old.Limits.Payload)})
	if err != nil {
		return err
	}
	moved, err := operator.DrainTransport(ctx)
	if err == nil {
		r.log.Info("drained the old transport", "was", transport, "now", r.transport, "messages", moved)
	}
	return err
}

// adopt makes the handler's queue on the new transport, and only then records that. After that, any process may forward.
func (r *Router) adopt(ctx context.Context, sub tables.Subscription) error {
	declared := backends.Subscription{Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, Ordered: sub.Ordered}
	if h := r.handlerNamed(sub.Handler); h != nil && h.topic == sub.Topic && h.ordered == sub.Ordered {
		declared = r.subscription(h)
	}
	if r.transport != tables.TransportLocal {
		if err := r.backend.Declare(ctx, declared); err != nil {
			return fmt.Errorf("subscribe handler %q on the new transport: %w", sub.Handler, err)
		}
	}
	return r.db().Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
		return tables.Subscriptions.SetTransport(ctx, s, sub.Queue, r.transport)
	})
}
