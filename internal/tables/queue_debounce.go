package tables

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// A debounced message is a row of the outbox that is due one window after its publish. The rows that may replace each other are a group.
// Their lane is minus a hash of the group, so the index of lanes finds them and other messages pay for no further index. This is a stored format.
//
// Such a row is never leased. The claim that meets it ends its window: see [queue.EndWindows].

const (
	// One claim reads at most this much of its groups.
	debounceRows, debounceBytes = 5000, 16 << 20
	// debouncePause is how long the due rows of a group step aside while another transaction has one of its rows.
	debouncePause = 100 * time.Millisecond
)

// IsDebounced reports whether a row with this lane waits for the end of its window.
func IsDebounced(lane int64) bool { return lane < 0 }

// debounce puts the row in its group, if the message asks for that.
func (r *Row) debounce() error {
	m := r.Message.Metadata
	key, window, err := envelope.TakeDebounce(m)
	if window == 0 {
		return err
	}
	if r.After > 0 || !r.At.IsZero() {
		return fmt.Errorf("%w: a debounced message is sent when its window ends, so it takes no delay: remove outbox.After or outbox.At", envelope.ErrInvalid)
	}
	// A message must not replace one that is meant for other handlers, such as another event of its stream, or for another tenant.
	group := fmt.Sprintf("%q", []string{key, m[envelope.Tag], m[envelope.RoutingKey], m[envelope.Tenant]})
	r.Lane, r.After, m[envelope.Unordered] = -Lane(r.Queue, r.Topic, group), window, "1"
	return nil
}

// A window is rows of one group, lowest id first. The last is the latest.
type window struct {
	group, end int64
	ids        sqldb.IDs
	// cut says that it may have further rows.
	cut bool
}

// EndWindows deals with the debounced rows among those that a claim has locked, and returns the others.
// Of each window that has ended, it queues the latest row as an ordinary message of its key, and deletes the rest.
//
// It waits for no lock. A group's windows end in order, and only in a transaction that has locked all their rows.
// So two claims cannot both send, and the latest row cannot be cancelled after it has replaced the others.
func (q queue) EndWindows(ctx context.Context, tx *sqldb.Tx, name string, due []DueRow) (others []DueRow, err error) {
	met := map[int64]sqldb.IDs{}
	for _, row := range due {
		if IsDebounced(row.Lane) {
			met[row.Lane] = append(met[row.Lane], row.ID)
		}
	}
	if len(met) == 0 {
		return due, nil
	}
	windows, err := readWindows(ctx, tx, met, due[0].Now.UnixMicro())
	if err != nil {
		return nil, err
	}
	locked, err := lockWindows(ctx, tx, windows)
	if err != nil {
		return nil, err
	}

	var latest, gone, aside sqldb.IDs
	var queries []sqldb.Query
	stopped := map[int64]bool{}
	for _, w := range windows {
		if stopped[w.group] {
			continue
		}
		if i := slices.IndexFunc(w.ids, func(id int64) bool { return !locked[id] }); i >= 0 {
			w.ids, w.cut, stopped[w.group], aside = w.ids[:i], true, true, append(aside, met[w.group]...)
		}
		switch last := len(w.ids) - 1; {
		case !w.cut:
			latest, gone = append(latest, w.ids[last]), append(gone, w.ids...)
		case last > 0: // the latest row so far stands for the others, and keeps their end
			gone = append(gone, w.ids[:last]...)
			queries = append(queries, sqldb.Q(tx.Update(queueByID, "due_at = $2, ready_at = $2"), w.ids[last:], w.end))
		}
	}
	if err := q.queueAgain(ctx, tx, name, latest); err != nil {
		return nil, err
	}
	if len(gone) > 0 {
		queries = append(queries, sqldb.Q(tx.Delete(queueByID), gone))
	}
	if len(aside) > 0 {
		queries = append(queries, sqldb.Q(tx.Update(queueByID, "due_at = {now} + $2"), aside, debouncePause.Microseconds()))
	}
	return slices.DeleteFunc(due, func(row DueRow) bool { return IsDebounced(row.Lane) }), tx.Do(ctx, queries...)
}

// readWindows returns the groups' windows that have ended, in order. The last one is cut if there are too many rows, and then may still be open.
func readWindows(ctx context.Context, tx *sqldb.Tx, groups map[int64]sqldb.IDs, now int64) (windows []window, err error) {
	q := sqldb.Q("", debounceRows)
	lanes := sqldb.IDs(slices.Collect(maps.Keys(groups)))
	match := tx.Pick("", "= ANY("+q.Arg(lanes)+"::bigint[])", "IN (SELECT value FROM json_each($2))")
	if match == "" { // with a join from the list, MySQL would sort whole groups
		list := make([]string, len(lanes))
		for i, lane := range lanes {
			list[i] = q.Arg(lane)
		}
		match = "IN (" + strings.Join(list, ", ") + ")"
	}
	q.SQL = "SELECT lane, id, created_at, ready_at, size FROM millrace_queue" + tx.Index("millrace_queue_lane") + " WHERE lane IS NOT NULL AND lane " + match + " ORDER BY lane, id LIMIT $1"

	var count, bytes int
	full := func() bool { return count == debounceRows || bytes > debounceBytes && count > 1 }
	err = tx.Each(ctx, q, func(rows *sql.Rows) error {
		var group, id, published, end int64
		var size int
		if err := rows.Scan(&group, &id, &published, &end, &size); err != nil || full() {
			return err
		}
		count, bytes = count+1, bytes+size
		if n := len(windows); n == 0 || windows[n-1].group != group || windows[n-1].end <= min(published, now) {
			windows = append(windows, window{group: group, end: end})
		}
		w := &windows[len(windows)-1]
		w.ids, w.end, w.cut = append(w.ids, id), min(w.end, end), full()
		return nil
	})
	return slices.DeleteFunc(windows, func(w window) bool { return w.end > now && !w.cut }), err
}

func lockWindows(ctx context.Context, tx *sqldb.Tx, windows []window) (map[int64]bool, error) {
	var ids sqldb.IDs
	for _, w := range windows {
		ids = append(ids, w.ids...)
	}
	return pairs[int64, bool](ctx, tx.Querier, sqldb.Q(tx.Select(queueByID, "r.id, 1")+" {trylock}", ids))
}

// queueAgain copies rows into their keys' lanes, in order. A row never joins a lane by UPDATE.
func (q queue) queueAgain(ctx context.Context, tx *sqldb.Tx, name string, ids sqldb.IDs) error {
	if len(ids) == 0 {
		return nil
	}
	content, err := q.Load(ctx, tx.Querier, ids)
	if err != nil {
		return err
	}
	rows := make([]Row, len(ids))
	for i, id := range ids {
		rows[i] = NewRow(name, content[id].Topic, content[id].Message)
	}
	return q.Insert(ctx, tx, rows...)
}
