package queue

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Cancel deletes a queue's rows of one message that are outside any order and were never claimed.
// It reads without locking and deletes by primary key, because s is a business transaction.
func Cancel(ctx context.Context, s sqldb.Session, queue, topic, id string) (deleted, left int, err error) {
	ids, err := find(ctx, s, queue, topic, id)
	if err != nil || len(ids) == 0 {
		return 0, 0, err
	}
	// Look again before deleting: a delete locks even a row that it then leaves, and the forwarder would wait.
	free, err := s.IDs(ctx, sqldb.Q(s.Select(Rows, "r.id")+" AND r.lease = 0 AND r.lane IS NULL", ids))
	if err != nil || len(free) == 0 {
		return 0, len(ids), err
	}
	n, err := s.Exec(ctx, sqldb.Q(s.Delete(Rows)+" AND r.lease = 0", free))
	return int(n), len(ids) - int(n), err
}

// Take removes a message from a queue that is not ordered, whoever has leased it. It returns nil if there is none.
func Take(ctx context.Context, tx *sqldb.Tx, queue, topic, id string) (*message.Message, error) {
	ids, err := find(ctx, tx.Session, queue, topic, id)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	row := []*Delivery{{ID: ids[0]}}
	if err := load(ctx, tx.Session, row); err != nil {
		return nil, err
	}
	if n, err := tx.Exec(ctx, sqldb.Q(tx.Delete(Rows), idsOf(row))); err != nil || n == 0 {
		return nil, err
	}
	return row[0].Message, nil
}

func find(ctx context.Context, s sqldb.Session, queue, topic, id string) (sqldb.IDs, error) {
	// Written as an expression, the queue's name cannot lead a planner to walk the whole queue.
	return s.IDs(ctx, sqldb.Q("SELECT id FROM millrace_queue"+s.Index("millrace_queue_msg")+
		" WHERE msg_id = $1 AND "+s.Pick("queue", "queue || ''", "+queue")+" = $2 AND topic = $3", []byte(id), queue, topic))
}
