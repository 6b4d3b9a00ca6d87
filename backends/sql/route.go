package sql

import (
	"context"
	"database/sql"
	"slices"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// route returns the queues that collect a topic. Its shared lock makes the removal of one wait for
// this transaction, whose rows would otherwise be left in a queue that nobody reads.
func route(ctx context.Context, tx *sqldb.Tx, topic string) ([]string, error) {
	var queues []string
	fedBy := map[string]string{}
	q := sqldb.Q("SELECT queue, service, handler, ordered, transport FROM millrace_subscriptions WHERE topic = $1 ORDER BY queue"+
		tx.Pick(" LOCK IN SHARE MODE", " FOR KEY SHARE", ""), topic)
	err := tx.Each(ctx, q, func(rows *sql.Rows) error {
		var name, transport string
		var sub backends.Subscription
		err := rows.Scan(&name, &sub.Service, &sub.Handler, &sub.Ordered, &transport)
		if name == queue.Handler(sub.Service, sub.Handler) && (transport == "bus" || transport == "custom") {
			fedBy[name] = queueOf(sub)
		}
		queues = append(queues, name)
		return err
	})
	// A handler whose own database is the bus has two queues here, and must get a message by only one.
	all := slices.Clone(queues)
	return slices.DeleteFunc(queues, func(name string) bool { return fedBy[name] != "" && slices.Contains(all, fedBy[name]) }), err
}
