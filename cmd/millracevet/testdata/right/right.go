// Package right has only correct code, which looks much like the mistakes.
package right

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/millrace-go/millrace/examples/layers"
	"github.com/millrace-go/millrace/examples/layers/withgorm"
	"github.com/millrace-go/millrace/examples/layers/withsqlc"
	"github.com/millrace-go/millrace/examples/layers/withsqlcpgx"
	"github.com/millrace-go/millrace/examples/layers/withsqlx"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
	"github.com/millrace-go/millrace/store"

	"example.com/shop/books"
)

const insert = "INSERT INTO ledger VALUES (1)"

var paid = router.NewTopic[int]("paid")

func recipes(r *router.Router, x *sqlx.DB, orm *gorm.DB, queries *withsqlc.Queries) {
	layers.Paid.Handle(r, "a", withgorm.Ship(orm))
	layers.Paid.Handle(r, "b", withsqlx.Ship(x))
	layers.Paid.Handle(r, "c", withsqlc.Ship(queries))
	layers.Paid.Handle(r, "d", pgxrouter.Handler(withsqlcpgx.Ship))
	paid.Handle(r, "e", func(ctx context.Context, tx *sql.Tx, n int) error {
		session := orm.WithContext(ctx)
		session.Statement.ConnPool = tx
		return session.Transaction(func(orm *gorm.DB) error { return orm.Create(&n).Error })
	})
	paid.Handle(r, "f", func(ctx context.Context, tx *sql.Tx, n int) error {
		queries := queries.WithTx(tx)
		return errors.Join(queries.CreateShipment(ctx, withsqlc.CreateShipmentParams{}),
			withgorm.In(ctx, orm, tx).Transaction(func(orm *gorm.DB) error { return orm.Create(&n).Error }))
	})
}

func reads(r *router.Router, db *sql.DB, orm *gorm.DB, queries *withsqlc.Queries, query string) {
	paid.Handle(r, "a", func(ctx context.Context, _ *sql.Tx, n int) error {
		db.QueryRow("SELECT 'delete from' FROM a").Scan(&n)
		db.QueryRow("WITH b AS (SELECT 1) SELECT * FROM a WHERE id IN (1) FOR UPDATE").Scan(&n)
		db.QueryRow(query).Scan(&n)
		db.Exec("SELECT 1")
		orm.First(&n)
		return books.Transact(ctx, db, func(tx *sql.Tx) error { return tx.QueryRow("SELECT 1").Scan(&n) })
	})
}

func withoutTransaction(r *router.Router, ledger *books.Ledger, options []router.HandlerOption) {
	paid.HandleExternal(r, "a", func(ctx context.Context, _ int) error { return ledger.Add(ctx) })
	raw := func(msg *message.Message) ([]*message.Message, error) { return nil, ledger.Add(msg.Context()) }
	r.HandleRaw("b", "paid", raw, router.External())
	r.HandleRaw("c", "paid", raw, options...)
}

// It has the signature of a handler, and is none.
func finish(_ context.Context, tx *sql.Tx, _ int) error { return tx.Commit() }

type unit struct{ conn books.Conn }

func helpers(r *router.Router, ledger *books.Ledger, db *sql.DB) {
	paid.Handle(r, "a", func(ctx context.Context, tx *sql.Tx, n int) error {
		u := unit{db}
		u.conn = tx
		return errors.Join(ledger.AddIn(ctx, tx), ledger.AddInEither(ctx, tx), books.NewRepo(tx).Save(ctx), books.FinishIf(tx, false),
			books.Insert(ctx, u.conn), inContext(ctx, db), recursive(ctx, tx, n))
	})
}

func inContext(ctx context.Context, db *sql.DB) error {
	if tx, ok := store.TxFrom(ctx); ok {
		return books.Insert(ctx, tx)
	}
	return books.Insert(ctx, db)
}

func recursive(ctx context.Context, tx *sql.Tx, n int) error {
	if n == 0 {
		return books.Insert(ctx, tx)
	}
	return recursive(ctx, tx, n-1)
}

