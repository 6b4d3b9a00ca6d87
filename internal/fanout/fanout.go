// Package fanout is the send of the SQL transport: it copies messages into the queue of every subscription to their topics.
package fanout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// A Batch collects the copies that one transaction writes.
type Batch struct {
	tx         *sqldb.Tx
	maxPayload int
	routes     map[string][]string // the queues of each topic
	rows       []tables.Row
}

// New returns an empty batch.
func New(tx *sqldb.Tx, maxPayload int) *Batch {
	return &Batch{tx: tx, maxPayload: maxPayload, routes: map[string][]string{}}
}

// Add returns the message's answer, as [backends.Backend.Send] gives it. After an error the transaction must be rolled back.
func (b *Batch) Add(ctx context.Context, out backends.Outgoing) (answer, err error) {
	if invalid := cmp.Or(envelope.CheckName("topic", out.Topic), envelope.Check(out.Message, b.maxPayload), envelope.CheckSealed(out.Message)); invalid != nil {
		return fmt.Errorf("%w: %w", backends.ErrRefused, invalid), nil
	}
	queues, known := b.routes[out.Topic]
	if !known {
		if queues, err = route(ctx, b.tx, out.Topic); err != nil {
			return nil, err
		}
		b.routes[out.Topic] = queues
	}
	if len(queues) == 0 {
		answer = fmt.Errorf("%w: %s", backends.ErrUnroutable, out.Topic)
	}
	for _, name := range queues {
		b.rows = append(b.rows, tables.NewRow(name, out.Topic, out.Message))
	}
	return answer, nil
}

// Write inserts the copies, in the order in which their messages were added.
func (b *Batch) Write(ctx context.Context) error { return tables.Queue.Insert(ctx, b.tx, b.rows...) }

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
