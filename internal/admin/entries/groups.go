package entries

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Group is the poison entries of one handler that failed in the same way.
type Group struct {
	// ID selects the group: see [Selection].
	ID string `json:"id"`
	// Handler is empty for messages that were never sent.
	Handler string        `json:"handler"`
	Topic   string        `json:"topic"`
	Reason  poison.Reason `json:"reason"`
	// Pattern is the error's first line, without what varies from message to message: quoted text, and words with digits.
	// It keeps those that are codes or reasons, such as 503 in "status 503".
	Pattern string `json:"pattern"`
	Count   int    `json:"count"`
	// HeldKeys counts the entries that hold up their key.
	HeldKeys int       `json:"held_keys"`
	First    time.Time `json:"first"`
	// Latest is the newest entry.
	Latest poison.Entry `json:"latest"`
	// Job is a running job that has yet to reach some of the entries.
	Job int64 `json:"job,omitempty"`
}

const maxGroups = 1000

func groupOf(e poison.Entry) Group {
	pattern := patternOf(e.Error)
	sum := sha256.Sum256([]byte(strings.Join([]string{e.Handler, e.Topic, string(e.Reason), pattern}, "\x00")))
	return Group{ID: hex.EncodeToString(sum[:5]), Handler: e.Handler, Topic: e.Topic, Reason: e.Reason, Pattern: pattern, First: e.At}
}

// Groups sorts the selected entries by handler and error, largest group first. Past 1,000 groups,
// the remaining entries share one that has no id, handler or reason.
func (a Admin) Groups(ctx context.Context, s Selection) ([]Group, error) {
	jobOf, err := a.awaitedByJobs(ctx)
	if err != nil {
		return nil, err
	}
	groups, at := []Group{}, map[string]int{}
	for e, err := range Selected(ctx, a.Scope, s) {
		if err != nil {
			return nil, err
		}
		g := groupOf(e)
		if _, seen := at[g.ID]; !seen && len(groups) >= maxGroups {
			g = Group{Pattern: "(other errors)", First: e.At}
		}
		i, seen := at[g.ID]
		if !seen {
			i = len(groups)
			at[g.ID], groups = i, append(groups, g)
		}
		groups[i].Count, groups[i].Job = groups[i].Count+1, cmp.Or(groups[i].Job, jobOf[e.ID])
		if groups[i].Latest = e; e.HoldsKey {
			groups[i].HeldKeys++
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Count, a.Count) })
	return groups, nil
}

// awaitedByJobs maps each entry that a running job has not reached to that job.
func (a Admin) awaitedByJobs(ctx context.Context) (map[int64]int64, error) {
	running, err := tables.Jobs.Running(ctx, a.DB.Pool(), a.Config.Service)
	jobOf := map[int64]int64{}
	for _, j := range running {
		if j.Action == "replay" || j.Action == "discard" {
			ids, _, _ := tables.Jobs.Entries(ctx, a.DB.Pool(), j) // a damaged job must not hide the poison
			for _, id := range ids[min(j.Position(), len(ids)):] {
				jobOf[id] = j.ID
			}
		}
	}
	return jobOf, err
}
