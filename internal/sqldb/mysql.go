package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// MySQL has no settings that end with a transaction. So Millrace takes a connection out of the
// application's pool, changes its session, and changes it back before the pool gets it again.
// To save those two round trips, it keeps the connection briefly for its next transaction.
const (
	keepIdleFor = 10 * time.Millisecond
	// The pool must see each connection now and then, to close those that are too old.
	keepAtMost = time.Second
)

// keptConns are the connections that wait for their next transaction.
type keptConns struct {
	mu    sync.Mutex
	conns []*connection
}

// take removes a connection, and prefers one that suits. With only set, it takes no other.
func (k *keptConns) take(suits func(*connection) bool, only bool) *connection {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.conns, suits)
	if i < 0 && (only || len(k.conns) == 0) {
		return nil
	}
	c := k.conns[max(i, 0)]
	k.conns = slices.DeleteFunc(k.conns, func(other *connection) bool { return other == c })
	c.expiry.Stop()
	return c
}

// beginMySQL starts a transaction. Like package sql, it tries again if the server has closed the connection.
func (db *DB) beginMySQL(ctx context.Context, s settings) (*connection, *sql.Tx, error) {
	c := db.kept.take(func(c *connection) bool { return c.settings == s }, false)
	for try := 1; ; try++ {
		if c == nil {
			var err error
			if c, err = db.connect(ctx); err != nil {
				return nil, nil, err
			}
		}
		tx, err := c.begin(ctx, s)
		if err == nil {
			return c, tx, nil
		}
		c.discard()
		if c = nil; try == 3 || ctx.Err() != nil {
			return nil, nil, err
		}
	}
}

func (c *connection) begin(ctx context.Context, s settings) (*sql.Tx, error) {
	if c.settings != s {
		set := "SET "
		if c.settings == (settings{}) {
			set += "@millrace_isolation = @@" + c.db.isolationVariable() + ", @millrace_idle = @@wait_timeout, @millrace_autocommit = @@autocommit + 0, "
		}
		idle := "@@wait_timeout"
		if c.settings != (settings{}) {
			idle = "@millrace_idle"
		}
		if s.maxIdle > 0 {
			idle = fmt.Sprintf("CAST(LEAST(%s, %d) AS UNSIGNED)", idle, int64((s.maxIdle+time.Second-1)/time.Second))
		}
		set += fmt.Sprintf("SESSION %s = '%s', SESSION wait_timeout = %s, SESSION autocommit = %t",
			c.db.isolationVariable(), strings.ToUpper(strings.ReplaceAll(s.isolation.String(), " ", "-")), idle, !s.noAutocommit)
		if _, err := c.ExecContext(ctx, set); err != nil {
			return nil, err
		}
		c.settings = s
	}
	return c.BeginTx(ctx, nil)
}

func (db *DB) isolationVariable() string {
	if db.mariaDB {
		return "tx_isolation"
	}
	return "transaction_isolation"
}

// keep holds the connection for the next transaction, unless the application may be waiting for it.
func (c *connection) keep() {
	stats := c.db.pool.Stats()
	if poolFull := stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections; poolFull || time.Since(c.taken) > keepAtMost {
		c.giveBack()
		return
	}
	kept := &c.db.kept
	kept.mu.Lock()
	defer kept.mu.Unlock()
	kept.conns = append(kept.conns, c)
	c.expiry = time.AfterFunc(keepIdleFor, func() {
		if kept.take(func(other *connection) bool { return other == c }, true) != nil {
			c.giveBack()
		}
	})
}

func (c *connection) giveBack() {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout/3)
	defer cancel()
	_, err := c.ExecContext(ctx, "SET SESSION "+c.db.isolationVariable()+" = @millrace_isolation, SESSION wait_timeout = @millrace_idle, SESSION autocommit = @millrace_autocommit")
	if err != nil {
		c.discard()
		return
	}
	_ = c.Close()
}
