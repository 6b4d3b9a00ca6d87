package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Pause stops a handler in every instance, and across restarts, from taking messages. Those already
// taken finish, and the rest wait.
func (a *Admin) Pause(ctx context.Context, handler string) error {
	return a.switchHandler(ctx, "pause", handler)
}

// Resume undoes [Admin.Pause].
func (a *Admin) Resume(ctx context.Context, handler string) error {
	return a.switchHandler(ctx, "resume", handler)
}

// PauseForwarding keeps the service's messages in its outbox. Publishing goes on.
func (a *Admin) PauseForwarding(ctx context.Context) error {
	return a.switchQueue(ctx, "pause", tables.OutboxQueue(a.cfg.Service), "forwarding")
}

// ResumeForwarding undoes [Admin.PauseForwarding].
func (a *Admin) ResumeForwarding(ctx context.Context) error {
	return a.switchQueue(ctx, "resume", tables.OutboxQueue(a.cfg.Service), "forwarding")
}

func (a *Admin) switchHandler(ctx context.Context, action, handler string) error {
	sub, err := a.subscription(ctx, handler)
	if err != nil {
		return err
	}
	return a.switchQueue(ctx, action, sub.Queue, "handler "+handler)
}

func (a *Admin) switchQueue(ctx context.Context, action, name, target string) error {
	r := record{action: action, target: target}
	return a.change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]touched, error) {
		if changed, err := tables.Pauses.Set(ctx, tx.Querier, name, action == "pause"); !changed {
			return nil, cmp.Or(err, errAlreadyDone)
		}
		return nil, tables.Pauses.SetActor(ctx, tx.Querier, name, a.actor)
	})
}

// Pause says who paused a handler or forwarding, and when.
type Pause struct {
	// Actor is empty for a pause that was stored under schema version 1.
	Actor string    `json:"actor,omitempty"`
	Since time.Time `json:"since"`
}

// transportStock stands in for the transport of a handler on a stock router, which only the application knows.
const transportStock = "stock"

// handlers returns the service's subscriptions, and one made up for each handler on a stock router. It also returns the gates.
func (a *Admin) handlers(ctx context.Context) ([]tables.Subscription, map[string]tables.Gate, error) {
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.db.Pool(), a.cfg.Service, "")
	if err != nil {
		return nil, nil, err
	}
	gates, err := tables.Gates.All(ctx, a.db.Pool())
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		_, service, handler := tables.SplitQueue(name)
		subscribed := slices.ContainsFunc(subs, func(sub tables.Subscription) bool { return sub.Queue == name })
		if topic := gates[name].StockTopic; topic != "" && service == a.cfg.Service && !subscribed {
			subs = append(subs, tables.Subscription{Queue: name, Service: service, Handler: handler, Topic: topic, Transport: transportStock})
		}
	}
	return subs, gates, err
}

// subscription finds one of the service's handlers.
func (a *Admin) subscription(ctx context.Context, handler string) (tables.Subscription, error) {
	subs, _, err := a.handlers(ctx)
	if err != nil {
		return tables.Subscription{}, err
	}
	names := make([]string, len(subs))
	for i, sub := range subs {
		if names[i] = sub.Handler; sub.Handler == handler || sub.Renamed != "" && sub.Renamed == handler {
			return sub, nil
		}
	}
	return tables.Subscription{}, a.noSuch("handler", handler, names)
}
