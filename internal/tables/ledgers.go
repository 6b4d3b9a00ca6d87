package tables

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Ledgers says what each subscription has got from its transport. Package heal encodes a ledger and its notes.
//
// A note is an addition that waits to be folded in. It is a row of its own, so that storing messages locks and rewrites no ledger.
var Ledgers ledgers

type ledgers struct{}

// Ledger is a row of [Ledgers]. Now is the database's time.
type Ledger struct {
	Queue                   string
	State                   []byte
	CreatedAt, AskedAt, Now int64
}

// Insert makes an empty ledger for each queue that has none. Its first question is due after the usual pause.
func (ledgers) Insert(ctx context.Context, tx *sqldb.Tx, queues []string) error {
	for _, queue := range slices.Sorted(slices.Values(queues)) {
		if err := tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_ledgers (queue, state, created_at, asked_at) VALUES ($1, $2, {now}, {now})"), queue, []byte{})); err != nil {
			return err
		}
	}
	return nil
}

// Lock returns the ledgers of those queues that have one.
func (t ledgers) Lock(ctx context.Context, tx *sqldb.Tx, queues []string) ([]Ledger, error) {
	var q sqldb.Query
	q.SQL = tx.Index("PRIMARY") + " WHERE queue IN (" + listOf(&q, queues) + ") ORDER BY queue {lock}"
	return t.read(ctx, tx.Querier, q)
}

// OfService returns the ledgers of a service's handlers.
func (t ledgers) OfService(ctx context.Context, s sqldb.Querier, service string) ([]Ledger, error) {
	prefix := HandlerQueue(service, "")
	return t.read(ctx, s, sqldb.Q(" WHERE queue > $1 AND queue < $2", prefix, prefix+"~"))
}

func (ledgers) read(ctx context.Context, s sqldb.Querier, q sqldb.Query) ([]Ledger, error) {
	q.SQL = "SELECT queue, state, created_at, asked_at, {now} FROM millrace_ledgers" + q.SQL
	return collect(ctx, s, q, func(rows *sql.Rows, l *Ledger) error {
		return rows.Scan(&l.Queue, &l.State, &l.CreatedAt, &l.AskedAt, &l.Now)
	})
}

// Save replaces a locked ledger.
func (ledgers) Save(ctx context.Context, tx *sqldb.Tx, queue string, state []byte) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_ledgers SET state = $2 WHERE queue = $1", queue, state))
}

// SetAsked notes that locked ledgers have asked now, or with again that they should ask at once.
func (ledgers) SetAsked(ctx context.Context, tx *sqldb.Tx, queues []string, again bool) error {
	if len(queues) == 0 {
		return nil
	}
	q := sqldb.Q("", flag(!again))
	q.SQL = "UPDATE millrace_ledgers" + tx.Index("PRIMARY") + " SET asked_at = {now} * $1 WHERE queue IN (" + listOf(&q, queues) + ")"
	return tx.Do(ctx, q)
}

// Delete removes a ledger and its notes.
func (ledgers) Delete(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q("DELETE FROM millrace_ledgers WHERE queue = $1", queue), sqldb.Q("DELETE FROM millrace_ledger_notes WHERE queue = $1", queue))
}

// AddNote waits for nobody.
func (ledgers) AddNote(ctx context.Context, tx *sqldb.Tx, queue string, note []byte) error {
	return tx.Do(ctx, sqldb.Q("INSERT INTO millrace_ledger_notes (queue, note) VALUES ($1, $2)", queue, note))
}

// TakeNotes reads and deletes the notes of locked ledgers.
func (ledgers) TakeNotes(ctx context.Context, tx *sqldb.Tx, queues []string, take func(queue string, note []byte)) error {
	if len(queues) == 0 {
		return nil
	}
	var q sqldb.Query
	var ids sqldb.IDs
	q.SQL = "SELECT id, queue, note FROM millrace_ledger_notes" + tx.Index("millrace_ledger_notes_queue") + " WHERE queue IN (" + listOf(&q, queues) + ")"
	err := tx.Each(ctx, q, func(rows *sql.Rows) error {
		var id int64
		var queue string
		var note sql.RawBytes
		err := rows.Scan(&id, &queue, &note)
		if ids = append(ids, id); err == nil {
			take(queue, note)
		}
		return err
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	return tx.Do(ctx, sqldb.Q(tx.Delete(sqldb.Table{Name: "millrace_ledger_notes", Key: "id"}), ids))
}

// listOf adds Millrace's own names to a query, and returns their placeholders.
func listOf(q *sqldb.Query, names []string) string {
	places := make([]string, len(names))
	for i, name := range names {
		places[i] = q.Arg(name)
	}
	return strings.Join(places, ", ")
}
