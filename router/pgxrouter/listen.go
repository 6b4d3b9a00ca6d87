package pgxrouter

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/timing"
)

// checkEvery is how often the listener makes sure that its server still answers, and is still the primary.
const checkEvery = 15 * time.Second

var (
	errPooler   = errors.New("the connection goes through a pooler")
	errReadOnly = errors.New("the server is read-only")
)

// listener has a connection of its own, so that it takes none from the handlers.
type listener struct {
	// config returns how to connect. Refused says that the server did not accept the last login.
	config            func(ctx context.Context, refused bool) (*pgx.ConnConfig, error)
	log               *slog.Logger
	evenThroughPooler bool
}

// Listener is how package router finds out that this driver can listen.
func (a adapter) Listener(_ context.Context, _ *sql.DB, log *slog.Logger, evenThroughPooler bool) (instance.Listener, error) {
	return listener{a.connConfig, log, evenThroughPooler}, nil
}

func (a adapter) connConfig(ctx context.Context, _ bool) (*pgx.ConnConfig, error) {
	config := a.pool.Config() // a copy
	if config.BeforeConnect == nil {
		return config.ConnConfig, nil
	}
	return config.ConnConfig, config.BeforeConnect(ctx, config.ConnConfig) // it may fetch a password
}

func (l listener) Listen(ctx context.Context, channel string, hear func(queue string)) {
	warn, pauses := rate.Sometimes{Interval: time.Minute}, timing.Backoff()
	for refused := false; ; {
		began := time.Now()
		err := l.listen(ctx, channel, hear, refused)
		answer, ok := errors.AsType[*pgconn.PgError](err)
		refused = ok && strings.HasPrefix(answer.Code, "28") // invalid authorization
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errPooler):
			l.log.Info("not listening for notifications through a pooler; polling finds new messages. If the pooler is in session mode, set database.notify to always")
			return
		case time.Since(began) > checkEvery:
			pauses.Reset()
		}
		warn.Do(func() {
			l.log.Warn("cannot listen for notifications; polling finds new messages meanwhile", "error", err)
		})
		_ = timing.Sleep(ctx, pauses.NextBackOff())
	}
}

// listen returns when its connection has failed or ctx has ended.
func (l listener) listen(ctx context.Context, channel string, hear func(string), refused bool) error {
	pg, err := l.connect(ctx, hear, refused)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		_ = pg.Close(ctx)
	}()
	if err := l.check(ctx, pg); err != nil {
		return err
	}
	if _, err := ask(ctx, pg, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
		return err
	}
	for {
		if err := receive(ctx, pg); err != nil {
			return err
		}
		if err := l.check(ctx, pg); err != nil {
			return err
		}
	}
}

func (l listener) connect(ctx context.Context, hear func(string), refused bool) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, sqldb.Timeout)
	defer cancel()
	config, err := l.config(ctx, refused)
	if err != nil {
		return nil, err
	}
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { hear(n.Payload) }
	// The application's own choice may make the end of a wait slow.
	config.BuildContextWatcherHandler = func(pg *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: pg.Conn()}
	}
	return pgconn.ConnectConfig(ctx, &config.Config)
}

// check refuses a server that will send no hints. It also refuses a pooler, which it knows by the process id that
// the pooler made up. In transaction mode, LISTEN would stay on a connection that other clients get.
func (l listener) check(ctx context.Context, pg *pgconn.PgConn) error {
	row, err := ask(ctx, pg, "SELECT pg_backend_pid(), current_setting('transaction_read_only')")
	switch {
	case err != nil:
		return err
	case !l.evenThroughPooler && string(row[0]) != strconv.FormatUint(uint64(pg.PID()), 10):
		return errPooler
	case string(row[1]) == "on":
		return errReadOnly
	}
	return nil
}

// ask runs a statement, and returns its first row if it has one.
func ask(ctx context.Context, pg *pgconn.PgConn, statement string) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, sqldb.Timeout/3)
	defer cancel()
	results, err := pg.Exec(ctx, statement).ReadAll()
	if err != nil || len(results[0].Rows) == 0 {
		return nil, err
	}
	return results[0].Rows[0], nil
}

// receive takes notifications until the next check is due.
func receive(ctx context.Context, pg *pgconn.PgConn) error {
	period, cancel := context.WithTimeout(ctx, checkEvery)
	defer cancel()
	for {
		if err := pg.WaitForNotification(period); period.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
	}
}
