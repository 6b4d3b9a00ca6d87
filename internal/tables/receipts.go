package tables

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Receipts says which numbers a service has sent. It outlasts the history, so that what has expired can be named as lost.
var Receipts receipts

type receipts struct{}

// PageSize is how many numbers share a receipt. It bounds the dead versions of one row that an old snapshot keeps.
const PageSize = 1024

// A Receipt covers the numbers from First to Last. Some may not have been sent. The others were sent between the two times.
type Receipt struct {
	// Key is the routing key that the config gave them.
	Key             string
	First, Last     int64
	FirstAt, SentAt int64
}

// A Sending is a message that is being added to the history. Began is a time before that.
type Sending struct {
	Number int64
	// Address is a hash of its place in the broker.
	Address int64
	Key     string
	Began   time.Time
}

// Add must follow the rows of the history in their transaction, so that no row is later than its receipt.
func (receipts) Add(ctx context.Context, tx *sqldb.Tx, service string, sent []Sending) error {
	pages := map[int64]*Sending{} // each has its page's highest number and earliest time
	for _, s := range sent {
		first := s.Number &^ (PageSize - 1)
		if page := pages[first]; page != nil {
			if page.Number = max(page.Number, s.Number); s.Began.Before(page.Began) {
				page.Began = s.Began
			}
		} else if s.Number != 0 {
			pages[first] = new(s)
		}
	}
	const update = "last_number = %[1]s(millrace_receipts.last_number, %[3]s), first_at = %[2]s(millrace_receipts.first_at, %[4]s), sent_at = {now}"
	onConflict := fmt.Sprintf(" ON CONFLICT (first_number) DO UPDATE SET "+update, tx.Pick("", "GREATEST", "MAX"), tx.Pick("", "LEAST", "MIN"), "excluded.last_number", "excluded.first_at")
	if tx.Dialect() == sqldb.MySQL {
		onConflict = fmt.Sprintf(" ON DUPLICATE KEY UPDATE "+update, "GREATEST", "LEAST", "VALUES(last_number)", "VALUES(first_at)")
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(pages)), 100) {
		var q sqldb.Query
		var values []string
		for _, first := range some {
			r := pages[first]
			values = append(values, fmt.Sprintf("(%s, %s, %s, %s, %s, %s, {now})",
				q.Arg(first), q.Arg(r.Number), q.Arg(service), q.Arg(r.Address), q.Arg([]byte(r.Key)), q.Arg(r.Began.UnixMicro())))
		}
		q.SQL = "INSERT INTO millrace_receipts (first_number, last_number, service, address, routing_key, first_at, sent_at) VALUES " + strings.Join(values, ", ") + onConflict
		if err := tx.Do(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

// LastSent returns when the service last sent to each address. It reads two index entries for each.
func (receipts) LastSent(ctx context.Context, s sqldb.Querier, service string) (map[int64]int64, error) {
	from := " FROM millrace_receipts r" + s.Index("millrace_receipts_sent") + " WHERE r.service = $1 AND r.address "
	next := func(after string) string {
		return "(SELECT r.address" + from + "> " + after + " ORDER BY r.service, r.address LIMIT 1)"
	}
	return pairs[int64, int64](ctx, s, sqldb.Q("WITH RECURSIVE t (address) AS (SELECT "+next("-1")+" UNION ALL SELECT "+next("t.address")+" FROM t WHERE t.address IS NOT NULL) "+
		"SELECT address, COALESCE((SELECT r.sent_at"+from+"= t.address ORDER BY r.service DESC, r.address DESC, r.sent_at DESC LIMIT 1), 0) FROM t WHERE address IS NOT NULL", service))
}

// Each reads the receipts of an address that have changed since a time, oldest first.
func (receipts) Each(ctx context.Context, s sqldb.Querier, service string, address, since int64, found func(Receipt)) error {
	return s.Each(ctx, sqldb.Q("SELECT routing_key, first_number, last_number, first_at, sent_at FROM millrace_receipts"+s.Index("millrace_receipts_sent")+
		" WHERE service = $1 AND address = $2 AND sent_at >= $3 ORDER BY first_at, first_number", service, address, since), func(rows *sql.Rows) error {
		var r Receipt
		err := rows.Scan(&r.Key, &r.First, &r.Last, &r.FirstAt, &r.SentAt)
		found(r)
		return err
	})
}

// Expire deletes the service's receipts that are older than keep.
func (t receipts) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	addresses, err := t.LastSent(ctx, db.Pool(), service)
	for address := range addresses {
		if err == nil {
			err = expireBefore(ctx, db, "millrace_receipts", "sent_at", service, db.Time().Add(-keep).UnixMicro(), fmt.Sprintf(" AND address = %d", address))
		}
	}
	return err
}
