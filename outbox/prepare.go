package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/poison"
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
		return "committed"
	case Rollback:
		return "rolled_back"
	default:
		return "unknown"
	}
}

var (
	// ErrConflict means that a prepared message already has the contrary decision, or that its id is taken.
	ErrConflict = errors.New("conflict over a prepared message")
	// ErrNotPrepared means that there is no prepared message with that topic and id.
	ErrNotPrepared = errors.New("no such prepared message")
)

// Prepared names a prepared message.
type Prepared struct{ Service, Topic, ID string }

const preparedKey = " WHERE msg_id = $1 AND service = $2 AND topic = $3"

// query binds the message's name to $1, $2 and $3.
func (p Prepared) query(sql string, more ...any) sqldb.Query {
	return sqldb.Q(sql, append([]any{[]byte(p.ID), p.Service, p.Topic}, more...)...)
}

// Prepare stores a message that nobody sees until [Outbox.Settle] commits it. Use it for work that
// cannot share a transaction with the outbox, such as a call to a payment gateway; where it can,
// [Outbox.Add] is simpler and cheaper. If no decision comes, [Outbox.Check] asks for one.
//
// An id can be prepared once. The message stands outside its key's order, and its delay counts from the commit.
func (o *Outbox) Prepare(ctx context.Context, topic string, msg *message.Message) (Prepared, error) {
	if _, err := o.rows(ctx, topic, []*message.Message{msg}); err != nil {
		return Prepared{}, err
	}
	p := Prepared{Service: o.cfg.Service, Topic: topic, ID: msg.UUID}
	row := queue.Row{Queue: queue.Prepared(p.Service), Topic: topic, Message: envelope.Stamp(ctx, msg), Postponement: queue.Postponement{After: o.cfg.FirstCheck}}
	row.Message.Metadata[envelope.Unordered] = "1"
	if err := envelope.Check(row.Message, o.cfg.MaxPayload); err != nil { // that mark counts too
		return Prepared{}, fmt.Errorf("publish to %s: %w", topic, err)
	}
	return p, o.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		n, err := tx.Exec(ctx, p.query(tx.InsertNew("millrace_decisions (msg_id, service, topic, decision) VALUES ($1, $2, $3, 'unknown')")))
		if err != nil {
			return err
		}
		if n == 0 {
			return fmt.Errorf("%w: %q has been prepared before: settle that one, or use a new id", ErrConflict, p.ID)
		}
		return tx.Do(ctx, queue.InsertQuery(row))
	})
}

// Settle decides a prepared message, even one that has become poison. The first decision is final:
// repeating it does nothing, and the contrary one is [ErrConflict].
func (o *Outbox) Settle(ctx context.Context, topic, id string, decision Decision) error {
	if decision != Commit && decision != Rollback {
		return nil
	}
	p := Prepared{Service: o.cfg.Service, Topic: topic, ID: id}
	return o.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		var was string
		switch err := tx.Get(ctx, p.query("SELECT decision FROM millrace_decisions"+preparedKey+" {lock}"), &was); {
		case errors.Is(err, sql.ErrNoRows):
			return fmt.Errorf("%w: %q of %s", ErrNotPrepared, id, topic)
		case err != nil || was == decision.String():
			return err
		case was != Unknown.String():
			return fmt.Errorf("%w: %q is already %s", ErrConflict, id, was)
		}
		if err := tx.Do(ctx, p.query("UPDATE millrace_decisions SET decision = $4, decided_at = {now}"+preparedKey, decision.String())); err != nil {
			return err
		}
		return o.carryOut(ctx, tx, p, decision)
	})
}

func (o *Outbox) carryOut(ctx context.Context, tx *sqldb.Tx, p Prepared, decision Decision) error {
	entries, err := o.poison.List(ctx, poison.Filter{Reason: poison.Unresolved, Topic: p.Topic, MessageID: p.ID})
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if decision == Rollback {
			return retryIfResolved(o.poison.Discard(ctx, entry.ID))
		}
		if err := o.poison.Replay(ctx, entry.ID); err != nil {
			return retryIfResolved(err)
		}
	}

	msg, err := queue.Take(ctx, tx, queue.Prepared(p.Service), p.Topic, p.ID)
	switch {
	case err != nil:
		return err
	case msg == nil:
		return sqldb.ErrConflict // it has just become poison
	case decision == Rollback:
		return nil
	}
	row := queue.Row{Queue: o.queue, Topic: p.Topic, Message: msg}
	if err := schedule(&row); err != nil {
		return err
	}
	return queue.Insert(ctx, tx, row)
}

func retryIfResolved(err error) error {
	if errors.Is(err, poison.ErrResolved) {
		return sqldb.ErrConflict
	}
	return err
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
