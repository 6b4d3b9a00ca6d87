// Package poisonstore moves messages into the poison store and out of it. Package poison is its public face.
// The functions here take the caller's transaction, so that an operator's change commits with its audit record.
package poisonstore

import (
	"context"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Failure is a message on its way into the store.
type Failure struct {
	// Entry needs its Service, Handler, Topic, Reason and Error.
	tables.Entry
	Message *message.Message
	// Attempts are encoded.
	Attempts string
	// FreeKey lets the later messages of its key go on.
	FreeKey bool
	// Compensate queues the handler's compensation.
	Compensate bool
}

// Add stores a message, and waits out a database outage until ctx ends. If from is the message's row,
// that leaves its queue in the same transaction, and the entry takes over its key.
func Add(ctx context.Context, db *sqldb.DB, from *queue.Delivery, f Failure) error {
	if from.In(db, sourceQueue(f.Entry)) {
		return from.MoveToPoison(ctx, !f.FreeKey, func(ctx context.Context, tx *sqldb.Tx, lane int64) (int64, error) {
			f.Lane = lane
			return insert(ctx, tx, f)
		})
	}
	return db.Persist(ctx, "store poison", func(ctx context.Context, tx *sqldb.Tx) error {
		_, err := insert(ctx, tx, f)
		return err
	})
}

// insert adds no entry for a second copy of a message, unless that holds a key.
func insert(ctx context.Context, tx *sqldb.Tx, f Failure) (id int64, err error) {
	if f.Lane == 0 && f.Message.UUID != "" && f.Handler != "" {
		if found, err := tables.Poison.LockCopy(ctx, tx, f.Entry, f.Message); err != nil || found {
			return 0, err
		}
	}
	f.Error = tx.Redact.Text(f.Error)
	if id, err = tables.Poison.Insert(ctx, tx, f.Entry, f.Message); err != nil {
		return 0, err
	}
	if err := tables.PoisonParts.Insert(ctx, tx, id, f.Message, f.Attempts); err != nil || !f.Compensate {
		return id, err
	}
	request := message.NewMessage(string(tables.FitID(f.Message.UUID)), strconv.AppendInt(nil, id, 10))
	return id, tables.Queue.Insert(ctx, tx, tables.NewRow(tables.CompensationQueue(f.Service, f.Handler), f.Topic, request))
}

// EntryToCompensate returns the entry that a row of a compensation queue asks for. A damaged row names none.
func EntryToCompensate(request *message.Message) int64 {
	id, _ := strconv.ParseInt(string(request.Payload), 10, 64)
	return id
}

type transactionalKey struct{}

// Transactional tells a compensation under ctx that its handler records each message in the transaction of its effect.
func Transactional(ctx context.Context) context.Context {
	return context.WithValue(ctx, transactionalKey{}, true)
}

// IsTransactional reports whether the context comes from [Transactional].
func IsTransactional(ctx context.Context) bool { return ctx.Value(transactionalKey{}) != nil }

// sourceQueue is the queue that an entry's message came from, and returns to.
func sourceQueue(e tables.Entry) string {
	switch {
	case e.Handler != "":
		return tables.HandlerQueue(e.Service, e.Handler)
	case e.Reason == tables.ReasonUnresolved:
		return tables.PreparedQueue(e.Service)
	default:
		return tables.OutboxQueue(e.Service)
	}
}
