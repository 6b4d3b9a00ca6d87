package sql

import (
	"context"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// route returns the queues that collect a topic. None of them can be removed until tx ends.
func route(ctx context.Context, tx *sqldb.Tx, topic string) (queues []string, err error) {
	subs, err := tables.Subscriptions.LockTopic(ctx, tx, topic)
	for _, sub := range subs {
		// A handler whose own database is the bus has two queues here, and must get a message by only one.
		busQueue := tables.BusQueue(sub.Service, sub.Handler, sub.Ordered)
		fedByBus := sub.IsHandlers() && (sub.Transport == tables.TransportBus || sub.Transport == tables.TransportCustom) &&
			slices.ContainsFunc(subs, func(other tables.Subscription) bool { return other.Queue == busQueue })
		if !fedByBus {
			queues = append(queues, sub.Queue)
		}
	}
	return queues, err
}
