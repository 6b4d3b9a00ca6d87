// Package tables holds every SQL statement on Millrace's tables, and every stored encoding.
//
// Each table has a variable, such as [Inbox], whose methods are its statements, in files named after the table.
// Statements that read several tables are in reports.go. A method takes a [sqldb.Tx] if it is
// only correct inside a transaction, and otherwise a [sqldb.Querier].
package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// maxPerMessage bounds how many rows are read about one message id.
const maxPerMessage = 500

// ofMessages is a query on the rows of one or more messages.
func ofMessages(db *sqldb.DB, selection, order string, ids []string) sqldb.Query {
	return sqldb.Q(selection+" WHERE "+among(db, "msg_id")+" ORDER BY "+order+" LIMIT $2", sqldb.Texts(ids), maxPerMessage*len(ids))
}

// payloadIfOne is the payload's column for a query on one message. A list of messages shows no payloads, so it reads none.
func payloadIfOne(ids []string, payload string) string {
	if len(ids) == 1 {
		return payload
	}
	return "NULL"
}

// micros scans one of the schema's times. NULL is the zero time.
type micros struct{ into *time.Time }

func (m micros) Scan(value any) error {
	var n sql.NullInt64
	if err := n.Scan(value); err != nil || !n.Valid {
		return err
	}
	*m.into = time.UnixMicro(n.Int64)
	return nil
}

// microsOrNull is the argument for a time that may be zero.
func microsOrNull(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UnixMicro()
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

// collect returns the rows of q.
func collect[T any](ctx context.Context, s sqldb.Querier, q sqldb.Query, scan func(*sql.Rows, *T) error) ([]T, error) {
	var found []T
	err := s.Each(ctx, q, func(rows *sql.Rows) error {
		var v T
		err := scan(rows, &v)
		found = append(found, v)
		return err
	})
	return found, err
}

// pairs returns the two columns of q as a map.
func pairs[K comparable, V any](ctx context.Context, s sqldb.Querier, q sqldb.Query) (map[K]V, error) {
	found := map[K]V{}
	return found, s.Each(ctx, q, func(rows *sql.Rows) error {
		var key K
		var value V
		err := rows.Scan(&key, &value)
		found[key] = value
		return err
	})
}

func changed(n int64, err error) (bool, error) { return n > 0, err }

// expire deletes the service's rows whose time column is older than keep, in batches small enough
// not to disturb traffic. The table needs an index on (service, column).
func expire(ctx context.Context, db *sqldb.DB, table, column, service string, keep time.Duration) error {
	now, err := db.Now(ctx)
	if err != nil {
		return err
	}
	return expireBefore(ctx, db, table, column, service, now.Add(-keep).UnixMicro(), "")
}

// expireBefore is [expire] with a cutoff. Unless it is empty, "and" is one more condition.
func expireBefore(ctx context.Context, db *sqldb.DB, table, column, service string, cutoff int64, and string) error {
	const batch = 1000
	var (
		expired = " FROM " + table + " WHERE service = $1 AND " + column + " < $2" + and + " ORDER BY " + column + " LIMIT $3"
		remove  = db.Pick("DELETE"+expired,
			"DELETE FROM "+table+" WHERE ctid = ANY(ARRAY(SELECT ctid"+expired+" {trylock}))",
			"DELETE FROM "+table+" WHERE rowid IN (SELECT rowid"+expired+")")
	)
	for {
		// Count first, so that the delete stops at its limit: MySQL would lock the first live row it met.
		var n int64
		err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			err := tx.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM (SELECT 1"+expired+") e", service, cutoff, batch), &n)
			if err == nil && n > 0 {
				n, err = tx.Exec(ctx, sqldb.Q(remove, service, cutoff, n))
			}
			return err
		})
		if err != nil || n < batch {
			return err
		}
	}
}
