package tables

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Disconnects has a row for each handler that some instance cannot subscribe to the transport.
var Disconnects disconnects

type disconnects struct{}

// disconnectLife is how long a report counts. An instance that still has the trouble reports it again well before that.
const disconnectLife = 30 * time.Second

// Report notes that the handler cannot subscribe.
func (disconnects) Report(ctx context.Context, s sqldb.Querier, queue, cause string) error {
	return s.Do(ctx,
		sqldb.Q("UPDATE millrace_disconnects SET seen_at = {now}, error = $2 WHERE queue = $1", queue, []byte(cause)),
		sqldb.Q(s.InsertNew("millrace_disconnects (queue, seen_at, error) VALUES ($1, {now}, $2)"), queue, []byte(cause)))
}

// Delete withdraws the report.
func (disconnects) Delete(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q("DELETE FROM millrace_disconnects WHERE queue = $1", queue))
}

// Current returns the error of each recent report, by queue.
func (disconnects) Current(ctx context.Context, s sqldb.Querier) (map[string]string, error) {
	return pairs[string, string](ctx, s, sqldb.Q("SELECT queue, error FROM millrace_disconnects WHERE seen_at > {now} - $1", disconnectLife.Microseconds()))
}
