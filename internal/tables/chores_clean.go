package tables

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// The first release deletes inbox records by age alone, even if the history still has their messages.
// It shares the clean-up chore with this code. So this code keeps a copy of each due time that it gives
// the chore, and a due time that differs from the copy shows that the first release has cleaned.
//
// Each name is followed by the service.
const (
	cleanChore   = "clean/"
	cleanCopy    = "clean-copy/"
	cleanedByAge = "cleaned-by-age/" // the last due time that the first release set
)

// InboxCompleteSince returns a time, which is zero if the first release has never cleaned the service's inbox.
// A message that was published after it, and is still in the history, has lost no inbox record.
func (chores) InboxCompleteSince(ctx context.Context, s sqldb.Querier, service string) (time.Time, error) {
	chore, ours, theirs := cleanChore+service, cleanCopy+service, cleanedByAge+service
	at, err := pairs[string, int64](ctx, s, sqldb.Q("SELECT chore, next_at FROM millrace_turns WHERE chore IN ($1, $2, $3)", chore, ours, theirs))
	since := at[theirs]
	if at[chore] != at[ours] {
		since = max(since, at[chore])
	}
	if err != nil || since == 0 {
		return time.Time{}, err
	}
	return time.UnixMicro(since), nil
}

// startClean starts the clean-up chore, and saves the sign of the first release that this overwrites.
func (t chores) startClean(ctx context.Context, tx *sqldb.Tx, service string, interval time.Duration) (bool, error) {
	since, err := t.InboxCompleteSince(ctx, tx.Querier, service)
	if err != nil {
		return false, err
	}
	if ours, err := t.start(ctx, tx, cleanChore+service, interval); err != nil || !ours {
		return false, err
	}
	if !since.IsZero() {
		if err := t.SetProgress(ctx, tx.Querier, cleanedByAge+service, since); err != nil {
			return false, err
		}
	}
	due, err := t.Progress(ctx, tx.Querier, cleanChore+service)
	if err != nil {
		return false, err
	}
	return true, t.SetProgress(ctx, tx.Querier, cleanCopy+service, due)
}
