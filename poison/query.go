package poison

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/attempt"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Filter selects entries. An entry must match every field that is set.
type Filter struct {
	// State defaults to [Open], unless AnyState is set.
	State    State
	AnyState bool

	Handler string
	// Unsent selects the entries that have no handler.
	Unsent                bool
	Topic, MessageID, Key string
	Reason                Reason
	// Error is a part of the error's text, compared as bytes.
	Error        string
	Since, Until time.Time

	// After is the id of the last entry of the previous page.
	After int64
	// Limit defaults to 100.
	Limit int
}

func (s *Store) where(f Filter) sqldb.Query {
	q := sqldb.Q(" FROM millrace_poison WHERE service = $1 AND id > $2", s.service, f.After)
	and := func(set bool, condition string, arg any) {
		if set {
			q.SQL += " AND " + fmt.Sprintf(condition, q.Arg(arg))
		}
	}
	and(!f.AnyState, "state = %s", string(cmp.Or(f.State, Open)))
	and(f.Handler != "" || f.Unsent, "handler = %s", f.Handler)
	and(f.Topic != "", "topic = %s", f.Topic)
	and(f.MessageID != "", "msg_id = %s", indexed(f.MessageID))
	and(f.Key != "", "msg_key = %s", indexed(f.Key))
	and(f.Reason != "", "reason = %s", string(f.Reason))
	and(f.Error != "", s.db.Pick("INSTR(error, %s) > 0", "POSITION(%s IN error) > 0", "INSTR(error, %s) > 0"), []byte(f.Error))
	and(!f.Since.IsZero(), "created_at >= %s", f.Since.UnixMicro())
	and(!f.Until.IsZero(), "created_at < %s", f.Until.UnixMicro())
	return q
}

const entryColumns = "id, state, handler, topic, msg_id, msg_key, COALESCE(lane, 0), reason, error, size, created_at, resolved_at"

func entries(ctx context.Context, s sqldb.Session, q sqldb.Query) ([]Entry, error) {
	var found []Entry
	err := s.Each(ctx, q, func(rows *sql.Rows) error {
		var e Entry
		var at int64
		var resolved sql.NullInt64
		err := rows.Scan(&e.ID, &e.State, &e.Handler, &e.Topic, &e.MessageID, &e.Key, &e.lane, &e.Reason, &e.Error, &e.Size, &at, &resolved)
		e.At, e.HoldsKey = time.UnixMicro(at), e.lane != 0
		if resolved.Valid {
			e.ResolvedAt = time.UnixMicro(resolved.Int64)
		}
		found = append(found, e)
		return err
	})
	return found, err
}

// List returns a page of entries, oldest first.
func (s *Store) List(ctx context.Context, f Filter) ([]Entry, error) {
	q := s.where(f)
	q.SQL = "SELECT " + entryColumns + q.SQL + " ORDER BY id LIMIT " + q.Arg(cmp.Or(max(f.Limit, 0), 100))
	return entries(ctx, s.db.Session(ctx), q)
}

// Count returns how many entries match, whatever the limit.
func (s *Store) Count(ctx context.Context, f Filter) (n int, err error) {
	q := s.where(f)
	q.SQL = "SELECT COUNT(*)" + q.SQL
	err = s.db.Session(ctx).Get(ctx, q, &n)
	return n, err
}

// Get returns an entry with its message.
func (s *Store) Get(ctx context.Context, id int64) (*Detail, error) {
	session := s.db.Session(ctx)
	entry, err := s.entry(ctx, session, id, "")
	if err != nil {
		return nil, err
	}
	return detail(ctx, session, entry)
}

func (s *Store) entry(ctx context.Context, session sqldb.Session, id int64, lock string) (Entry, error) {
	found, err := entries(ctx, session, sqldb.Q("SELECT "+entryColumns+" FROM millrace_poison WHERE id = $1 AND service = $2 "+lock, id, s.service))
	if err != nil {
		return Entry{}, err
	}
	if len(found) == 0 {
		return Entry{}, fmt.Errorf("%w: %d", ErrNotFound, id)
	}
	return found[0], nil
}

func detail(ctx context.Context, s sqldb.Session, entry Entry) (*Detail, error) {
	parts := map[string][]byte{}
	err := s.Each(ctx, sqldb.Q("SELECT part, data FROM millrace_poison_parts WHERE poison_id = $1 ORDER BY part, seq", entry.ID), func(rows *sql.Rows) error {
		var part string
		var piece sql.RawBytes
		err := rows.Scan(&part, &piece)
		if parts[part] == nil {
			parts[part] = []byte{}
		}
		parts[part] = append(parts[part], piece...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Detail{
		Entry:     entry,
		Message:   envelope.Decode(parts[partID], parts[partMetadata], parts[partPayload]),
		Attempts:  attempt.Decode[Attempt](parts[partAttempts]),
		Corrected: parts[partCorrected],
	}, nil
}
