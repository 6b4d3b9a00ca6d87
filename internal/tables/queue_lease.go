package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the statements with which a consumer leases rows and settles them.
// Those that take a token change only the rows that are still leased with it.

// NeverLeased stands in for the token of a row that was never leased.
const NeverLeased int64 = 0

// claimable is the SQL for: the row is due, and no consumer has it.
const (
	claimable = "due_at <= {now} AND " + unleased
	unleased  = "COALESCE(leased_until, 0) <= {now}"
)

// These are the values of [queue.FirstDueExpression] that are not a time.
const (
	NothingDue  int64 = -1
	QueuePaused int64 = -2
)

// DueTimes is a range of due times. It includes From, and not Until. An Until of 0 is no end.
type DueTimes struct {
	From, Until int64
	// Lined chooses the rows in the tenants' lines, in place of all others.
	Lined bool
}

// stored returns the range as the table has it, and what was taken off.
func (d DueTimes) stored() (from, until, shift int64) {
	if d.Lined {
		return d.From - lineShift, cmp.Or(d.Until, lineShift) - lineShift, lineShift
	}
	return d.From, cmp.Or(d.Until, never), 0
}

// FirstDueExpression is an SQL expression for the due time of the first row in the range that can be claimed. Only a range that is not lined reports a pause.
// Queue names are made of validated names, so they are safe to quote.
func (queue) FirstDueExpression(db *sqldb.DB, q *sqldb.Query, name string, in DueTimes) string {
	from, until, shift := in.stored()
	first := fmt.Sprintf("COALESCE((SELECT due_at + %d FROM millrace_queue%s WHERE queue = '%s' AND due_at >= %s AND due_at < %s AND %s ORDER BY due_at LIMIT 1), %d)",
		shift, db.Index("millrace_queue_due"), name, q.Arg(from), q.Arg(until), claimable, NothingDue)
	if in.Lined {
		return first
	}
	return fmt.Sprintf("CASE WHEN %s THEN %d ELSE %s END", Pauses.expression(name), QueuePaused, first)
}

// A DueRow has only what a consumer needs to choose among rows.
type DueRow struct {
	ID, Lane, Turn, Tenant, Due int64
	Size                        int
	// Lined says that it is in its tenant's line.
	Lined bool
	// First says that nobody has claimed the row before, and Expired that its last lease ran out.
	First, Expired    bool
	Expiries, Crashes int
	// ReadyAt is when it first became due, and Now the database's time.
	ReadyAt, Now time.Time
}

// LockDue locks the rows in the range that have been due longest. It skips those that are locked already.
func (q queue) LockDue(ctx context.Context, tx *sqldb.Tx, name string, in DueTimes, limit int) ([]DueRow, error) {
	from, until, _ := in.stored()
	return q.lock(ctx, tx, dueSearch(tx.DB, "millrace_queue_due", "queue = $1 AND due_at >= $3 AND due_at < $4", "due_at", name, limit, from, until), limit)
}

// LockTurns is [queue.LockDue] for the rows of the first turns in the range.
func (q queue) LockTurns(ctx context.Context, tx *sqldb.Tx, name string, turns Turns, limit int) ([]DueRow, error) {
	return q.lock(ctx, tx, turnSearch(tx.DB, name, turns, limit), limit)
}

// PeekTurns is [queue.LockTurns] with no lock, and so with no write. The rows have only their id and turn.
func (queue) PeekTurns(ctx context.Context, tx *sqldb.Tx, name string, turns Turns, limit int) ([]DueRow, error) {
	q := turnSearch(tx.DB, name, turns, limit)
	q.SQL = "SELECT id, turn" + q.SQL
	return collect(ctx, tx.Querier, q, func(rows *sql.Rows, r *DueRow) error { return rows.Scan(&r.ID, &r.Turn) })
}

// LockListed locks up to limit of the rows, if they are still due. It skips those that are locked already.
func (queue) LockListed(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, limit int) ([]DueRow, error) {
	return dueRows(ctx, tx, sqldb.Q(tx.Select(queueByID, dueColumns)+" AND due_at + 0 <= {now} AND "+unleased+" LIMIT $2 {trylock}", sqldb.Ints(ids), limit))
}

const dueColumns = "id, COALESCE(lane, 0), COALESCE(turn, 0), COALESCE(tenant, 0), due_at, size, lease, takeovers, crashes, ready_at, {now}"

func turnSearch(db *sqldb.DB, name string, turns Turns, limit int) sqldb.Query {
	start := db.Pick("turn >= $3", "(turn, id + 0) >= ($3, $5) AND id + 0 >= $6", "turn >= $3")
	return dueSearch(db, "millrace_queue_turn", unindexedQueue(db)+" = $1 AND "+start+" AND turn < $4", "turn", name, limit, turns.After+1, turns.Before, turns.StartID, turns.MinID)
}

// dueSearch returns a query from its FROM on.
func dueSearch(db *sqldb.DB, index, where, order string, args ...any) sqldb.Query {
	return sqldb.Q(" FROM millrace_queue"+db.Index(index)+" WHERE "+where+" AND "+claimable+" ORDER BY "+order+", "+db.Pick("id", "id + 0", "id")+" LIMIT $2", args...)
}

