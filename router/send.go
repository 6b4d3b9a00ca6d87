package router

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

// Send publishes with no transaction: it waits for the transport's confirm, and retries. While the
// transport is unavailable it writes to the outbox instead. It says which way the message went, and
// fails only if both ways fail. Either way the message is recorded in the history. Send waits at most 100 ms for
// that: if the database is slower, the record waits in memory, and [Router.Close] waits for it.
//
// A keyed or delayed message always goes by the outbox, and so does any on the SQL transport in the
// service's own database. Inside a transactional handler it goes in that transaction, if that is on r's database.
//
// Up to 64 MiB of records wait in memory, and Close waits 5s. One that is lost is logged, and counted in millrace_unrecorded_total.
// If the database user may not write the history, every message goes by the outbox.
func (t Topic[T]) Send(ctx context.Context, r *Router, value T, opts ...outbox.Option) (middleware.Route, error) {
	var route middleware.Route
	err := t.create(ctx, r, value, opts, func(ctx context.Context, msg *message.Message) (err error) {
		route, err = t.send(ctx, r, msg)
		return err
	})
	return route, err
}

func (t Topic[T]) send(ctx context.Context, r *Router, msg *message.Message) (middleware.Route, error) {
	tx, err := r.db().TxIn(ctx)
	if err != nil {
		return "", fmt.Errorf("send to %s: %w", t.name, err)
	}
	if err := r.db().Sealer.Outgoing(ctx, t.name, msg); err != nil {
		return "", fmt.Errorf("send to %s: %w", t.name, err)
	}
	ctx = seal.AlreadySealed(ctx) // for the outbox
	if tx != nil || r.transport == tables.TransportLocal || envelope.NeedsOutbox(msg) {
		msg.SetContext(ctx)
		if err := r.outbox.Publish(t.name, msg); err != nil {
			return "", err
		}
		return middleware.ViaOutbox, nil
	}
	if err := cmp.Or(envelope.FixDeadline(msg.Metadata, r.db().Time), envelope.Check(envelope.Stamp(ctx, msg), int(r.cfg.Limits.Payload))); err != nil {
		return "", fmt.Errorf("send to %s: %w", t.name, err)
	}
	if r.recorder.denied != nil && r.leaveToForwarder(ctx, t.name, msg) == nil {
		return middleware.ViaOutbox, nil
	}
	return r.direct.Send(ctx, t.name, msg)
}

// leaveToForwarder is for a database user that may not record a direct send. It gives up soon, so that Send works without the database.
func (r *Router) leaveToForwarder(ctx context.Context, topic string, msg *message.Message) error {
	r.recorder.noteDenied.Do(func() {
		r.log.Warn("Send goes by the outbox, because the database user may not record a direct send: see Least permissions in docs/production.md", "error", r.recorder.denied)
	})
	patience := time.Second
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	msg = msg.Copy()
	msg.SetContext(ctx)
	return r.outbox.Publish(topic, msg)
}
