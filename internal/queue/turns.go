package queue

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// turnReach is how many ids before its bookmark the search of a topic begins, for rows that commit late.
// A row that it misses waits only until it is among the oldest.
const turnReach = 1000

// turns lets the topics of a backlog take turns.
type turns struct {
	round []tables.Turns // those that have not had a claim since the oldest rows had one
	// bookmarks has the last id that each topic's turn has locked. It is nil unless there is an old snapshot,
	// because each bookmark costs a statement in each round.
	bookmarks map[int64]int64
}

// beginRound is called when the oldest rows have filled a claim.
func (t *turns) beginRound(queue string, oldest []tables.DueRow, oldSnapshot bool) {
	t.round = tables.OtherTurns(queue, oldest[0].Turn)
	if !oldSnapshot {
		t.bookmarks = nil
		return
	}
	if t.bookmarks == nil {
		t.bookmarks = map[int64]int64{}
	}
	marked := slices.Sorted(maps.Keys(t.bookmarks))
	var round []tables.Turns
	for _, rest := range t.round {
		rest.MinID = oldest[0].ID - turnReach
		for _, turn := range marked {
			if turn <= rest.After || turn >= rest.Before {
				continue
			}
			before := rest
			before.Before = turn
			round = append(round, before)
			rest.After, rest.StartID = turn-1, max(rest.MinID, t.bookmarks[turn]-turnReach)
		}
		round = append(round, rest)
	}
	t.round = round
}

// lockNext searches the next range of a round that has not ended.
func (t *turns) lockNext(ctx context.Context, tx *sqldb.Tx, queue string, limit int) (rows []tables.DueRow, err error) {
	if rows, err = tables.Queue.LockTurns(ctx, tx, queue, t.round[0], limit); len(rows) == limit {
		t.round[0].After, t.round[0].StartID = rows[limit-1].Turn, 0
	} else {
		t.round = t.round[1:]
	}
	if t.bookmarks != nil {
		for _, row := range rows {
			t.bookmarks[row.Turn] = row.ID
		}
	}
	return rows, err
}