func (q queue) lock(ctx context.Context, tx *sqldb.Tx, search sqldb.Query, limit int) (locked []DueRow, err error) {
	if tx.Dialect() != sqldb.MySQL {
		return dueRows(ctx, tx, sqldb.Q("SELECT "+dueColumns+search.SQL+" {trylock}", search.Args...))
	}
	// MySQL keeps a lock on each index entry that a locking search passes, so it would hold up the consumers that have those rows.
	for passed := 0; err == nil && len(locked) < limit; passed += limit {
		var ids sqldb.IDs
		if ids, err = tx.IDs(ctx, sqldb.Q(fmt.Sprintf("SELECT id%s OFFSET %d", search.SQL, passed), search.Args...)); len(ids) == 0 {
			break
		}
		var rows []DueRow
		// A row that has committed since can push the rows of an earlier page into this one.
		rows, err = q.LockListed(ctx, tx, slices.DeleteFunc(ids, Among(locked)), limit-len(locked))
		if locked = append(locked, rows...); len(ids) < limit {
			break
		}
	}
	return locked, err
}

// Among returns a test for the ids of the rows.
func Among(rows []DueRow) func(id int64) bool {
	ids := make(map[int64]bool, len(rows))
	for _, row := range rows {
		ids[row.ID] = true
	}
	return func(id int64) bool { return ids[id] }
}

func dueRows(ctx context.Context, tx *sqldb.Tx, q sqldb.Query) ([]DueRow, error) {
	var lease, ready, now int64
	return collect(ctx, tx.Querier, q, func(rows *sql.Rows, r *DueRow) error {
		err := rows.Scan(&r.ID, &r.Lane, &r.Turn, &r.Tenant, &r.Due, &r.Size, &lease, &r.Expiries, &r.Crashes, &ready, &now)
		r.First, r.Expired, r.ReadyAt, r.Now = lease == NeverLeased && r.Expiries == 0, lease > 0, time.UnixMicro(ready), time.UnixMicro(now)
		if r.Lined = r.Due < 0; r.Lined {
			r.Due += lineShift
		}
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
	// Number is that of package heal, or 0.
	Number int64
	// CancelAsked says that an operator has cancelled the message.
	CancelAsked bool
}

// Load returns the content of those rows that exist.
func (queue) Load(ctx context.Context, s sqldb.Querier, ids sqldb.IDs) (map[int64]Content, error) {
	found := make(map[int64]Content, len(ids))
	q := sqldb.Q(s.SelectJoined(queueByID, "r.id, r.cancelled_at IS NOT NULL, COALESCE(r.number, 0), r.topic, r.attempts, r.last_wait, r.msg_id, "+metadataOfRow+", "+payloadOfRow, withLog(s.DB)), ids)
	return found, s.Each(ctx, q, func(rows *sql.Rows) error {
		var (
			id                        int64
			c                         Content
			payload                   []byte
			lastWait, msgID, metadata sql.RawBytes
		)
		err := rows.Scan(&id, &c.CancelAsked, &c.Number, &c.Topic, &c.Attempts, &lastWait, &msgID, &metadata, &payload)
		c.LastWait, c.Message = decodeWait(lastWait), decodeMessage(msgID, metadata, payload)
		found[id] = c
		return err
	})
}

// CountExpiry notes that the rows' leases have run out.
func (queue) CountExpiry(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "takeovers = takeovers + 1, reason = NULLIF(reason, $2), "+runIsOver), ids, ReasonOverdue))
}

// Lease leases due rows that the caller has locked. It changes no index, so the rows keep their place.
func (queue) Lease(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64, length time.Duration) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "lease = $2, leased_until = {now} + $3"), ids, token, length.Microseconds()))
}

// Renew is [queue.Lease] for rows that take a while, or are parked. It moves them out of the way of claims.
func (queue) Renew(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64, length time.Duration) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "lease = $2, due_at = {now} + $3, "+outOfLine), ids, token, length.Microseconds()))
}

// outOfLine goes with each change of a due time. From then on, that time alone says when the row can be claimed.
const outOfLine = "leased_until = NULL, turn = NULL"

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
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "lease = -1, reason = NULLIF(reason, $3), "+dueInOldPlace+", "+runIsOver)+" AND r.lease = $2", ids, token, ReasonOverdue))
}

// Postpone gives rows back, to be claimed again later.
func (queue) Postpone(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs, token int64, p Postponement) error {
	set := "lease = -1, " + dueAfterPause + ", reason = $4, last_wait = $5, " + outOfLine + ", " + runIsOver
	if p.Attempts != "" {
		set += ", attempts = $6, takeovers = 0, crashes = 0"
	}
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, set)+" AND r.lease = $2",
		ids, token, delayMicros(p.After), p.Reason, sqldb.BytesOrNull(p.Wait.encode()), []byte(p.Attempts)))
}

// SetCrashes sets how many crashes count against the row, and reports whether that was a change.
func (queue) SetCrashes(ctx context.Context, tx *sqldb.Tx, id, token int64, crashes int) (bool, error) {
	return changed(tx.Exec(ctx, sqldb.Q("UPDATE millrace_queue SET crashes = $3 WHERE id = $1 AND lease = $2", id, token, crashes)))
}

// TakeBackCrash lowers the count by one. It needs no lease.
func (queue) TakeBackCrash(ctx context.Context, tx *sqldb.Tx, id int64) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_queue SET crashes = crashes - 1 WHERE id = $1 AND crashes > 0", id))
}
