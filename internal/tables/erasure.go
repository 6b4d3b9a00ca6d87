package tables

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Erasure removes what messages have left in the tables.
//
// It deletes a row of the history, so that nothing can resend a blank one. What says
// that a message was erased is its row in [Audit].
var Erasure erasure

type erasure struct{}

const (
	// ActionErase is an erasure's action in [Audit].
	ActionErase = "erase"
	// ErasedText stands in for a text that was erased.
	ErasedText = "(erased by an operator)"
	// erasureLock names the row of [Marks] that is the erasure lock. Its value counts the transactions that have erased.
	erasureLock = "erasure"
)

// Hold keeps erasures waiting until tx ends. Call it before reading rows of the history that tx will copy.
// It returns a number that changes with each erasure.
func (erasure) Hold(ctx context.Context, tx *sqldb.Tx) (int64, error) {
	return lockErasure(ctx, tx, "pg_advisory_xact_lock_shared", tx.Pick("LOCK IN SHARE MODE", "", ""))
}

// Lock waits for the transactions that have called [erasure.Hold], and keeps others out.
func (erasure) Lock(ctx context.Context, tx *sqldb.Tx) error {
	if _, err := lockErasure(ctx, tx, "pg_advisory_xact_lock", "{lock}"); err != nil {
		return err
	}
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_marks SET value = value + 1 WHERE name = $1", erasureLock))
}

// count is the number that [erasure.Hold] returns, read without a lock.
func (erasure) count(ctx context.Context, s sqldb.Querier) (n int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COALESCE(MAX(value), 0) FROM millrace_marks WHERE name = $1", erasureLock), &n)
	return n, err
}

func lockErasure(ctx context.Context, tx *sqldb.Tx, function, mode string) (count int64, err error) {
	// PostgreSQL lets new sharers of a row pass a writer that waits, so a stream of direct sends could keep an erasure out for ever.
	if tx.Dialect() == sqldb.Postgres {
		if err := tx.Do(ctx, sqldb.Q("SELECT "+function+"($1::text::regclass::oid::bigint)", tx.SchemaPrefix()+"millrace_marks")); err != nil {
			return 0, err
		}
	}
	lock := sqldb.Q("SELECT value FROM millrace_marks WHERE name = $1 "+mode, erasureLock)
	if err = tx.Get(ctx, lock, &count); !errors.Is(err, sql.ErrNoRows) {
		return count, err
	}
	if err = tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_marks (name, value) VALUES ($1, 0)"), erasureLock)); err == nil {
		err = tx.Get(ctx, lock, &count)
	}
	return count, err
}

// Remains is what one database has of a message.
type Remains struct {
	Sought
	// Namesake says that the id belongs to a message of another key here. Nothing else is set then.
	Namesake bool
	// Queue names a queue in which the message waits, and OpenEntry one of its open poison entries.
	Queue     string
	OpenEntry int64
	// SentAt and Tag are set if the history has the message.
	SentAt time.Time
	Tag    string
	// DoneAt lists the queues of the handlers that have an inbox record of it.
	DoneAt []string
	// Actions are the ids of the actions in [Audit] that touched it. Erased says that one of them was an erasure.
	Actions []int64
	Erased  bool

	sent    []Sent
	entries []Entry    // resolved, and not erased yet
	failed  []InboxKey // the records that have attempts
	summed  []InboxKey // those that have a digest
	askers  []envelope.Asker
	checked []Prepared // the decisions that have failed checks

	sawKey, sawOtherKey bool
}

// Waits reports whether the message is in a queue, or is open poison.
func (r *Remains) Waits() bool { return r.Queue != "" || r.OpenEntry != 0 }

// HasContent reports whether [erasure.Remove] would remove anything.
func (r *Remains) HasContent() bool {
	return len(r.sent)+len(r.entries)+len(r.failed)+len(r.summed)+len(r.askers)+len(r.checked) > 0
}

// Sought names a message to survey. If Key is set, the rows with another key are those of another message with the same id, or with no id.
type Sought struct {
	MessageRef
	Key string
}

