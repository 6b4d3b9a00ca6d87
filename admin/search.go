package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/poison"
)

const (
	maxFound = 100
	// recentRows is how far back the queue is searched by a column that it has no index on.
	// Such an index would slow every publish.
	recentRows = 50_000
)

// Search returns the messages whose id or key is text: those with the id, and then up to 100 with
// the key, newest first. By key it looks in the history, the open poison and the newest 50,000
// waiting messages.
func (a *Admin) Search(ctx context.Context, text string) ([]Summary, error) {
	found := []Summary{}
	if text == "" {
		return found, nil
	}
	logs, err := a.Trace(ctx, text)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	for _, l := range logs {
		found = append(found, Summary{ID: l.ID, Topic: l.Topic, Key: l.Key, State: l.State, CommittedAt: l.CommittedAt})
	}
	entries, err := a.poison.List(ctx, poison.Filter{Key: text, Limit: maxFound})
	if err != nil {
		return nil, fmt.Errorf("search: %w", err)
	}
	var dead []Summary
	for _, e := range entries {
		dead = append(dead, Summary{ID: e.MessageID, Topic: e.Topic, Key: e.Key, State: Dead, CommittedAt: e.At})
	}
	keyed, err := a.summaries(ctx, "msg_key", text, dead...)
	if err != nil {
		return nil, fmt.Errorf("search: %w", err)
	}
	return append(found, slices.DeleteFunc(keyed, func(s Summary) bool { return s.ID == text })...), nil
}

// summaries adds to known the waiting and sent messages whose column, msg_key or cause_id, has the value.
func (a *Admin) summaries(ctx context.Context, column, value string, known ...Summary) ([]Summary, error) {
	var floor int64
	err := a.db.Pool().Get(ctx, sqldb.Q("SELECT COALESCE((SELECT id FROM millrace_queue ORDER BY id DESC LIMIT 1 OFFSET $1), 0)", recentRows), &floor)
	if err != nil {
		return nil, err
	}
	waiting, err := a.waitingIn(ctx, "PRIMARY", "id > $1 AND "+column+" = $2 ORDER BY id DESC LIMIT $3", floor, []byte(value), maxFound)
	if err != nil {
		return nil, err
	}
	for _, w := range waiting {
		if w.State != "" {
			known = append(known, w.Summary)
		}
	}
	q := sqldb.Q("SELECT msg_id, topic, COALESCE(msg_key, ''), created_at FROM millrace_history WHERE "+column+" = $1 ORDER BY sent_at DESC LIMIT $2", []byte(value), maxFound)
	sent, err := collect(ctx, a.db.Pool(), q, func(rows *sql.Rows, s *Summary) error {
		s.State = Sent
		return rows.Scan(&s.ID, &s.Topic, &s.Key, micros{&s.CommittedAt})
	})
	if err != nil {
		return nil, err
	}

	// Of one message's copies, the first found has the state that matters and the last the earliest time.
	found, at := []Summary{}, map[touched]int{}
	for _, s := range slices.Concat(known, sent) {
		if i, seen := at[touched{s.Topic, s.ID}]; seen {
			found[i].CommittedAt = s.CommittedAt
		} else {
			at[touched{s.Topic, s.ID}], found = len(found), append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b Summary) int { return cmp.Or(b.CommittedAt.Compare(a.CommittedAt), cmp.Compare(b.ID, a.ID)) })
	return found[:min(len(found), maxFound)], nil
}
