package poisonstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file decides a prepared message, which may be in its queue or, once its checks have run out, in the poison store.

// The errors that package outbox exports.
var (
	ErrConflict    = errors.New("conflict over a prepared message")
	ErrNotPrepared = errors.New("no such prepared message")
)

// Settle stores the decision, and moves the message to the outbox or drops it. The first decision is final.
func Settle(ctx context.Context, tx *sqldb.Tx, p tables.Prepared, decision, by string) error {
	switch was, err := tables.Decisions.Lock(ctx, tx, p); {
	case errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("%w: %q of %s", ErrNotPrepared, p.ID, p.Topic)
	case err != nil || was == decision:
		return err
	case was != tables.Undecided:
		return fmt.Errorf("%w: %q is already %s", ErrConflict, p.ID, strings.ReplaceAll(was, "_", " "))
	}
	if err := tables.Decisions.Decide(ctx, tx.Querier, p, decision, by); err != nil {
		return err
	}

	entry, err := Unresolved(ctx, tx.Querier, p)
	switch {
	case err != nil:
		return err
	case entry != 0 && decision == tables.RolledBack:
		return retryIfResolved(Discard(ctx, tx, p.Service, entry))
	case entry != 0:
		if err := Replay(ctx, tx, p.Service, entry, nil); err != nil {
			return retryIfResolved(err)
		}
	}

	taken, err := tables.Queue.Take(ctx, tx, tables.PreparedQueue(p.Service), p.Topic, p.ID)
	msg := taken.Message
	if msg == nil {
		return cmp.Or(err, sqldb.ErrConflict) // it has just become poison
	}
	if err := tables.Decisions.KeepChecks(ctx, tx.Querier, p, taken.Attempts, msg.Metadata[envelope.Key]); err != nil || decision == tables.RolledBack {
		return err
	}
	row := tables.NewRow(tables.OutboxQueue(p.Service), p.Topic, msg)
	if err := row.Schedule(); err != nil {
		return err
	}
	return tables.Queue.Insert(ctx, tx, row)
}

// Unresolved returns the open poison entry of a message whose checks have run out, or 0.
func Unresolved(ctx context.Context, s sqldb.Querier, p tables.Prepared) (entry int64, err error) {
	entries, err := tables.Poison.List(ctx, s, tables.EntryFilter{Service: p.Service, State: tables.Open, Reason: tables.ReasonUnresolved, Topic: p.Topic, MessageID: p.ID}, 1)
	if len(entries) == 0 {
		return 0, err
	}
	return entries[0].ID, err
}

// retryIfResolved starts the transaction again if an operator has just resolved the entry.
func retryIfResolved(err error) error {
	if errors.Is(err, ErrResolved) {
		return sqldb.ErrConflict
	}
	return err
}
