package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file removes and changes rows without leasing them.

// Cancel deletes a queue's rows of one message that are outside any order and were never claimed.
// It reads without locking and deletes by primary key, because s is a business transaction.
func (q queue) Cancel(ctx context.Context, s sqldb.Querier, name, topic, id string) (deleted, left int, err error) {
	ids, err := q.find(ctx, s, name, topic, id)
	if err != nil || len(ids) == 0 {
		return 0, 0, err
	}
	// Look again before deleting: a delete locks even a row that it then leaves, and the forwarder would wait.
	free, err := s.IDs(ctx, sqldb.Q(s.Select(queueByID, "r.id")+" AND r.lease = 0 AND COALESCE(r.lane, 0) <= 0", ids))
	if err != nil || len(free) == 0 {
		return 0, len(ids), err
	}
	n, err := s.Exec(ctx, sqldb.Q(s.Delete(queueByID)+" AND r.lease = 0", free))
	return int(n), len(ids) - int(n), err
}

// Take removes a message from a queue that is not ordered, whoever has leased it. The message is nil if there is none.
func (q queue) Take(ctx context.Context, tx *sqldb.Tx, name, topic, id string) (Content, error) {
	ids, err := q.find(ctx, tx.Querier, name, topic, id)
	if err != nil || len(ids) == 0 {
		return Content{}, err
	}
	content, err := q.Load(ctx, tx.Querier, ids[:1])
	if err != nil {
		return Content{}, err
	}
	if deleted, err := changed(tx.Exec(ctx, sqldb.Q(tx.Delete(queueByID), ids[:1]))); !deleted {
		return Content{}, err
	}
	return content[ids[0]], nil
}

// MakeDue ends the wait of a message that nobody has leased, and reports whether it had one.
func (q queue) MakeDue(ctx context.Context, tx *sqldb.Tx, name, topic, id string) (bool, error) {
	ids, err := q.find(ctx, tx.Querier, name, topic, id)
	if err != nil || len(ids) == 0 {
		return false, err
	}
	tx.Wake(name)
	return changed(tx.Exec(ctx, sqldb.Q(tx.Update(queueByID, "due_at = {now}, ready_at = {now}")+" AND r.lease <= 0 AND r.due_at > {now} AND r.due_at < $2", ids, never)))
}

func (queue) find(ctx context.Context, s sqldb.Querier, name, topic, id string) (sqldb.IDs, error) {
	return s.IDs(ctx, sqldb.Q("SELECT id FROM millrace_queue"+s.Index("millrace_queue_msg")+
		" WHERE msg_id = $1 AND "+unindexedQueue(s.DB)+" = $2 AND topic = $3", []byte(id), name, topic))
}

// unindexedQueue is the queue's name as an expression, which cannot lead a planner to walk the whole queue.
func unindexedQueue(db *sqldb.DB) string { return db.Pick("queue", "queue || ''", "+queue") }

// DropOld deletes the rows that nobody has read within a time from the queues of a topic's subscriptions. They must have no keys.
func (queue) DropOld(ctx context.Context, tx *sqldb.Tx, topic string, age time.Duration) error {
	ids, err := tx.IDs(ctx, sqldb.Q("SELECT r.id FROM millrace_subscriptions s JOIN millrace_queue r"+tx.Index("millrace_queue_due")+
		" ON r.queue = s.queue WHERE s.topic = $1 AND r.due_at < {now} - $2 LIMIT 1000", topic, age.Microseconds()))
	if err != nil || len(ids) == 0 {
		return err
	}
	return tx.Do(ctx, sqldb.Q(tx.Delete(queueByID), ids))
}

// Empty passes all rows of a queue, due or not, to keep in order and in batches, and deletes each batch
// once keep has returned nil. The queue's consumers must have stopped.
func (q queue) Empty(ctx context.Context, s sqldb.Querier, name string, keep func([]Content) error) error {
	for {
		var ids sqldb.IDs
		room := 8 << 20
		err := s.Each(ctx, sqldb.Q("SELECT id, size FROM millrace_queue WHERE queue = $1 ORDER BY id LIMIT 500", name), func(rows *sql.Rows) error {
			var id int64
			var size int
			err := rows.Scan(&id, &size)
			if room > 0 {
				ids, room = append(ids, id), room-size
			}
			return err
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		loaded, err := q.Load(ctx, s, ids)
		if err != nil {
			return err
		}
		var batch []Content
		for _, id := range ids {
			if content, ok := loaded[id]; ok { // else it was finished meanwhile
				batch = append(batch, content)
			}
		}
		if err := keep(batch); err != nil {
			return err
		}
		if err := s.Do(ctx, sqldb.Q(s.Delete(queueByID), ids)); err != nil {
			return err
		}
	}
}
