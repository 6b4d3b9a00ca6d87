package base

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/internal/tables"
)

// TransportStock stands in for the transport of a handler on a stock router, which only the application knows.
const TransportStock = "stock"

// Handlers returns the service's subscriptions, and one made up for each handler on a stock router. It also returns the gates.
func (a *Scope) Handlers(ctx context.Context) ([]tables.Subscription, map[string]tables.Gate, error) {
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), a.Config.Service, "")
	if err != nil {
		return nil, nil, err
	}
	gates, err := tables.Gates.All(ctx, a.DB.Pool())
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		_, service, handler := tables.SplitQueue(name)
		subscribed := slices.ContainsFunc(subs, func(sub tables.Subscription) bool { return sub.Queue == name })
		if topic := gates[name].StockTopic; topic != "" && service == a.Config.Service && !subscribed {
			subs = append(subs, tables.Subscription{Queue: name, Service: service, Handler: handler, Topic: topic, Transport: TransportStock})
		}
	}
	return subs, gates, err
}

// Subscription finds one of the service's handlers.
func (a *Scope) Subscription(ctx context.Context, handler string) (tables.Subscription, error) {
	subs, _, err := a.Handlers(ctx)
	if err != nil {
		return tables.Subscription{}, err
	}
	names := make([]string, len(subs))
	for i, sub := range subs {
		if names[i] = sub.Handler; sub.Handler == handler || sub.Renamed != "" && sub.Renamed == handler {
			return sub, nil
		}
	}
	return tables.Subscription{}, a.NoSuch("handler", handler, names)
}
