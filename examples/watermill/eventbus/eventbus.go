// Package eventbus puts the outbox under Watermill's cqrs event bus, so that an event is sent if and
// only if its transaction commits. See docs/transports.md.
package eventbus

import (
	"context"
	"database/sql"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

// Marshaler names an event, and so its topic, after its struct.
var Marshaler = cqrs.JSONMarshaler{GenerateName: cqrs.StructName}

// OrderPaid is an event.
type OrderPaid struct{ ID int64 }

// New returns an event bus that writes to the outbox. One serves every transaction.
func New(box *outbox.Outbox) (*cqrs.EventBus, error) {
	return cqrs.NewEventBusWithConfig(box, cqrs.EventBusConfig{
		Marshaler:            Marshaler,
		GeneratePublishTopic: func(p cqrs.GenerateEventPublishTopicParams) (string, error) { return p.EventName, nil },
	})
}

// Pay records a payment and announces it, or does neither.
func Pay(ctx context.Context, db *sql.DB, bus *cqrs.EventBus, id int64) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := bus.Publish(store.WithTx(ctx, tx), OrderPaid{ID: id}); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO payments (id) VALUES ($1)", id); err != nil {
		return err
	}
	return tx.Commit()
}
