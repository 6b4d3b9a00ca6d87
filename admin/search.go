package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

const (
	maxFound = 100
	// recentRows is how many of the newest waiting messages are searched by key or cause.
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
	keyed, err := a.summaries(ctx, tables.ByKey, text, dead...)
	if err != nil {
		return nil, fmt.Errorf("search: %w", err)
	}
	return append(found, slices.DeleteFunc(keyed, func(s Summary) bool { return s.ID == text })...), nil
}

// summaries adds to known the waiting and sent messages whose link has the value.
func (a *Admin) summaries(ctx context.Context, link tables.Link, value string, known ...Summary) ([]Summary, error) {
	waiting, err := tables.Queue.Linked(ctx, a.db.Pool(), link, value, recentRows, maxFound)
	if err != nil {
		return nil, err
	}
	for _, row := range waiting {
		if w := waitingOf(row); w.State != "" {
			known = append(known, w.Summary)
		}
	}
	history, err := tables.History.Linked(ctx, a.db.Pool(), link, value, maxFound)
	if err != nil {
		return nil, err
	}
	sent := convert(history, func(row tables.Sent) Summary {
		return Summary{ID: row.MessageID, Topic: row.Topic, Key: row.Key, State: Sent, CommittedAt: row.CreatedAt}
	})

	// Of one message's copies, the first found has the state that matters and the last the earliest time.
	found, at := []Summary{}, map[touched]int{}
	for _, s := range slices.Concat(known, sent) {
		ref := touched{Topic: s.Topic, ID: s.ID}
		if i, seen := at[ref]; seen {
			found[i].CommittedAt = s.CommittedAt
		} else {
			at[ref], found = len(found), append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b Summary) int { return cmp.Or(b.CommittedAt.Compare(a.CommittedAt), cmp.Compare(b.ID, a.ID)) })
	return found[:min(len(found), maxFound)], nil
}