func handledErrors(r *router.Router) {
	paid.Handle(r, "a", func(ctx context.Context, tx *sql.Tx, n int) (err error) {
		if err := tx.QueryRow("SELECT 1").Scan(&n); errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read: %w", err)
		}
		if _, err := tx.Exec(insert); err != nil {
			slog.Error("cannot book", "error", err)
			return errors.New("cannot book")
		}
		failed := false
		if _, err := tx.Exec(insert); err != nil {
			slog.Error("cannot book", "error", err)
			failed = true
		}
		if failed {
			return errors.New("cannot book")
		}
		rows, err := tx.Query("SELECT 1")
		if err != nil {
			return err
		}
		defer rows.Close()
		result, err := tx.Exec(insert)
		if err != nil {
			return err
		}
		changed, _ := result.RowsAffected()
		columns, _ := rows.Columns()
		slog.Info("booked", "rows", changed, "columns", columns)
		return rows.Err()
	})
	paid.Handle(r, "b", func(_ context.Context, tx *sql.Tx, _ int) error {
		if _, err := tx.Exec("SAVEPOINT a"); err != nil {
			return err
		}
		if _, err := tx.Exec(insert); err != nil {
			_, err = tx.Exec("ROLLBACK TO SAVEPOINT a")
			return err
		}
		return nil
	})
	paid.Handle(r, "c", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, _ int) error {
		rows, _ := tx.Query(ctx, "SELECT 1")
		if _, err := pgx.CollectRows(rows, pgx.RowTo[int]); err != nil {
			return err
		}
		_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { _, err := tx.Exec(ctx, insert); return err })
		savepoint, err := tx.Begin(ctx)
		if err != nil {
			return err
		}
		defer savepoint.Rollback(ctx)
		if _, err := savepoint.Exec(ctx, insert); err != nil {
			return nil
		}
		return savepoint.Commit(ctx)
	}))
}

type service struct{ router *router.Router }

func (s *service) sends(ctx context.Context, r *router.Router, db *sql.DB) {
	send := func(ctx context.Context, _ *sql.Tx, n int) error {
		_, err := paid.Send(ctx, s.router, n)
		return err
	}
	paid.Handle(r, "a", send)
	paid.Handle(s.router, "b", send)
	first, _ := router.New(ctx, router.Config{}, db)
	second, _ := router.New(ctx, router.Config{}, db)
	paid.Handle(first, "c", func(ctx context.Context, _ *sql.Tx, n int) error {
		_, err := paid.Send(ctx, second, n)
		return err
	})
}

func onPurpose(r *router.Router, db *sql.DB) {
	paid.Handle(r, "a", func(ctx context.Context, _ *sql.Tx, _ int) error {
		//millracevet:ignore it counts the attempts
		db.Exec(insert)
		return audit(db)
	})
	//millracevet:ignore it tests a mistake
	paid.Handle(r, "b", func(_ context.Context, tx *sql.Tx, _ int) error {
		return tx.Commit()
	})
}

// audit must outlast a rollback.
//
//millracevet:ignore a failed attempt is recorded too
func audit(db *sql.DB) error {
	_, err := db.Exec(insert)
	return err
}

func batchesAndRequests(r *router.Router, ledger *books.Ledger, ask router.Request[int, string]) {
	paid.HandleExternalBatch(r, "a", func(ctx context.Context, _ []int) error { return ledger.Add(ctx) })
	ask.HandleExternal(r, "b", func(ctx context.Context, _ int) (string, error) { return "", ledger.Add(ctx) })
	ask.Handle(r, "c", func(ctx context.Context, tx *sql.Tx, n int) (string, error) {
		if err := tx.QueryRow("SELECT 1").Scan(&n); errors.Is(err, sql.ErrNoRows) {
			return "none", nil
		} else if err != nil {
			return "", err
		}
		return "done", books.Insert(ctx, tx)
	})
}
