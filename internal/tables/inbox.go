package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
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
// writing the same key. It registers a subscriber that has no number yet.
func (t inbox) Insert(ctx context.Context, s sqldb.Querier, records ...Record) (bool, error) {
	added := 0
	for _, alike := range byKind(records) {
		q := t.insertQuery(s.DB, alike)
		n, err := s.Exec(ctx, q)
		if err == nil && n == 0 {
			if _, err = t.register(ctx, s, alike[0].InboxKey); err == nil {
				n, err = s.Exec(ctx, q)
			}
		}
		if err != nil {
			return false, err
		}
		added += int(n)
	}
	return added == len(records), nil
}

// InsertFirst is [inbox.Insert] for the start of a handler's transaction. It writes nothing for a subscriber that has not registered.
// Unless wait is set, it returns [sqldb.ErrLocked] where it would wait.
func (t inbox) InsertFirst(ctx context.Context, tx *sqldb.Tx, wait bool, records ...Record) (all bool, err error) {
	for _, alike := range byKind(records) {
		if q := t.insertQuery(tx.DB, alike); wait {
			var n int64
			n, err = tx.Exec(ctx, q)
			all = int(n) == len(alike)
		} else {
			all, err = tx.InsertNoWait(ctx, q, len(alike))
		}
		if !all {
			break
		}
	}
	return all, err
}

// byKind makes lists of the records that differ only in their ids and digests. It sorts them,
// so that transactions with the same records do not deadlock.
func byKind(records []Record) (lists [][]Record) {
	if len(records) == 1 {
		return [][]Record{records}
	}
	records = slices.Clone(records)
	slices.SortFunc(records, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Handler, b.Handler), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID, b.ID))
	})
	for len(records) > 0 {
		first, n := records[0], 1
		for n < len(records) && records[n].subscriber() == first.subscriber() && records[n].Outcome == first.Outcome && records[n].Attempts == first.Attempts {
			n++
		}
		lists, records = append(lists, records[:n]), records[n:]
	}
	return lists
}

// insertQuery takes one list of [byKind].
func (inbox) insertQuery(db *sqldb.DB, records []Record) sqldb.Query {
	first := records[0]
	q := sqldb.Q("", nil, sqldb.BytesOrNull(first.Attempts))
	if first.Outcome != Handled {
		q.Args[0] = first.Outcome
	}
	var values, list string
	switch {
	case len(records) == 1:
		values = "{now}, " + q.Arg([]byte(PackID(first.ID))) + ", " + q.Arg([]byte(first.Digest))
	case db.Dialect() == sqldb.Postgres:
		ids, digests := make(sqldb.Texts, len(records)), make(sqldb.Texts, len(records))
		for i, r := range records {
			ids[i], digests[i] = PackID(r.ID), r.Digest
		}
		values, list = "(SELECT {now}), k.id, k.digest", ", unnest("+q.Arg(ids)+"::bytea[], "+q.Arg(digests)+"::bytea[]) k(id, digest)"
	default:
		var rows []byte
		for _, r := range records {
			rows = fmt.Appendf(rows, `,["%x","%x"]`, PackID(r.ID), r.Digest)
		}
		json := "[" + string(rows[1:]) + "]"
		if values = "{now}, " + db.Pick("UNHEX(k.id), UNHEX(k.digest)", "", "unhex(k.value ->> 0), unhex(k.value ->> 1)"); db.Dialect() == sqldb.MySQL {
			list = ", JSON_TABLE('" + json + "', '$[*]' COLUMNS (id VARCHAR(512) PATH '$[0]', digest VARCHAR(512) PATH '$[1]')) k"
		} else {
			list = ", json_each(" + q.Arg(json) + ") k"
		}
	}
	const into = "millrace_inbox_records (handled_at, packed_id, digest, outcome, attempts, subscriber) "
	if n, known := db.Subscribers.Load(first.subscriber()); known && len(records) == 1 {
		q.SQL = db.InsertNew(into + "VALUES (" + values + ", $1, $2, " + q.Arg(n) + ")")
		return q
	}
	q.SQL = db.InsertNew(into + "SELECT " + values + ", $1, $2, n.id FROM millrace_inbox_subscribers n" + list +
		subscriberNamed(q.Arg(first.Service), q.Arg(first.Handler), q.Arg(first.Topic)))
	return q
}

// Among returns the digest of each of the keys that has a record.
func (inbox) Among(ctx context.Context, s sqldb.Querier, keys ...InboxKey) (map[InboxKey]string, error) {
	ids := map[InboxKey]sqldb.Texts{}
	for _, key := range keys {
		ids[key.subscriber()] = append(ids[key.subscriber()], PackID(key.ID))
	}
	found := map[InboxKey]string{}
	for key, list := range ids {
		q := sqldb.Q("", list)
		where := " WHERE subscriber = " + key.number(s.DB, &q) + " AND packed_id "
		// On PostgreSQL a plan that was made for an empty inbox would go on scanning it. The subquery makes it look up each id.
		byID := "SELECT k.id, digest FROM unnest($1::bytea[]) k(id), LATERAL (SELECT COALESCE(digest, '') AS digest FROM millrace_inbox_records" + where + "= k.id LIMIT 1) r"
		inList := "SELECT packed_id, COALESCE(digest, '') FROM millrace_inbox_records" + s.Index("PRIMARY") + where + "IN ($1)"
		done, err := pairs[string, string](ctx, s, sqldb.Q(s.Pick(inList, byID, inList), q.Args...))
		if err != nil {
			return nil, err
		}
		for id, digest := range done {
			key.ID = unpackID(id)
			found[key] = digest
		}
	}
	return found, nil
}

// Has reports whether the key has a record.
func (inbox) Has(ctx context.Context, s sqldb.Querier, key InboxKey) (bool, error) {
	var n int
	err := s.Get(ctx, key.query(s.DB, "SELECT COUNT(*) FROM millrace_inbox_records"), &n)
	return n > 0, err
}

// HandledAt returns when the key's record was written, in microseconds, or 0 if it has none.
func (inbox) HandledAt(ctx context.Context, s sqldb.Querier, key InboxKey) (at int64, err error) {
	err = s.Get(ctx, key.query(s.DB, "SELECT COALESCE(MAX(handled_at), 0) FROM millrace_inbox_records"), &at)
	return at, err
}

// Delete removes the key's record.
func (inbox) Delete(ctx context.Context, s sqldb.Querier, key InboxKey) error {
	return s.Do(ctx, key.query(s.DB, "DELETE FROM millrace_inbox_records"))
}

// ByMessage returns the messages' records in every service.
func (t inbox) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Record, error) {
	return t.read(ctx, s, ids, fmt.Sprint(" ORDER BY packed_id, service, handler, topic LIMIT ", maxPerMessage*len(ids)))
}

func (inbox) read(ctx context.Context, s sqldb.Querier, ids []string, order string) ([]Record, error) {
	q := sqldb.Q("SELECT packed_id, service, handler, topic, COALESCE(outcome, '"+Handled+"'), handled_at, COALESCE(attempts, ''), COALESCE(digest, '') FROM "+
		namedRecords(s.DB)+" WHERE "+among(s.DB, "packed_id")+order, packIDs(ids))
	return collect(ctx, s, q, func(rows *sql.Rows, r *Record) error {
		err := rows.Scan(&r.ID, &r.Service, &r.Handler, &r.Topic, &r.Outcome, micros{&r.HandledAt}, &r.Attempts, &r.Digest)
		r.ID = unpackID(r.ID)
		return err
	})
}
