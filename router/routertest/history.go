package routertest

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// SentEarlier puts a message in the history, as if the service had sent it that long ago, before it had any handler.
// Only a handler with a backfill gets it. Call it before anything that starts the router.
func SentEarlier[T any](h *Harness, ago time.Duration, topic router.Topic[T], value T, opts ...outbox.Option) {
	h.t.Helper()
	if h.stop != nil || ago < 0 {
		h.t.Fatalf("routertest: SentEarlier needs a time in the past, and a router that has not started: call it before Deliver, Advance and the like")
	}
	msg, err := topic.Message(value, opts...)
	h.check(err)
	h.seal(topic.Name(), msg)
	msg = envelope.Stamp(context.Background(), msg)
	h.check(envelope.FixDeadline(msg.Metadata, func() time.Time { return h.Now().Add(-ago) }))
	h.check(h.db.Tx(context.Background(), func(ctx context.Context, tx *sqldb.Tx) error {
		return tables.History.Add(ctx, tx, h.service, topic.Name(), msg, ago)
	}))
}
