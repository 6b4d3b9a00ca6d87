package tables

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Poison has an entry for each message that could not be sent or handled. Its body is in [PoisonParts].
var Poison poison

type poison struct{}

// The states of an entry, besides [Discarded] and [Compensated].
const (
	Open     = "open"
	Replayed = "replayed"
)

// ReasonUnresolved is the reason of an entry for a prepared message that no check could decide.
const ReasonUnresolved = "unresolved"

// ReasonConflict is the reason of an entry for a message whose id another message has used.
const ReasonConflict = "conflict"

// ReasonLost marks an entry that stands for messages which the transport has lost for good. It has no message to replay.
const ReasonLost = "lost"

// Entry is a row of [Poison].
type Entry struct {
	ID int64
	// Handler is empty for a message that was never sent.
	Service, Handler, Topic string
	State, Reason, Error    string
	MessageID, Key          string
	// Lane is set while the entry holds its key.
	Lane           int64
	Size           int
	At, ResolvedAt time.Time
}

// Ref names the entry's message.
func (e Entry) Ref() MessageRef { return MessageRef{Topic: e.Topic, ID: e.MessageID} }

// FitID fits an id or key of any length in its column, without making it equal to another.
func FitID(s string) []byte {
	if len(s) <= envelope.MaxID {
		return []byte(s)
	}
	return fmt.Appendf(nil, "%s…%x", s[:100], sha256.Sum256([]byte(s)))
}

// entryDigest includes the tag, because two events of a stream can have one id and one payload.
func entryDigest(msg *message.Message) []byte {
	h := sha256.New()
	h.Write([]byte(msg.Metadata[envelope.Tag]))
	h.Write(msg.Payload)
	return h.Sum(nil)
}

// Insert adds an open entry, and returns its id. It takes the id, key and size from msg.
func (poison) Insert(ctx context.Context, tx *sqldb.Tx, e Entry, msg *message.Message) (int64, error) {
	return tx.Insert(ctx, sqldb.Q("INSERT INTO millrace_poison (service, handler, state, reason, topic, msg_id, msg_key, lane, size, digest, error, created_at) "+
		"VALUES ($1, $2, 'open', $3, $4, $5, $6, $7, $8, $9, $10, {now})",
		e.Service, e.Handler, e.Reason, e.Topic, FitID(msg.UUID), FitID(msg.Metadata[envelope.Key]), sqldb.OrNull(e.Lane),
		len(msg.Payload), entryDigest(msg), []byte(ErrorText(e.Error))))
}

// LockCopy reports whether the handler has an open entry with the same id, tag and payload.
// The lock keeps an operator from resolving that entry until the transaction ends.
func (poison) LockCopy(ctx context.Context, tx *sqldb.Tx, e Entry, msg *message.Message) (bool, error) {
	// The search takes no locks. On MySQL it would lock other handlers' entries of the message too, and hide them from those handlers.
	copies, err := tx.IDs(ctx, sqldb.Q("SELECT id FROM millrace_poison"+tx.Index("millrace_poison_msg")+
		" WHERE msg_id = $1 AND service = $2 AND handler = $3 AND topic = $4 AND digest = $5 AND state = 'open'",
		FitID(msg.UUID), e.Service, e.Handler, e.Topic, entryDigest(msg)))
	for _, id := range copies {
		locked, err := tx.IDs(ctx, sqldb.Q("SELECT id FROM millrace_poison"+tx.Index("PRIMARY")+" WHERE id = $1 AND state = 'open' {trylock}", id))
		if err != nil || len(locked) > 0 {
			return len(locked) > 0, err
		}
	}
	return false, err
}

// Resolve gives the entry its final state.
func (poison) Resolve(ctx context.Context, s sqldb.Querier, id int64, state string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_poison SET state = $2, lane = NULL, resolved_at = {now} WHERE id = $1", id, state))
}

