package tables

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Inbox says which messages each handler is done with.
var Inbox inbox

type inbox struct{}

// The outcomes of a record.
const (
	Handled     = "handled"
	Discarded   = "discarded"
	Compensated = "compensated"
)

// InboxKey names one message at one handler.
type InboxKey struct{ Service, Handler, Topic, ID string }

func (k InboxKey) query(sql string) sqldb.Query {
	return sqldb.Q(sql+" FROM millrace_inbox WHERE msg_id = $1 AND service = $2 AND handler = $3 AND topic = $4", []byte(k.ID), k.Service, k.Handler, k.Topic)
}

// Record is a row of [Inbox].
type Record struct {
	InboxKey
	Outcome, Attempts string
	// Digest is from package digest. It is empty if any message with the id counts as a copy.
	Digest string
	// HandledAt is set by the database.
	HandledAt time.Time
}

// Insert writes records, and reports whether all were new. It waits for a transaction that is
// writing the same key.
func (t inbox) Insert(ctx context.Context, s sqldb.Querier, records ...Record) (bool, error) {
	n, err := s.Exec(ctx, t.insertQuery(s.DB, records))
	return int(n) == len(records), err
}

// InsertNoWait is [inbox.Insert], but returns [sqldb.ErrLocked] where that would wait.
func (t inbox) InsertNoWait(ctx context.Context, tx *sqldb.Tx, records ...Record) (bool, error) {
	return tx.InsertNoWait(ctx, t.insertQuery(tx.DB, records), len(records))
}

// insertQuery inserts in the order of the ids, so that statements with the same records do not deadlock.
func (inbox) insertQuery(db *sqldb.DB, records []Record) (q sqldb.Query) {
	const into = "millrace_inbox (handled_at, msg_id, service, handler, topic, outcome, attempts, digest) "
	if len(records) > 1 {
		records = slices.Clone(records)
		slices.SortFunc(records, func(a, b Record) int { return strings.Compare(a.ID, b.ID) })
	}
	first := records[0]
	alike := !slices.ContainsFunc(records, func(r Record) bool { r.ID, r.Digest = first.ID, first.Digest; return r != first })
	if db.Dialect() == sqldb.Postgres && len(records) > 1 && alike { // it plans each length of a VALUES list again, on each connection
		ids, digests := make(sqldb.Texts, len(records)), make(sqldb.Texts, len(records))
		for i, r := range records {
			ids[i], digests[i] = r.ID, r.Digest
		}
		return sqldb.Q(db.InsertNew(into+"SELECT (SELECT {now}), id, $2::text, $3::text, $4::text, $5::text, $6::bytea, digest FROM unnest($1::bytea[], $7::bytea[]) r(id, digest)"),
			ids, first.Service, first.Handler, first.Topic, first.Outcome, sqldb.BytesOrNull(first.Attempts), digests)
	}
	values := make([]string, len(records))
	for i, r := range records {
		values[i] = "({now}, " + strings.Join([]string{
			q.Arg([]byte(r.ID)), q.Arg(r.Service), q.Arg(r.Handler), q.Arg(r.Topic), q.Arg(r.Outcome), q.Arg(sqldb.BytesOrNull(r.Attempts)), q.Arg([]byte(r.Digest)),
		}, ", ") + ")"
	}
	q.SQL = db.InsertNew(into + "VALUES " + strings.Join(values, ", "))
	return q
}

// Among returns the digest of each of the keys that has a record.
func (inbox) Among(ctx context.Context, s sqldb.Querier, keys ...InboxKey) (map[InboxKey]string, error) {
	ids := map[InboxKey]sqldb.Texts{}
	for _, key := range keys {
		handler := InboxKey{Service: key.Service, Handler: key.Handler, Topic: key.Topic}
		ids[handler] = append(ids[handler], key.ID)
	}
	found := map[InboxKey]string{}
	for key, list := range ids {
		const where = " WHERE service = $2 AND handler = $3 AND topic = $4 AND msg_id "
		// On PostgreSQL a plan that was made for an empty inbox would go on scanning it. The subquery makes it look up each id.
		byID := "SELECT id, digest FROM unnest($1::bytea[]) id, LATERAL (SELECT COALESCE(digest, '') AS digest FROM millrace_inbox" + where + "= id LIMIT 1) r"
		inList := "SELECT msg_id, COALESCE(digest, '') FROM millrace_inbox" + s.Index("PRIMARY") + where + "IN ($1)"
		done, err := pairs[string, string](ctx, s, sqldb.Q(s.Pick(inList, byID, inList), list, key.Service, key.Handler, key.Topic))
		if err != nil {
			return nil, err
		}
		for key.ID = range done {
			found[key] = done[key.ID]
		}
	}
	return found, nil
}

// Has reports whether the key has a record.
func (inbox) Has(ctx context.Context, s sqldb.Querier, key InboxKey) (bool, error) {
	var n int
	err := s.Get(ctx, key.query("SELECT COUNT(*)"), &n)
	return n > 0, err
}

// HandledAt returns when the key's record was written, in microseconds, or 0 if it has none.
func (inbox) HandledAt(ctx context.Context, s sqldb.Querier, key InboxKey) (at int64, err error) {
	err = s.Get(ctx, key.query("SELECT COALESCE(MAX(handled_at), 0)"), &at)
	return at, err
}

// Delete removes the key's record.
func (inbox) Delete(ctx context.Context, s sqldb.Querier, key InboxKey) error {
	return s.Do(ctx, key.query("DELETE"))
}

// ByMessage returns the messages' records in every service.
func (inbox) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Record, error) {
	q := ofMessages(s.DB, "SELECT msg_id, service, handler, topic, outcome, handled_at, COALESCE(attempts, '') FROM millrace_inbox"+s.Index("PRIMARY"), "msg_id, service", ids)
	return collect(ctx, s, q, func(rows *sql.Rows, r *Record) error {
		return rows.Scan(&r.ID, &r.Service, &r.Handler, &r.Topic, &r.Outcome, micros{&r.HandledAt}, &r.Attempts)
	})
}

// CountRecent counts the handler's records of the last period, and stops at limit.
func (inbox) CountRecent(ctx context.Context, s sqldb.Querier, service, handler string, period time.Duration, limit int64) (n int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM (SELECT 1 FROM millrace_inbox"+s.Index("millrace_inbox_age")+
		" WHERE service = $1 AND handled_at > {now} - $2 AND handler = $3 LIMIT $4) recent", service, period.Microseconds(), handler, limit), &n)
	return n, err
}

// CountSteps counts the service's records in each step of time.
func (inbox) CountSteps(ctx context.Context, s sqldb.Querier, service string, steps Steps) ([]int64, error) {
	return steps.count(ctx, s, "millrace_inbox"+s.Index("millrace_inbox_age"), "handled_at", service)
}
