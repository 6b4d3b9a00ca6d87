package pgxrouter

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// transaction is one that Millrace has begun through package sql.
// Its connection goes back to the pool only if no handler can reach it any more.
type transaction struct {
	ctx     context.Context
	conn    *conn
	options pgx.TxOptions
	inner   pgx.Tx // nil until BEGIN is sent
	guard   guard

	// These are for relay.go.
	relay   sqldb.Relay
	taken   atomic.Bool // someone is sending the COMMIT
	ended   chan struct{}
	outcome error
}

func (t *transaction) Commit() error {
	busy, exposed := t.guard.end()
	if !busy && !exposed {
		defer t.leaveConn()
		return t.commitOrRelay()
	}
	pg := t.inner.Conn().PgConn()
	busy = busy || pg.IsBusy()
	defer t.conn.cut(busy)
	switch {
	case busy:
		return sqldb.ErrInUse
	case pg.TxStatus() == noTransaction:
		return sql.ErrTxDone
	}
	return t.inner.Commit(t.ctx)
}

func (t *transaction) Rollback() error {
	busy, exposed := t.guard.end()
	if !busy && !exposed {
		defer t.leaveConn()
		if t.inner == nil {
			return nil
		}
		return t.inner.Rollback(t.ctx)
	}
	defer t.conn.cut(true)
	// Millrace must learn of a broken connection, which is not the handler's fault.
	// Once the context has ended the handler may still be running, and then nothing may read the connection's state.
	if !busy && t.ctx.Err() == nil && t.inner.Conn().IsClosed() {
		return pgconn.ErrConnClosed
	}
	return nil
}

func (t *transaction) leaveConn() { t.conn.tx, t.conn.on = nil, t.conn.pooled }

// noTransaction is the status of a connection that is outside any transaction.
const noTransaction = 'I'

// txRequest is an argument that asks the driver for its transaction. Nothing is sent to the server.
type txRequest struct{ tx *transaction }

// handlerTx returns the pgx side of a transaction that was begun on an [adapter].
func handlerTx(std *sql.Tx) *guardedTx {
	var request txRequest
	if _, err := std.ExecContext(context.Background(), "", &request); err != nil {
		return &guardedTx{guard: &guard{ended: true}, std: std} // it has ended, and each call says so
	}
	return &guardedTx{inner: request.tx.inner, guard: &request.tx.guard, std: std}
}
