// Package books has helpers that do not know Millrace.
package books

import (
	"context"
	"database/sql"
)

type Conn interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

type Ledger struct{ DB *sql.DB }

func (l *Ledger) Add(ctx context.Context) error { return Insert(ctx, l.DB) }

func (l *Ledger) Book(ctx context.Context, _ *sql.Tx, _ int) error { return l.Add(ctx) }

func (l *Ledger) AddIn(ctx context.Context, tx *sql.Tx) error {
	if tx != nil {
		return Insert(ctx, tx)
	}
	return Insert(ctx, l.DB)
}

func (l *Ledger) AddInEither(ctx context.Context, tx *sql.Tx) error {
	var conn Conn = l.DB
	if tx != nil {
		conn = tx
	}
	return Insert(ctx, conn)
}

func Insert(ctx context.Context, conn Conn) error {
	_, err := conn.ExecContext(ctx, "INSERT INTO ledger VALUES (1)")
	return err
}

type Repo struct{ conn Conn }

func NewRepo(conn Conn) *Repo { return &Repo{conn} }

func (r *Repo) Save(ctx context.Context) error { return Insert(ctx, r.conn) }

func Finish(tx *sql.Tx) error { return tx.Commit() }

func FinishIf(tx *sql.Tx, commit bool) error {
	if commit {
		return tx.Commit()
	}
	return nil
}

func Transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func Handler(conn Conn) func(context.Context, *sql.Tx, int) error {
	return func(ctx context.Context, _ *sql.Tx, _ int) error { return Insert(ctx, conn) }
}
