package queue

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const (
	// turnReach is how many ids before its bookmark the search of a turn begins, for rows that commit late.
	turnReach = 1000
	// Each bookmark costs a statement in each round. So beyond fewBookmarks only a turn that fills a search gets one.
	fewBookmarks, maxBookmarks = 32, 1000
	// tenantClaims is how many claims of an outbox's round may go to the next tenant of a topic, and not to the next topic.
	tenantClaims = 8
)

// turns goes through the turns of a backlog, round after round.
type turns struct {
	round  []tables.Turns // what is left of it
	filled int            // how many searches of this round were full
	// bookmarks has the first id that the last search of each turn has found. It is nil unless there is an old snapshot.
	bookmarks map[int64]int64
}

// beginRound leaves out the rows below minID if there is an old snapshot.
func (t *turns) beginRound(ranges []tables.Turns, minID int64, oldSnapshot bool) {
	if t.round, t.filled = ranges, 0; !oldSnapshot {
		t.bookmarks = nil
		return
	}
	if t.bookmarks == nil || len(t.bookmarks) > maxBookmarks {
		t.bookmarks = map[int64]int64{}
	}
	marked := slices.Sorted(maps.Keys(t.bookmarks))
	t.round = nil
	for _, rest := range ranges {
		rest.MinID = minID
		for _, turn := range marked {
			if turn <= rest.After || turn >= rest.Before {
				continue
			}
			before := rest
			before.Before = turn
			t.round = append(t.round, before)
			rest.After, rest.StartID = turn-1, max(rest.MinID, t.bookmarks[turn]-turnReach)
		}
		t.round = append(t.round, rest)
	}
}

// pass takes what a search of the round's first range has found. After a full search, the round goes on with the next turn.
func (t *turns) pass(rows []tables.DueRow, full bool) {
	if full {
		t.round[0].After, t.round[0].StartID, t.filled = rows[len(rows)-1].Turn, 0, t.filled+1
	} else {
		t.round = t.round[1:]
	}
	if t.bookmarks == nil {
		return
	}
	for _, row := range slices.Backward(rows) {
		if _, marked := t.bookmarks[row.Turn]; marked || len(t.bookmarks) < fewBookmarks || full && row.Turn == t.round[0].After {
			t.bookmarks[row.Turn] = row.ID
		}
	}
}

// lockNext searches the next range of an outbox's round. A row that it misses waits only until it is among the oldest.
func (t *turns) lockNext(ctx context.Context, tx *sqldb.Tx, queue string, limit int) ([]tables.DueRow, error) {
	rows, err := tables.Queue.LockTurns(ctx, tx, queue, t.round[0], limit)
	if t.pass(rows, len(rows) == limit); len(rows) == limit && t.filled > tenantClaims {
		t.round[0].After = tables.LastOfTopic(t.round[0].After)
	}
	return rows, err
}
