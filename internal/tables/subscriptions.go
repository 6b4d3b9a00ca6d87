package tables

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Subscriptions records which queue collects which topic.
var Subscriptions subscriptions

type subscriptions struct{}

// The kinds of transport, as subscriptions record them. A broker is recorded under the config's transport.kind.
const (
	TransportLocal  = "sql"    // the forwarder writes straight into the handlers' queues
	TransportBus    = "bus"    // a database that several services share
	TransportCustom = "custom" // a backend that was passed in code
)

// Subscription is a row of [Subscriptions].
type Subscription struct {
	Queue, Service, Handler, Topic string
	Ordered                        bool
	// Recorded says that the handler writes to the inbox, so a missing record means a missing message.
	Recorded bool
	// Compensates tells a process without the handler what to do with its dead letters.
	Compensates bool
	// Tags are the only tags that the handler takes. None means every message.
	Tags []string
	// Renamed is the handler's name in the code, if that differs from Handler.
	Renamed string
	// NoIDAt is when the handler was last known to get a message with no id of its own, or zero.
	NoIDAt time.Time
	// Transport is the kind that the handler last ran on.
	Transport string
	// Binding describes the handler's queue in the broker and what that is bound to. It is empty until [subscriptions.SetBinding].
	Binding string
	Since   time.Time
}

// IsHandlers reports whether the queue is a handler's own, and not one of a bus.
func (sub Subscription) IsHandlers() bool { return sub.Queue == HandlerQueue(sub.Service, sub.Handler) }

func (sub Subscription) args() []any {
	return []any{sub.Queue, flag(sub.Recorded), []byte(strings.Join(sub.Tags, ",")), sub.Transport, sub.Service, sub.Handler, sub.Topic, flag(sub.Ordered), flag(sub.Compensates), sub.Renamed}
}

// Insert does nothing if the queue has a subscription already.
func (subscriptions) Insert(ctx context.Context, s sqldb.Querier, sub Subscription) (isNew bool, err error) {
	return changed(s.Exec(ctx, sqldb.Q(s.InsertNew("millrace_subscriptions (queue, recorded, tags, transport, service, handler, topic, ordered, compensates, renamed, created_at) "+
		"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, {now})"), sub.args()...)))
}

// Update changes all but the topic and the order. A change of Recorded or Tags moves Since to now,
// so that messages which the handler skipped or did not record before do not look missing.
func (subscriptions) Update(ctx context.Context, s sqldb.Querier, sub Subscription) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_subscriptions SET created_at = CASE WHEN recorded = $2 AND tags = $3 THEN created_at ELSE {now} END, "+
		"recorded = $2, tags = $3, transport = $4, compensates = $9, renamed = $10 WHERE queue = $1", sub.args()...))
}

// SetOrdered changes only the record.
func (subscriptions) SetOrdered(ctx context.Context, s sqldb.Querier, queue string, ordered bool) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_subscriptions SET ordered = $2 WHERE queue = $1", queue, flag(ordered)))
}

// SetTransport records that the subscription has no queue on another transport.
func (subscriptions) SetTransport(ctx context.Context, s sqldb.Querier, queue, transport string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_subscriptions SET transport = $2, binding = NULL WHERE queue = $1", queue, transport))
}

// SetNoID sets NoIDAt to now, or clears it.
func (subscriptions) SetNoID(ctx context.Context, s sqldb.Querier, queue string, seen bool) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_subscriptions SET no_id_at = CASE WHEN $2 = 1 THEN {now} END WHERE queue = $1", queue, flag(seen)))
}

// SetBinding does nothing if the subscription has another binding than old.
func (subscriptions) SetBinding(ctx context.Context, s sqldb.Querier, queue, old, binding string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_subscriptions SET binding = $3 WHERE queue = $1 AND (binding IS NULL OR binding = $2)", queue, []byte(old), []byte(binding)))
}

// Delete removes only the record.
func (subscriptions) Delete(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q("DELETE FROM millrace_subscriptions WHERE queue = $1", queue))
}

// Get returns the queue's subscription, if it has one.
func (t subscriptions) Get(ctx context.Context, s sqldb.Querier, queue string) (sub Subscription, found bool, err error) {
	subs, err := t.read(ctx, s, "WHERE queue = $1", queue)
	if len(subs) == 0 {
		return sub, false, err
	}
	return subs[0], true, err
}

// OfHandlers returns the subscriptions of handlers, without those of a bus that shares the database.
// An empty service or topic matches all.
func (t subscriptions) OfHandlers(ctx context.Context, s sqldb.Querier, service, topic string) ([]Subscription, error) {
	return t.read(ctx, s, "WHERE queue LIKE '"+KindHandler+"/%' AND $1 IN ('', service) AND $2 IN ('', topic) ORDER BY service, queue", service, topic)
}

// Queues returns the names of all queues that have a subscription.
func (subscriptions) Queues(ctx context.Context, s sqldb.Querier) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT queue FROM millrace_subscriptions"))
}

// LockTopic returns all of a topic's subscriptions. Its shared lock makes the removal of one wait for
// this transaction, whose rows would otherwise be left in a queue that nobody reads.
func (t subscriptions) LockTopic(ctx context.Context, tx *sqldb.Tx, topic string) ([]Subscription, error) {
	return t.read(ctx, tx.Querier, "WHERE topic = $1 ORDER BY queue"+tx.Pick(" LOCK IN SHARE MODE", " FOR KEY SHARE", ""), topic)
}

// Lock waits for the transactions that are writing to the queue after [subscriptions.LockTopic], and keeps others out.
func (t subscriptions) Lock(ctx context.Context, tx *sqldb.Tx, queue string) error {
	_, err := t.read(ctx, tx.Querier, "WHERE queue = $1 {lock}", queue)
	return err
}

func (subscriptions) read(ctx context.Context, s sqldb.Querier, where string, args ...any) ([]Subscription, error) {
	q := sqldb.Q("SELECT queue, service, handler, topic, ordered, recorded, compensates, tags, transport, binding, created_at, COALESCE(renamed, ''), no_id_at FROM millrace_subscriptions "+where, args...)
	return collect(ctx, s, q, func(rows *sql.Rows, sub *Subscription) error {
		var tags string
		var binding []byte
		err := rows.Scan(&sub.Queue, &sub.Service, &sub.Handler, &sub.Topic, &sub.Ordered, &sub.Recorded, &sub.Compensates, &tags, &sub.Transport, &binding,
			micros{&sub.Since}, &sub.Renamed, micros{&sub.NoIDAt})
		sub.Binding = string(binding)
		if tags != "" {
			sub.Tags = strings.Split(tags, ",")
		}
		return err
	})
}
