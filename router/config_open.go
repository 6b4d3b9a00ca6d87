package router

import (
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/dsn"
)

const defaultPoolSize = 40

// Open returns a pool for the DSN, without connecting yet. The program must import the driver:
// github.com/go-sql-driver/mysql, github.com/jackc/pgx/v5/stdlib or modernc.org/sqlite.
//
// The pool has at most 40 connections, or MaxHandlerConnections and a third more (at least 10) if that is set.
// An SQLite DSN gains WAL, a busy timeout and immediate transactions, unless it sets them itself.
func (c DatabaseConfig) Open() (*sql.DB, error) {
	db, err := dsn.Open(c.Driver, c.DSN)
	if err != nil {
		return nil, err
	}
	size := defaultPoolSize
	if n := c.MaxHandlerConnections; n > 0 {
		size = n + max(10, n/3)
	}
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size) // with the default of two, concurrent handlers would reconnect all the time
	db.SetConnMaxIdleTime(time.Minute)
	return db, nil
}