// Survey returns the remains of each message, in the same order.
func (erasure) Survey(ctx context.Context, s sqldb.Querier, messages []Sought) ([]*Remains, error) {
	v := survey{Querier: s, of: map[MessageRef]*Remains{}}
	all := make([]*Remains, len(messages))
	for i, m := range messages {
		all[i] = &Remains{Sought: m}
		v.of[m.MessageRef], v.ids = all[i], append(v.ids, m.ID)
	}
	// What waits is read first, so that a message which moves on meanwhile is seen twice rather than never.
	// It is read again after the history, because a copy that was sent meanwhile needs its row there.
	for _, read := range []func(context.Context) error{v.waiting, v.history, v.waiting, v.poison, v.decisions, v.inbox, v.answers, v.audit} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	for _, r := range all {
		if r.sawOtherKey && !r.sawKey { // so the records that name no key are the other message's too
			*r = Remains{Sought: r.Sought, Namesake: true}
		}
	}
	return all, nil
}

type survey struct {
	sqldb.Querier
	ids sqldb.Texts
	of  map[MessageRef]*Remains
}

// from selects columns of the messages' rows in a table.
func (v survey) from(table, index, columns string) string {
	return "SELECT topic, msg_id, " + columns + " FROM " + table + v.Index(index) + " WHERE " + among(v.DB, "msg_id")
}

// each scans a row's own columns into dest, and calls note if the row's topic is that of its message.
func (v survey) each(ctx context.Context, query string, note func(*Remains), dest ...any) error {
	var ref MessageRef
	dest = append([]any{&ref.Topic, &ref.ID}, dest...)
	return v.Each(ctx, sqldb.Q(query, v.ids), func(rows *sql.Rows) error {
		err := rows.Scan(dest...)
		if r := v.of[ref]; err == nil && r != nil {
			note(r)
		}
		return err
	})
}

// eachWithKey is [survey.each] for a query whose first column is msg_key. It skips the rows of other keys.
func (v survey) eachWithKey(ctx context.Context, query string, note func(*Remains), dest ...any) error {
	var key []byte
	return v.each(ctx, query, func(r *Remains) {
		// The poison store shortens a long key in its own way.
		if r.owns(string(key) == envelope.Clip(r.Key, envelope.MaxID) || bytes.Equal(key, FitID(r.Key))) {
			note(r)
		}
	}, append([]any{&key}, dest...)...)
}

// owns notes whether a row has the key that is sought, and reports whether the row is the message's.
func (r *Remains) owns(hasKey bool) bool {
	if r.Key == "" || hasKey {
		r.sawKey = true
		return true
	}
	r.sawOtherKey = true
	return false
}

// waiting is one statement, so it cannot miss a message that moves between a queue and the poison store.
func (v survey) waiting(ctx context.Context) error {
	var queue string
	var entry int64
	query := v.from("millrace_queue", "millrace_queue_msg", "msg_key, queue, 0") + " UNION ALL " +
		v.from("millrace_poison", "millrace_poison_msg", "msg_key, '', id") + " AND state = 'open'"
	return v.eachWithKey(ctx, query, func(r *Remains) { r.Queue, r.OpenEntry = cmp.Or(r.Queue, queue), cmp.Or(r.OpenEntry, entry) }, &queue, &entry)
}

func (v survey) history(ctx context.Context) error {
	var row Sent
	var metadata []byte
	return v.eachWithKey(ctx, v.from("millrace_history", "millrace_history_msg", "msg_key, service, sent_at, id, metadata, large_size IS NOT NULL"), func(r *Remains) {
		r.sent, r.SentAt, r.Tag = append(r.sent, row), row.SentAt, decodeMessage(nil, metadata, nil).Metadata[envelope.Tag]
	}, &row.Service, micros{&row.SentAt}, &row.Row, &metadata, &row.hasKeeper)
}

// poison leaves out the entries that were erased, which have no digest.
func (v survey) poison(ctx context.Context) error {
	var e Entry
	return v.eachWithKey(ctx, v.from("millrace_poison", "millrace_poison_msg", "msg_key, id, service, handler")+" AND state <> 'open' AND LENGTH(digest) > 0",
		func(r *Remains) { r.entries = append(r.entries, e) }, &e.ID, &e.Service, &e.Handler)
}