// StillOpen returns those of the entries that are open.
func (poison) StillOpen(ctx context.Context, s sqldb.Querier, ids sqldb.IDs) (sqldb.IDs, error) {
	return s.IDs(ctx, sqldb.Q(s.Select(sqldb.Table{Name: "millrace_poison", Key: "id"}, "r.id")+" AND r.state = 'open'", ids))
}

// SetError changes the error of an entry that is still open.
func (poison) SetError(ctx context.Context, s sqldb.Querier, id int64, text string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_poison SET error = $2 WHERE id = $1 AND state = 'open'", id, []byte(text)))
}

// ReleaseKeys notes that the handler's entries hold no keys.
func (poison) ReleaseKeys(ctx context.Context, s sqldb.Querier, service, handler string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_poison SET lane = NULL WHERE service = $1 AND state = 'open' AND handler = $2 AND lane IS NOT NULL", service, handler))
}

// Expire deletes the service's entries that were resolved longer than keep ago, with their bodies.
func (poison) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	for more := true; more; {
		err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			ids, err := tx.IDs(ctx, sqldb.Q("SELECT id FROM millrace_poison WHERE service = $1 AND resolved_at < {now} - $2 LIMIT 100", service, keep.Microseconds()))
			if more = len(ids) > 0; err != nil || !more {
				return err
			}
			if err := tx.Do(ctx, sqldb.Q(tx.Delete(sqldb.Table{Name: "millrace_poison", Key: "id"}), ids)); err != nil {
				return err
			}
			return PoisonParts.delete(ctx, tx, ids)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// EntryFilter selects a service's entries. An entry must match every field that is set.
type EntryFilter struct {
	Service, State, Handler string
	// Unsent selects the entries that have no handler.
	Unsent                        bool
	Topic, MessageID, Key, Reason string
	// Error is a part of the error's text.
	Error        string
	Since, Until time.Time
	// After is an id.
	After int64
}

func (f EntryFilter) where(db *sqldb.DB) sqldb.Query {
	q := sqldb.Q(" WHERE service = $1 AND id > $2", f.Service, f.After)
	and := func(set bool, condition string, arg any) {
		if set {
			q.SQL += " AND " + fmt.Sprintf(condition, q.Arg(arg))
		}
	}
	and(f.State != "", "state = %s", f.State)
	and(f.Handler != "" || f.Unsent, "handler = %s", f.Handler)
	and(f.Topic != "", "topic = %s", f.Topic)
	and(f.MessageID != "", "msg_id = %s", FitID(f.MessageID))
	and(f.Key != "", "msg_key = %s", FitID(f.Key))
	and(f.Reason != "", "reason = %s", f.Reason)
	and(f.Error != "", db.Pick("INSTR(error, %s) > 0", "POSITION(%s IN error) > 0", "INSTR(error, %s) > 0"), []byte(f.Error))
	and(!f.Since.IsZero(), "created_at >= %s", f.Since.UnixMicro())
	and(!f.Until.IsZero(), "created_at < %s", f.Until.UnixMicro())
	return q
}

// List returns up to limit entries, oldest first.
func (t poison) List(ctx context.Context, s sqldb.Querier, f EntryFilter, limit int) ([]Entry, error) {
	q := f.where(s.DB)
	q.SQL += " ORDER BY id LIMIT " + q.Arg(limit)
	if f.State != "" && f.MessageID+f.Key == "" { // left alone, MariaDB reads the earlier pages again for each page
		q.SQL = s.Index("millrace_poison_state") + q.SQL
	}
	return t.read(ctx, s, q)
}

// Count counts the entries that match.
func (poison) Count(ctx context.Context, s sqldb.Querier, f EntryFilter) (n int, err error) {
	q := f.where(s.DB)
	q.SQL = "SELECT COUNT(*) FROM millrace_poison" + q.SQL
	err = s.Get(ctx, q, &n)
	return n, err
}

// Get returns one entry, or [sql.ErrNoRows].
func (t poison) Get(ctx context.Context, s sqldb.Querier, service string, id int64) (Entry, error) {
	return only(t.read(ctx, s, sqldb.Q(" WHERE id = $1 AND service = $2", id, service)))
}

// Lock is [poison.Get], and locks the entry.
func (t poison) Lock(ctx context.Context, tx *sqldb.Tx, service string, id int64) (Entry, error) {
	return only(t.read(ctx, tx.Querier, sqldb.Q(" WHERE id = $1 AND service = $2 {lock}", id, service)))
}

func only[T any](rows []T, err error) (none T, _ error) {
	if err != nil {
		return none, err
	}
	if len(rows) == 0 {
		return none, sql.ErrNoRows
	}
	return rows[0], nil
}

// ByMessage returns the messages' latest entries in every service, newest first.
func (t poison) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Entry, error) {
	return t.read(ctx, s, ofMessages(s.DB, s.Index("millrace_poison_msg"), "id + 0 DESC", ids))
}

