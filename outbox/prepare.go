package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Decision is the fate of a prepared message. The zero value is [Unknown].
type Decision int

// The decisions.
const (
	// Unknown leaves the message to its checker. Say it whenever the work may or may not have happened.
	Unknown Decision = iota
	// Commit sends the message.
	Commit
	// Rollback drops it.
	Rollback
)

// String returns the word that the database stores.
func (d Decision) String() string {
	switch d {
	case Commit:
		return tables.Committed
	case Rollback:
		return tables.RolledBack
	default:
		return tables.Undecided
	}
}

var (
	// ErrConflict means that a prepared message already has the contrary decision, or that its id is taken.
	ErrConflict = poisonstore.ErrConflict
	// ErrNotPrepared means that there is no prepared message with that topic and id.
	ErrNotPrepared = poisonstore.ErrNotPrepared
)

// Prepared names a prepared message.
type Prepared struct{ Service, Topic, ID string }

// Prepare stores a message that nobody sees until [Outbox.Settle] commits it. Use it for work that
// cannot share a transaction with the outbox, such as a call to a payment gateway; where it can,
// [Outbox.Add] is simpler and cheaper. If no decision comes, [Outbox.Check] asks for one.
//
// An id can be prepared once. The message joins its key's order at the commit, and its delay counts from there.
// Its [DeadlineAfter] counts from this call.
func (o *Outbox) Prepare(ctx context.Context, topic string, msg *message.Message) (Prepared, error) {
	checked, err := o.rows(ctx, topic, []*message.Message{msg})
	if err != nil {
		return Prepared{}, err
	}
	p := Prepared{Service: o.cfg.Service, Topic: topic, ID: msg.UUID}
	row := tables.Row{Queue: tables.PreparedQueue(p.Service), Topic: topic, Message: envelope.Stamp(ctx, msg), Postponement: tables.Postponement{After: o.cfg.FirstCheck}}
	row.Message.Payload = checked[0].Message.Payload // sealed, if the topic is
	delete(row.Message.Metadata, envelope.MustSeal)
	row.Message.Metadata[envelope.Unordered] = "1"
	if err := cmp.Or(envelope.FixDeadline(row.Message.Metadata, o.db.Time), envelope.Check(row.Message, o.cfg.MaxPayload)); err != nil { // that mark counts too
		return Prepared{}, fmt.Errorf("publish to %s: %w", topic, err)
	}
	return p, o.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		isNew, err := tables.Decisions.Insert(ctx, tx.Querier, tables.Prepared(p))
		if err != nil {
			return err
		}
		if !isNew {
			return fmt.Errorf("%w: %q has been prepared before: settle that one, or use a new id", ErrConflict, p.ID)
		}
		return tx.Do(ctx, tables.Queue.InsertQuery(row))
	})
}

// Settle decides a prepared message, even one that has become poison. The first decision is final:
// repeating it does nothing, and the contrary one is [ErrConflict].
func (o *Outbox) Settle(ctx context.Context, topic, id string, decision Decision) error {
	return o.settle(ctx, topic, id, decision, tables.ByProgram)
}

func (o *Outbox) settle(ctx context.Context, topic, id string, decision Decision, by string) error {
	if decision != Commit && decision != Rollback {
		return nil
	}
	p := tables.Prepared{Service: o.cfg.Service, Topic: topic, ID: id}
	return o.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		return poisonstore.Settle(ctx, tx, p, decision.String(), by)
	})
}

// PrepareAndRun prepares a message, calls work, and settles the message as work decides. It returns
// work's error. If work panics, or its decision cannot be stored, the checker settles the message.
func (o *Outbox) PrepareAndRun(ctx context.Context, topic string, msg *message.Message, work func(context.Context, Prepared) (Decision, error)) error {
	p, err := o.Prepare(ctx, topic, msg)
	if err != nil {
		return err
	}
	decision, err := work(ctx, p)
	settled := o.Settle(context.WithoutCancel(ctx), topic, p.ID, decision)
	if errors.Is(settled, ErrConflict) {
		return errors.Join(err, settled)
	}
	if settled != nil {
		// The work is done; an error now would have the caller do it again.
		o.db.Log().Warn("decision not stored; the checker will settle the message", "topic", topic, "id", p.ID, "error", settled)
	}
	return err
}
