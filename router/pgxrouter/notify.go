package pgxrouter

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/router"
)

// Notify lets a router from [router.New] wake other processes, and be woken by them, as one from [New] does.
// Give it to the processes that publish and to those that handle. A running router listens on one more connection, outside the pool.
//
// The database must be PostgreSQL, opened with the driver of package pgx/v5/stdlib. Otherwise router.New fails, unless Database.Notify is "never".
func Notify() router.Option { return router.WithNotifier(stdNotifier{}) }

// stdNotifier connects with the settings of one of the pool's connections.
type stdNotifier struct{}

func (stdNotifier) Listener(ctx context.Context, db *sql.DB, log *slog.Logger, evenThroughPooler bool) (instance.Listener, error) {
	config := func(ctx context.Context, refused bool) (config *pgx.ConnConfig, err error) {
		pooled, err := db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		defer pooled.Close()
		err = pooled.Raw(func(raw any) error {
			conn, ok := raw.(interface{ Conn() *pgx.Conn })
			if !ok {
				return fmt.Errorf(`pgxrouter.Notify needs PostgreSQL with the driver "pgx" of github.com/jackc/pgx/v5/stdlib, and the database has %T: `+
					"use that driver with no wrapper, remove the option, or set database.notify to never", db.Driver())
			}
			if config = conn.Conn().Config(); refused { // its password may have expired, and the pool fetches one for a new connection
				return driver.ErrBadConn
			}
			return nil
		})
		if errors.Is(err, driver.ErrBadConn) {
			err = nil
		}
		return config, err
	}
	_, err := config(ctx, false)
	return listener{config, log, evenThroughPooler}, err
}
