package pgxrouter

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// closeTimeout bounds saying goodbye to a server that may not answer.
const closeTimeout = time.Second

// adapter is the database/sql driver through which Millrace uses the pool. The one in pgx/v5/stdlib
// cannot take a connection out of the pool, which is the only safe end for one that a handler may still use.
type adapter struct {
	pool   *pgxpool.Pool
	relays bool // see [mayRelay]
}

func (a adapter) Driver() driver.Driver            { return a }
func (a adapter) Open(string) (driver.Conn, error) { return a.Connect(context.Background()) }
func (a adapter) MaxConns() int                    { return int(a.pool.Stat().MaxConns()) }
func (a adapter) Reset()                           { a.pool.Reset() }

func (a adapter) Connect(ctx context.Context) (driver.Conn, error) {
	if c := takeOver(ctx); c != nil {
		return c, nil
	}
	pooled, err := a.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{statements: statements{pooled}, pooled: pooled, acquired: time.Now(), relays: a.relays}, nil
}

// conn is one of the pool's connections, until Close. Package sql makes one call on it at a time.
type conn struct {
	statements
	pooled          *pgxpool.Conn // nil after cut, or after the next transaction has taken it over
	acquired        time.Time
	last            *transaction // the one whose COMMIT this connection must still send, or nil
	tx              *transaction // the open one, or nil
	relays, discard bool
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if c.pooled == nil {
		return nil, driver.ErrBadConn
	}
	var options pgx.TxOptions
	if level := sql.IsolationLevel(opts.Isolation); level != sql.LevelDefault {
		options.IsoLevel = pgx.TxIsoLevel(strings.ToLower(level.String()))
	}
	if opts.ReadOnly {
		options.AccessMode = pgx.ReadOnly
	}
	relay, own := sqldb.RelayIn(ctx)
	if !c.relays {
		relay.Ready = nil
	}
	if c.tx = (&transaction{ctx: ctx, conn: c, options: options, relay: relay}); !own {
		if err := c.begin(ctx); err != nil {
			c.tx = nil
			return nil, err
		}
	}
	return c.tx, nil
}

// Prepare is not that of [statements], whose statements would not send a BEGIN that is still due.
func (c *conn) Prepare(query string) (driver.Stmt, error) {
	if c.tx != nil {
		if err := c.begin(c.tx.ctx); err != nil {
			return nil, err
		}
	}
	return c.statements.Prepare(query)
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) == 1 {
		if request, ok := args[0].Value.(*txRequest); ok {
			request.tx = c.tx
			return driver.ResultNoRows, c.begin(ctx)
		}
	}
	if c.tx != nil && c.tx.inner == nil {
		return c.beginWith(ctx, query, appendValues(nil, args))
	}
	result, err := c.statements.ExecContext(ctx, query, args)
	return result, c.retryable(ctx, err)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	rows, err := c.statements.QueryContext(ctx, query, args)
	return rows, c.retryable(ctx, err)
}

// retryable has package sql try another connection if a statement outside a transaction was never sent.
func (c *conn) retryable(ctx context.Context, err error) error {
	if err != nil && c.tx == nil && ctx.Err() == nil && pgconn.SafeToRetry(err) {
		return errors.Join(err, driver.ErrBadConn)
	}
	return err
}

func (c *conn) Discard() { c.discard = true }

func (c *conn) Close() error {
	if c.pooled == nil {
		return nil
	}
	if c.commitLast(); c.discard { // the pool drops a closed connection
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = c.pooled.Conn().Close(ctx)
	}
	c.pooled.Release()
	return nil
}

// cut takes the connection out of the pool and closes its socket, so that the server rolls back.
// Another goroutine may be using the connection, so cut touches only what is safe for concurrent use.
func (c *conn) cut(running bool) {
	pg := c.pooled.Hijack().PgConn()
	c.pooled = nil
	// The server does not notice a closed socket during a statement. A pooler passes a cancel on only while the socket is open.
	if running {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = pg.CancelRequest(ctx)
	}
	_ = pg.Conn().Close()
}
