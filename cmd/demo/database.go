package main

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"
)

//go:embed schema.sql
var schema string

// database lets the shop run on three kinds of database. A real service has one, and needs none of this.
type database struct {
	*sql.DB
	driver string
}

// conn is a pool or a transaction.
type conn interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func (db database) createTables(ctx context.Context) error {
	for statement := range strings.SplitSeq(schema, ";") {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("create the shop's tables: %w", err)
		}
	}
	return nil
}

// bind numbers the placeholders for PostgreSQL.
func (db database) bind(query string) string {
	for n := 1; db.driver == "postgres" && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", "$"+strconv.Itoa(n), 1)
	}
	return query
}

// skipExisting makes an INSERT do nothing if its key is taken.
func (db database) skipExisting(insert string) string {
	if db.driver == "mysql" {
		return strings.Replace(insert, "INSERT", "INSERT IGNORE", 1)
	}
	return insert + " ON CONFLICT DO NOTHING"
}

func (db database) exec(ctx context.Context, on conn, query string, args ...any) error {
	_, err := on.ExecContext(ctx, db.bind(query), args...)
	return err
}

// changed runs a statement and reports whether it touched a row.
func (db database) changed(ctx context.Context, on conn, query string, args ...any) (bool, error) {
	result, err := on.ExecContext(ctx, db.bind(query), args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func (db database) each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := db.QueryContext(ctx, db.bind(query), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (db database) transact(ctx context.Context, work func(*sql.Tx) error) error {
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
