package router

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/backfill"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// findBackfill holds the handler back if its backfill is under way. The database decides that, and not this instance's config.
func (r *Router) findBackfill(ctx context.Context, h *handler) error {
	copier := backfill.Copier{
		DB: r.db().DB, Log: r.log.With("handler", h.name), Queue: tables.HandlerQueue(r.cfg.Service, h.name), Topic: h.topic,
		Takes: func(msg *message.Message) bool { return h.takes(msg) && r.routes(h, msg) },
	}
	if r.transport != tables.TransportLocal {
		copier.Declare = func(ctx context.Context) error { return r.backend.Declare(ctx, r.subscription(h)) }
	}
	return r.db().ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) error {
		b, err := tables.Backfills.Get(ctx, s, copier.Queue)
		switch {
		case err != nil:
		case b == nil && h.cfg.Backfill > 0:
			return fmt.Errorf("handler %q was registered before without backfill, so it cannot get the history ahead of its live messages: "+
				"remove handlers.%[1]s.backfill, or stop the handler everywhere, run `millrace subscription remove %[1]s`, and start it again", h.name)
		case b != nil && b.Phase != tables.PhaseDone:
			h.engine.StartAfter(copier.Run)
		}
		return err
	})
}

// routes reports whether the handler's binding on AMQP would have received a message that Millrace sent.
func (r *Router) routes(h *handler, msg *message.Message) bool {
	topic := r.cfg.Topics[h.topic]
	if r.transport != kindAMQP || h.cfg.Queue.Existing || topic.ExchangeType != "direct" && topic.ExchangeType != "topic" {
		return true
	}
	return topic.matches(cmp.Or(msg.Metadata[envelope.RoutingKey], topic.RoutingKey))
}

// matches reports whether the topic's binding takes a routing key.
func (t TopicConfig) matches(key string) bool {
	return key == t.RoutingKey || t.ExchangeType == "topic" && envelope.MatchesPattern(t.RoutingKey, key)
}