func (v survey) decisions(ctx context.Context) error {
	var service, attempts string
	return v.each(ctx, v.from("millrace_decisions", "PRIMARY", "service, attempts")+" AND attempts IS NOT NULL", func(r *Remains) {
		if !strings.HasPrefix(attempts, keyMarkStart) || r.owns(strings.HasPrefix(attempts, keyMark(r.Key))) {
			r.checked = append(r.checked, Prepared{Service: service, Topic: r.Topic, ID: r.ID})
		}
	}, &service, &attempts)
}

func (v survey) inbox(ctx context.Context) error {
	records, err := Inbox.read(ctx, v.Querier, v.ids, "")
	for _, record := range records {
		r := v.of[MessageRef{Topic: record.Topic, ID: record.ID}]
		if r == nil {
			continue
		}
		r.DoneAt = append(r.DoneAt, HandlerQueue(record.Service, record.Handler))
		if mark := digest.KeyMarkOf(record.Digest); record.Digest != "" && (mark == "" || r.owns(mark == digest.KeyMark(r.Key))) {
			r.summed = append(r.summed, record.InboxKey)
		}
		marked := strings.HasPrefix(record.Attempts, keyMarkStart)
		if record.Attempts != "" && (!marked || r.owns(strings.HasPrefix(record.Attempts, keyMark(r.Key)))) {
			r.failed = append(r.failed, record.InboxKey)
		}
	}
	return err
}

func (v survey) audit(ctx context.Context) error {
	var id int64
	var action string
	return v.each(ctx, v.from("millrace_audit", "millrace_audit_msg", "action_id, action"), func(r *Remains) {
		r.Actions, r.Erased = append(r.Actions, id), r.Erased || action == ActionErase
	}, &id, &action)
}

// Remove erases what [erasure.Survey] has found in tx, after [erasure.Lock]. It keeps the inbox records without their digests, and
// what a poison entry says besides its message and its errors.
func (erasure) Remove(ctx context.Context, tx *sqldb.Tx, messages []*Remains) error {
	var entries sqldb.IDs
	var failedAt []string
	var queries []sqldb.Query
	for _, r := range messages {
		id := []byte(r.ID)
		for _, e := range r.entries {
			entries, failedAt = append(entries, e.ID), append(failedAt, HandlerQueue(e.Service, e.Handler))
		}
		for _, k := range r.failed {
			failedAt = append(failedAt, HandlerQueue(k.Service, k.Handler))
		}
		for _, k := range slices.Concat(r.failed, r.summed) {
			queries = append(queries, k.query(tx.DB, "UPDATE millrace_inbox_records SET attempts = NULL, digest = NULL"))
		}
		for _, asker := range r.askers {
			queries = append(queries, Answers.eraseQuery(tx.Querier, asker))
		}
		for _, p := range r.checked {
			queries = append(queries, p.query("UPDATE millrace_decisions SET attempts = NULL"+wherePrepared))
		}
		for _, row := range r.sent {
			if row.hasKeeper {
				queries = append(queries, deleteKeeperQuery(row))
			}
			queries = append(queries,
				sqldb.Q("DELETE FROM millrace_history WHERE service = $1 AND sent_at = $2 AND id = $3", row.Service, row.SentAt.UnixMicro(), row.Row),
				sqldb.Q("DELETE "+tx.Pick("r ", "", "")+"FROM millrace_correlations AS r"+tx.Index("millrace_correlations_age")+
					" WHERE service = $1 AND sent_at = $2 AND msg_id = $3", row.Service, row.SentAt.UnixMicro(), id))
		}
	}
	if len(entries) > 0 {
		queries = slices.Insert(queries, 0, // poison comes before the inbox in the lock order
			sqldb.Q(tx.Update(sqldb.Table{Name: "millrace_poison", Key: "id"}, "msg_key = $2, digest = $2, size = 0, error = $3"), entries, []byte{}, []byte(ErasedText)),
			sqldb.Q(tx.Delete(sqldb.Table{Name: "millrace_poison_parts", Key: "poison_id"})+" AND r.part <> '"+partID+"'", entries))
	}
	// An open breaker quotes its handler's last failure, and does not say whose that was. The next probe that fails writes another.
	for _, queue := range slices.Compact(slices.Sorted(slices.Values(failedAt))) {
		queries = append(queries, sqldb.Q("UPDATE millrace_gates SET error = $2 WHERE queue = $1 AND error IS NOT NULL", queue, []byte(ErasedText)))
	}
	return tx.Do(ctx, queries...)
}
