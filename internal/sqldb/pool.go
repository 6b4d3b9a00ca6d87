package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync"
)

// Adapter is a driver that has no connections of its own, and takes each from another kind of pool.
// Package pgxrouter has the only one.
type Adapter interface {
	driver.Connector
	// MaxConns is the size of that pool.
	MaxConns() int
	// Reset closes the pool's connections. One that is in use is closed when it comes back.
	Reset()
}

// Discarder is a connection of an [Adapter]. After Discard, closing it does not return it to the pool.
type Discarder interface{ Discard() }

// OpenAdapter returns a handle that keeps no connection between calls.
func OpenAdapter(connector driver.Connector) *sql.DB {
	std := sql.OpenDB(connector)
	std.SetMaxIdleConns(0)
	return std
}

// pool is where a [DB] gets its connections.
//
// On an [Adapter] it has a *sql.DB of its own, whose goroutine only Close ends. That is open only while someone uses it,
// so a store needs no closing, and calls still work after the router has closed.
type pool struct {
	adapter Adapter // or nil
	isPgx   bool    // that driver ends a commit when its context ends

	mu    sync.Mutex
	std   *sql.DB
	users int
}

func newPool(std *sql.DB) *pool {
	p := &pool{std: std}
	if std != nil {
		p.adapter, _ = std.Driver().(Adapter)
		p.isPgx = p.adapter != nil || fmt.Sprintf("%T", std.Driver()) == "*stdlib.Driver"
	}
	return p
}

// use returns the handle. Call leave after it.
func (p *pool) use() *sql.DB {
	if p.adapter == nil {
		return p.std
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users++; p.users == 1 {
		p.std = OpenAdapter(p.adapter)
	}
	return p.std
}

// leave may close the handle. Connections and rows that were taken from it go on working.
func (p *pool) leave() {
	if p.adapter == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users--; p.users == 0 {
		_ = p.std.Close()
	}
}

func (p *pool) Conn(ctx context.Context) (*sql.Conn, error) {
	defer p.leave()
	return p.use().Conn(ctx)
}

func (p *pool) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	defer p.leave()
	return p.use().ExecContext(ctx, query, args...)
}

func (p *pool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	defer p.leave()
	return p.use().QueryContext(ctx, query, args...) //nolint:sqlclosecheck // the caller closes them
}

func (p *pool) Stats() sql.DBStats {
	if p.adapter != nil {
		return sql.DBStats{MaxOpenConnections: p.adapter.MaxConns()}
	}
	return p.std.Stats()
}

// Adapter returns the driver if it is one, or else nil.
func (db *DB) Adapter() Adapter { return db.pool.adapter }

// KeepOpen saves each call on an [Adapter] from opening a handle of its own, until release is called.
func (db *DB) KeepOpen() (release func() error) {
	db.pool.use()
	return func() error { db.pool.leave(); return nil }
}
