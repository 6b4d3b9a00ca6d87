package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// A Fanout is one send of the SQL transport. It copies messages into the queue of every subscription to their topics.
type Fanout struct {
	tx         *sqldb.Tx
	maxPayload int
	routes     map[string][]string // the queues of each topic
	rows       []tables.Row
}

// NewFanout returns one that writes in tx.
func NewFanout(tx *sqldb.Tx, maxPayload int) *Fanout {
	return &Fanout{tx: tx, maxPayload: maxPayload, routes: map[string][]string{}}
}

// Add returns the transport's answer to the message. After an error the transaction must be rolled back.
// If the transaction also writes the message to the history, log is its id there. Otherwise it is 0.
func (f *Fanout) Add(ctx context.Context, topic string, msg *message.Message, log int64) (answer, err error) {
	if invalid := cmp.Or(envelope.CheckName("topic", topic), envelope.Check(msg, f.maxPayload), envelope.CheckSealed(msg)); invalid != nil {
		return fmt.Errorf("%w: %w", envelope.ErrRefused, invalid), nil
	}
	queues, known := f.routes[topic]
	if !known {
		if queues, err = route(ctx, f.tx, topic); err != nil {
			return nil, err
		}
		f.routes[topic] = queues
	}
	if len(queues) == 0 {
		answer = fmt.Errorf("%w: %s", envelope.ErrUnroutable, topic)
	}
	for _, name := range queues {
		row := tables.NewRow(name, topic, msg)
		row.Log = log
		f.rows = append(f.rows, row)
	}
	return answer, nil
}

// Write inserts the copies, in the order in which their messages were added.
func (f *Fanout) Write(ctx context.Context) error { return tables.Queue.Insert(ctx, f.tx, f.rows...) }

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
