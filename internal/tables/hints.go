package tables

import (
	"context"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Hints are PostgreSQL notifications. The payload of each names a queue that has a due row.
var Hints hints

type hints struct{}

// Channel returns the name of the channel for these tables. Those of another schema have another channel.
func (hints) Channel(ctx context.Context, s sqldb.Querier) (channel string, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT 'millrace_hints_' || $1::text::regclass::oid", s.SchemaPrefix()+"millrace_queue"), &channel)
	return channel, err
}

// Send sends a hint for each queue.
func (hints) Send(ctx context.Context, s sqldb.Querier, channel string, queues []string) error {
	return s.Do(ctx, sqldb.Q("SELECT pg_notify($1, name) FROM unnest(string_to_array($2, ' ')) name", channel, strings.Join(queues, " ")))
}

// SendIfDue sends a hint if the queue has a row that became due in the last second, and reports whether it did.
func (hints) SendIfDue(ctx context.Context, s sqldb.Querier, channel, queue string) (bool, error) {
	q := sqldb.Q("", channel, queue)
	q.SQL = "SELECT pg_notify($1, $2) WHERE " + Queue.FirstDueExpression(s.DB, &q, queue, DueTimes{From: s.Time().Add(-time.Second).UnixMicro()}) + " >= 0"
	return changed(s.Exec(ctx, q))
}
