package sqldb

import (
	"context"
	"database/sql"
)

// Execer is the part of a transaction that writes.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Conn is a pool, a connection or a transaction.
type Conn interface {
	Execer
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Querier runs a [Query] on a Conn.
type Querier struct {
	*DB
	conn Conn
}

// On returns a querier on conn.
func (db *DB) On(conn Conn) Querier { return Querier{db, conn} }

// Exec returns how many rows q changed. MySQL may or may not count a row that is set to what it was.
func (s Querier) Exec(ctx context.Context, q Query) (int64, error) {
	return s.ExecOn(ctx, s.conn, q)
}

// ExecOn is [Querier.Exec] for a transaction that cannot read.
func (db *DB) ExecOn(ctx context.Context, tx Execer, q Query) (int64, error) {
	query, args := db.Bind(q)
	result, err := tx.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, db.Explain(err)
	}
	return result.RowsAffected()
}

// Do runs statements in turn.
func (s Querier) Do(ctx context.Context, queries ...Query) error {
	for _, q := range queries {
		query, args := s.Bind(q)
		if _, err := s.conn.ExecContext(ctx, query, args...); err != nil {
			return s.Explain(err)
		}
	}
	return nil
}

// Insert runs q and returns the id of its one new row.
func (s Querier) Insert(ctx context.Context, q Query) (id int64, err error) {
	if s.dialect != MySQL {
		err = s.Get(ctx, Query{q.SQL + " RETURNING id", q.Args}, &id)
		return id, err
	}
	query, args := s.Bind(q)
	result, err := s.conn.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, s.Explain(err)
	}
	return result.LastInsertId()
}

// Each calls scan for every row of q.
func (s Querier) Each(ctx context.Context, q Query, scan func(*sql.Rows) error) error {
	query, args := s.Bind(q)
	rows, err := s.conn.QueryContext(ctx, query, args...)
	if err != nil {
		return s.Explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return s.Explain(rows.Err())
}

// Get scans the one row of q into dest, or returns [sql.ErrNoRows].
func (s Querier) Get(ctx context.Context, q Query, dest ...any) error {
	missing := sql.ErrNoRows
	err := s.Each(ctx, q, func(rows *sql.Rows) error {
		missing = nil
		return rows.Scan(dest...)
	})
	if err != nil {
		return err
	}
	return missing
}

// Column returns the single column of q.
func Column[T any](ctx context.Context, s Querier, q Query) ([]T, error) {
	var values []T
	err := s.Each(ctx, q, func(rows *sql.Rows) error {
		var v T
		err := rows.Scan(&v)
		values = append(values, v)
		return err
	})
	return values, err
}

// IDs returns the single integer column of q.
func (s Querier) IDs(ctx context.Context, q Query) (IDs, error) { return Column[int64](ctx, s, q) }
