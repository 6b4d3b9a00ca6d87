package admin

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Action is a change that an operator made.
type Action struct {
	ID    int64     `json:"id"`
	At    time.Time `json:"at"`
	Actor string    `json:"actor"`
	// Action is replay, replay_corrected, discard, pause, resume, cancel, commit, rollback,
	// resume_checks, resend, remove, set_ordered or set_unordered.
	Action string `json:"action"`
	// Target is the handler, message or selection, in words.
	Target string `json:"target"`
	// Messages is how many the action changed.
	Messages int `json:"messages"`

	topic string
}

// Audit returns up to limit actions (default 100), newest first. For the next page pass the last
// one's id as before, and 0 for the first.
func (a *Admin) Audit(ctx context.Context, before int64, limit int) ([]Action, error) {
	if before <= 0 {
		before = math.MaxInt64
	}
	return a.actions(ctx, "service = $1 AND action_id = 0 AND id < $2 ORDER BY id DESC LIMIT $3", a.cfg.Service, before, pageSize(limit))
}

func (a *Admin) actions(ctx context.Context, where string, args ...any) ([]Action, error) {
	q := sqldb.Q("SELECT COALESCE(NULLIF(action_id, 0), id), created_at, actor, action, target, messages, COALESCE(topic, '') FROM millrace_audit WHERE "+where, args...)
	return collect(ctx, a.db.Pool(), q, func(rows *sql.Rows, x *Action) error {
		return rows.Scan(&x.ID, micros{&x.At}, &x.Actor, &x.Action, &x.Target, &x.Messages, &x.topic)
	})
}

// collect returns q's rows. None is an empty list, for the sake of JSON.
func collect[T any](ctx context.Context, s sqldb.Session, q sqldb.Query, scan func(*sql.Rows, *T) error) ([]T, error) {
	found := []T{}
	err := s.Each(ctx, q, func(rows *sql.Rows) error {
		var v T
		err := scan(rows, &v)
		found = append(found, v)
		return err
	})
	return found, err
}

// record is an action on its way into the audit log. It may span transactions.
type record struct {
	action, target string
	id             int64 // 0 until it has been written
}

// touched names a message that an action changed.
type touched struct{ topic, id string }

// write records the action in tx, or adds messages to it, and returns its id.
func (a *Admin) write(ctx context.Context, tx *sqldb.Tx, r record, messages ...touched) (id int64, err error) {
	row := func(of int64, count int, m touched) sqldb.Query {
		return sqldb.Q("INSERT INTO millrace_audit (service, action_id, created_at, actor, action, target, messages, topic, msg_id) "+
			"VALUES ($1, $2, {now}, $3, $4, $5, $6, $7, $8)", a.cfg.Service, of, []byte(envelope.Text(a.actor, 200)), r.action,
			[]byte(envelope.Text(r.target, 1000)), count, sqldb.OrNull(m.topic), sqldb.BytesOrNull(envelope.Clip(m.id, envelope.MaxID)))
	}
	if id = r.id; id == 0 {
		id, err = tx.Insert(ctx, row(0, len(messages), touched{}))
	} else {
		err = tx.Do(ctx, sqldb.Q("UPDATE millrace_audit SET messages = messages + $2 WHERE id = $1", id, len(messages)))
	}
	for i := 0; err == nil && i < len(messages); i++ {
		err = tx.Do(ctx, row(id, 1, messages[i]))
	}
	return id, err
}

// change runs fn and records it, in one transaction.
func (a *Admin) change(ctx context.Context, r *record, fn func(context.Context, *sqldb.Tx) ([]touched, error)) error {
	id := r.id
	err := a.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		messages, err := fn(ctx, tx)
		if err == nil {
			id, err = a.write(ctx, tx, *r, messages...)
		}
		return err
	})
	if err == nil {
		r.id = id
	}
	return classify(err)
}
