package tables

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the statements of a backfill. While that is under way, nobody consumes the handler's queue.

// placedDue is the due time of the rows that a backfill has put in their place. It tells them from rows that a forwarder wrote meanwhile.
const placedDue = "1"

// Place queues, in order, those of the messages that it has not placed before. It returns how many those were.
func (q queue) Place(ctx context.Context, tx *sqldb.Tx, name, topic string, messages []*message.Message) (int, error) {
	if len(messages) == 0 {
		return 0, nil
	}
	find := sqldb.Q("", name)
	ids := make([]string, len(messages))
	for i, msg := range messages {
		ids[i] = find.Arg([]byte(msg.UUID))
	}
	// Written as expressions, the queue and the due time cannot lead a planner to walk the whole queue.
	find.SQL = "SELECT msg_id, 1 FROM millrace_queue" + tx.Index("millrace_queue_msg") + " WHERE msg_id IN (" + strings.Join(ids, ", ") + ") AND " +
		tx.Pick("queue", "queue || ''", "+queue") + " = $1 AND due_at + 0 = " + placedDue
	placed, err := pairs[string, bool](ctx, tx.Querier, find)
	if err != nil {
		return 0, err
	}
	var rows []Row
	for _, msg := range messages {
		if !placed[msg.UUID] {
			row := NewRow(name, topic, msg)
			row.placed, placed[msg.UUID] = true, true
			rows = append(rows, row)
		}
	}
	return len(rows), q.Insert(ctx, tx, rows...)
}

// TakeUnplaced removes a page of the oldest rows that [queue.Place] did not write, and returns their messages. It reports whether any are left.
//
// It leaves a saga's timer, which would lose its time. It also leaves what is in use by an instance that
// was not stopped when its subscription was removed: a lane whose holder has been deleted would wait for ever.
func (q queue) TakeUnplaced(ctx context.Context, tx *sqldb.Tx, name string) (page []*message.Message, more bool, err error) {
	var ids sqldb.IDs
	bytes := 0
	oldest := func(where string) string {
		return "SELECT * FROM (SELECT id, size, " + trueDue + " AS due FROM millrace_queue r" + tx.Index("millrace_queue_due") + " WHERE queue = $1 AND " + where +
			" AND reason IS NULL AND lease = 0 AND " + holderOf(tx.DB, "r.lane") + " IS NULL ORDER BY due_at, " + tx.Pick("id", "id + 0", "id") + " LIMIT $2) p"
	}
	both := oldest("due_at > "+placedDue+" AND turn IS NULL") + " UNION ALL " + oldest("due_at < 0")
	err = tx.Each(ctx, sqldb.Q("SELECT id, size FROM ("+both+") u ORDER BY due, id LIMIT $2", name, pageRows+1), func(rows *sql.Rows) error {
		var id int64
		var size int
		err := rows.Scan(&id, &size)
		if more = len(ids) == pageRows || bytes >= pageBytes; !more {
			ids, bytes = append(ids, id), bytes+size
		}
		return err
	})
	if err != nil || len(ids) == 0 {
		return nil, false, err
	}
	loaded, err := q.Load(ctx, tx.Querier, ids)
	if err != nil {
		return nil, false, err
	}
	for _, id := range ids {
		if content, ok := loaded[id]; ok {
			page = append(page, content.Message)
		}
	}
	return page, more, tx.Do(ctx, sqldb.Q(tx.Delete(queueByID), ids))
}

// LastID returns the highest id of any row, or 0.
func (queue) LastID(ctx context.Context, s sqldb.Querier) (id int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COALESCE(MAX(id), 0) FROM millrace_queue"), &id)
	return id, err
}

// MaybeSending looks at the next rows after an id, up to last. It returns the lease of each that is a topic's message
// in any outbox, and leased or due. It also returns the id to go on from.
func (queue) MaybeSending(ctx context.Context, s sqldb.Querier, topic string, after, last int64) (leases map[int64]int64, next int64, err error) {
	leases, next = map[int64]int64{}, last
	q := sqldb.Q(fmt.Sprintf("SELECT id, lease, CASE WHEN topic = $1 AND queue LIKE '%s/%%' AND (lease > 0 OR due_at <= {now}) THEN 1 ELSE 0 END "+
		"FROM millrace_queue%s WHERE id > $2 AND id <= $3 ORDER BY id LIMIT %d", KindOutbox, s.Index("PRIMARY"), pageScan), topic, after, last)
	err = s.Each(ctx, q, func(rows *sql.Rows) error {
		var lease int64
		var chosen bool
		err := rows.Scan(&next, &lease, &chosen)
		if chosen {
			leases[next] = lease
		}
		return err
	})
	return leases, next, err
}

// A LeaseState is what [queue.TryLockLeases] knows of a row.
type LeaseState struct {
	// Busy says that another transaction has locked the row. Then the other fields are not set.
	Busy  bool
	Token int64
	// Due says, of a leased row, that its lease has run out.
	Due bool
}

// TryLockLeases locks those of the rows that it can, and describes all that exist.
func (queue) TryLockLeases(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs) (map[int64]LeaseState, error) {
	existing, err := tx.IDs(ctx, sqldb.Q(tx.Select(queueByID, "r.id")+" AND "+notKeeper, ids))
	if err != nil {
		return nil, err
	}
	states := map[int64]LeaseState{}
	for _, id := range existing {
		states[id] = LeaseState{Busy: true}
	}
	return states, tx.Each(ctx, sqldb.Q(tx.Select(queueByID, "r.id, r.lease, "+claimable)+" AND "+notKeeper+" {trylock}", ids), func(rows *sql.Rows) error {
		var id int64
		var state LeaseState
		err := rows.Scan(&id, &state.Token, &state.Due)
		states[id] = state
		return err
	})
}
