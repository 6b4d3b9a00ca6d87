package tables

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the statements with which a consumer leases rows and settles them.
// Those that take a token change only the rows that are still leased with it.

// NeverLeased stands in for the token of a row that was never leased.
const NeverLeased int64 = 0

// Readiness is the value of [queue.ReadinessExpression].
type Readiness int

// What a poll can find.
const (
	NothingDue Readiness = iota
	SomethingDue
	QueuePaused
)

// ReadinessExpression is an SQL expression for the poller. Queue names are made of validated names, so they are safe to quote.
func (queue) ReadinessExpression(db *sqldb.DB, name string) string {
	// Each database finds the earliest due time in one index entry, but only with its own wording.
	rows := " FROM millrace_queue WHERE queue = '" + name + "'"
	least := "(SELECT MIN(due_at)" + rows + ")"
	firstDue := db.Pick(least, "(SELECT due_at"+rows+" ORDER BY due_at LIMIT 1)", least)
	return fmt.Sprintf("CASE WHEN %s THEN %d WHEN %s <= {now} THEN %d ELSE %d END", Pauses.expression(name), QueuePaused, firstDue, SomethingDue, NothingDue)
}

// A DueRow has only what a consumer needs to choose among rows.
type DueRow struct {
	ID, Lane int64
	Size     int
	// First says that nobody has claimed the row before, and Expired that its last lease ran out.
	First, Expired    bool
	Expiries, Crashes int
	// ReadyAt is when it first became due, and Now the database's time.
	ReadyAt, Now time.Time
}

// LockDue locks the rows that have been due longest, and skips those that are locked already.
func (queue) LockDue(ctx context.Context, tx *sqldb.Tx, name string, limit int) ([]DueRow, error) {
	q := sqldb.Q("SELECT id, COALESCE(lane, 0), size, lease, takeovers, crashes, ready_at, {now} FROM millrace_queue"+tx.Index("millrace_queue_due")+
		" WHERE queue = $1 AND due_at <= {now} ORDER BY due_at, "+tx.Pick("id", "id + 0", "id")+" LIMIT $2 {trylock}", name, limit)
	var lease, ready, now int64
	return collect(ctx, tx.Querier, q, func(rows *sql.Rows, r *DueRow) error {
		err := rows.Scan(&r.ID, &r.Lane, &r.Size, &lease, &r.Expiries, &r.Crashes, &ready, &now)
		r.First, r.Expired, r.ReadyAt, r.Now = lease == NeverLeased && r.Expiries == 0, lease > 0, time.UnixMicro(ready), time.UnixMicro(now)
		return err
	})
}

// Content is a row's message and its failures.
type Content struct {
	Topic   string
	Message *message.Message
	// Attempts is for [DecodeAttempts].
	Attempts []byte
	LastWait Wait
}

// Load returns the content of those rows that exist.
func (queue) Load(ctx context.Context, s sqldb.Querier, ids sqldb.IDs) (map[int64]Content, error) {
	found := make(map[int64]Content, len(ids))
	q := sqldb.Q(s.Select(queueByID, "r.id, r.topic, r.attempts, r.last_wait, r.msg_id, r.metadata, r.payload"), ids)
	return found, s.Each(ctx, q, func(rows *sql.Rows) error {
		var (
			id                        int64
			c                         Content
			payload                   []byte
			lastWait, msgID, metadata sql.RawBytes
		)
		err := rows.Scan(&id, &c.Topic, &c.Attempts, &lastWait, &msgID, &metadata, &payload)
		c.LastWait, c.Message = decodeWait(lastWait), decodeMessage(msgID, metadata, payload)
		found[id] = c
		return err
	})
}

// CountExpiry notes that the rows' leases have run out.
func (queue) CountExpiry(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "takeovers = takeovers + 1, reason = NULLIF(reason, $2)"), ids, ReasonOverdue))
}

// Lease leases rows that the caller has locked, or renews their leases.
func (queue) Lease(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64, length time.Duration) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "lease = $2, due_at = {now} + $3"), ids, token, length.Microseconds()))
}

// LockLeased locks the rows that are still leased with the token, and returns them.
func (queue) LockLeased(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64) (sqldb.IDs, error) {
	return tx.IDs(ctx, sqldb.Q(tx.Select(queueByID, "r.id")+" AND r.lease = $2 {lock}", ids, token))
}

// DeleteLeased reports whether it deleted any.
func (queue) DeleteLeased(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64) (bool, error) {
	return changed(tx.Exec(ctx, sqldb.Q(tx.Delete(queueByID)+" AND r.lease = $2", ids, token)))
}

// Release gives rows back, to be claimed again in their old place.
func (queue) Release(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "lease = -1, due_at = ready_at, reason = NULLIF(reason, $3)")+" AND r.lease = $2", ids, token, ReasonOverdue))
}

// Postpone gives rows back, to be claimed again later.
func (queue) Postpone(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64, p Postponement) error {
	set := "lease = -1, due_at = {now} + $3, reason = $4, last_wait = $5"
	if p.Attempts != "" {
		set += ", attempts = $6, takeovers = 0, crashes = 0"
	}
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, set)+" AND r.lease = $2",
		ids, token, delayMicros(p.After), p.Reason, sqldb.BytesOrNull(p.Wait.encode()), []byte(p.Attempts)))
}

// MarkOverdue notes that the row's run has passed its timeout. It also leases a row that is new.
func (queue) MarkOverdue(ctx context.Context, tx *sqldb.Tx, id, token int64, lease time.Duration) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_queue SET reason = $3, lease = $2, due_at = {now} + $4 WHERE id = $1 AND lease IN (0, $2)",
		id, token, ReasonOverdue, lease.Microseconds()))
}

// SetCrashes sets how many crashes count against the row, and reports whether that was a change.
func (queue) SetCrashes(ctx context.Context, tx *sqldb.Tx, id, token int64, crashes int) (bool, error) {
	return changed(tx.Exec(ctx, sqldb.Q("UPDATE millrace_queue SET crashes = $3 WHERE id = $1 AND lease = $2", id, token, crashes)))
}

// TakeBackCrash lowers the count by one. It needs no lease.
func (queue) TakeBackCrash(ctx context.Context, tx *sqldb.Tx, id int64) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_queue SET crashes = crashes - 1 WHERE id = $1 AND crashes > 0", id))
}