func (poison) read(ctx context.Context, s sqldb.Querier, q sqldb.Query) ([]Entry, error) {
	q.SQL = "SELECT id, service, state, handler, topic, msg_id, msg_key, COALESCE(lane, 0), reason, error, size, created_at, resolved_at FROM millrace_poison" + q.SQL
	return collect(ctx, s, q, func(rows *sql.Rows, e *Entry) error {
		return rows.Scan(&e.ID, &e.Service, &e.State, &e.Handler, &e.Topic, &e.MessageID, &e.Key, &e.Lane, &e.Reason, &e.Error, &e.Size, micros{&e.At}, micros{&e.ResolvedAt})
	})
}

// OpenEntries sums up the open entries of one handler and topic.
type OpenEntries struct {
	Handler, Topic              string
	Count, Unresolved, HeldKeys int64
	// Newest and Error are those of the latest entry.
	Newest time.Time
	Error  string
}

// SumOpen sums up the service's open entries.
func (poison) SumOpen(ctx context.Context, s sqldb.Querier, service string) ([]OpenEntries, error) {
	q := sqldb.Q("SELECT p.handler, p.topic, g.entries, g.unresolved, g.holding, p.created_at, p.error FROM ("+
		"SELECT MAX(id) AS newest, COUNT(*) AS entries, COUNT(CASE WHEN reason = '"+ReasonUnresolved+"' THEN 1 END) AS unresolved, COUNT(lane) AS holding "+
		"FROM millrace_poison WHERE service = $1 AND state = 'open' GROUP BY handler, topic) g JOIN millrace_poison p ON p.id = g.newest", service)
	return collect(ctx, s, q, func(rows *sql.Rows, o *OpenEntries) error {
		return rows.Scan(&o.Handler, &o.Topic, &o.Count, &o.Unresolved, &o.HeldKeys, micros{&o.Newest}, &o.Error)
	})
}

// Errors returns the errors of the newest thousand entries of a sum, newest first: of those that are unresolved, or of the others.
func (poison) Errors(ctx context.Context, s sqldb.Querier, service string, of OpenEntries, unresolved bool) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT error FROM millrace_poison WHERE service = $1 AND state = 'open' AND handler = $2 AND topic = $3 AND reason "+
		map[bool]string{true: "=", false: "<>"}[unresolved]+" $4 ORDER BY id DESC LIMIT 1000", service, of.Handler, of.Topic, ReasonUnresolved))
}

// CountSteps counts the service's new entries in each step of time. There is no index on their age, so it reads them in one pass.
func (poison) CountSteps(ctx context.Context, s sqldb.Querier, service string, steps Steps) ([]int64, error) {
	counts := make([]int64, steps.Count)
	return counts, readCounts(ctx, s, sqldb.Q("SELECT (created_at - $2) "+s.Pick("DIV", "/", "/")+" $4, COUNT(*) FROM millrace_poison "+
		"WHERE service = $1 AND created_at >= $2 AND created_at < $3 GROUP BY 1", service, steps.at(0), steps.at(steps.Count), steps.Length.Microseconds()), counts)
}
