package wrong

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/millrace-go/millrace/examples/layers/withgorm"
	"github.com/millrace-go/millrace/examples/layers/withsqlc"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
	"github.com/millrace-go/millrace/saga"

	"example.com/shop/books"
)

const insert = "INSERT INTO ledger VALUES (1)"

func pools(r *router.Router, db *sql.DB, x *sqlx.DB, orm *gorm.DB, queries *withsqlc.Queries, pool *pgxpool.Pool) {
	paid.Handle(r, "a", func(ctx context.Context, tx *sql.Tx, n int) error {
		db.Exec(insert)                                                         // want ^DB.Exec writes through a pool.+call it on tx
		db.QueryRowContext(ctx, "-- note\n"+insert+" RETURNING id").Scan(&n)    // want pool
		db.Query("WITH old AS (DELETE FROM a RETURNING id) SELECT id FROM old") // want pool
		x.NamedExecContext(ctx, insert, n)                                      // want pool
		x.GetContext(ctx, &n, x.Rebind(insert))                                 // want pool
		sqlx.NamedExecContext(ctx, x, insert, n)                                // want pool
		books.Insert(ctx, x)                                                    // want pool
		books.NewRepo(db).Save(ctx)                                             // want pool
		orm.WithContext(ctx).Table("ledger").Create(&n)                         // want ^DB.Create writes outside.+ConnPool
		queries.CreateShipment(ctx, withsqlc.CreateShipmentParams{})            // want ^Queries.CreateShipment writes outside.+WithTx
		withsqlc.New(db).CreateShipment(ctx, withsqlc.CreateShipmentParams{})   // want WithTx
		orm.Transaction(func(orm *gorm.DB) error {
			return orm.Save(&n).Error // want ConnPool
		})
		own, _ := db.Begin()
		own.Exec(insert)             // want pool
		paid.Publish(ctx, r, own, n) // want pool
		own.Commit()
		exec := db.Exec
		exec(insert) // want ^DB.Exec writes
		statement, _ := db.Prepare(insert)
		statement.Exec() // want pool
		go func() {
			db.Exec(insert) // want pool
		}()
		return books.Transact(ctx, db, func(tx *sql.Tx) error {
			return books.Insert(ctx, tx) // want pool
		})
	})
	paid.Handle(r, "b", pgxrouter.Handler(func(ctx context.Context, _ pgx.Tx, _ int) error {
		pool.Exec(ctx, insert)            // want ^Pool.Exec writes through a pool
		pool.CopyFrom(ctx, nil, nil, nil) // want pool
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insert) // want pool
			return err
		})
	}))
}

func endings(r *router.Router) {
	paid.Handle(r, "a", func(ctx context.Context, tx *sql.Tx, _ int) error {
		defer func() {
			_ = tx.Rollback() // want ends
		}()
		_, err := tx.ExecContext(ctx, "COMMIT")              // want ends
		return errors.Join(err, (&sqlx.Tx{Tx: tx}).Commit()) // want ends
	})
}

func ignoredErrors(r *router.Router, orm *gorm.DB, queries *withsqlc.Queries) {
	paid.Handle(r, "a", func(ctx context.Context, tx *sql.Tx, n int) error {
		tx.Exec(insert)                                                         // want ^Tx.Exec can fail, and its error is ignored.+return the error
		_, _ = tx.ExecContext(ctx, insert)                                      // want ignored
		_ = tx.QueryRow("SELECT 1").Scan(&n)                                    // want Row.Scan can fail
		_ = paid.Publish(ctx, r, tx, n)                                         // want Topic.Publish can fail
		books.NewRepo(tx).Save(ctx)                                             // want Repo.Save can fail
		queries.WithTx(tx).CreateShipment(ctx, withsqlc.CreateShipmentParams{}) // want ignored
		withgorm.In(ctx, orm, tx).Create(&n)                                    // want ignored
		if _, err := tx.Exec(insert); err != nil {                              // want ignored
			slog.ErrorContext(ctx, "cannot book", "error", err)
		}
		if err := books.Insert(ctx, tx); err != nil { // want ignored
			return nil
		}
		_, err := tx.Exec(insert) // want ignored
		_, err = tx.Exec(insert)
		return err
	})
	paid.Handle(r, "b", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, n int) error {
		tx.Exec(ctx, insert)                      // want ignored
		paid.Publish(ctx, r, pgxrouter.Tx(tx), n) // want ignored
		return nil
	}))
}

func sends(ctx context.Context, r, another *router.Router, s *service, stream router.Stream, a, b *sql.DB) {
	paid.Handle(r, "a", func(ctx context.Context, _ *sql.Tx, n int) error {
		paid.Send(ctx, another, n)            // want ^Topic.Send goes to another router.+use Publish
		paid.Send(context.Background(), r, n) // want pass the handler's ctx
		return nil
	})
	stream.Handle(s.own, "b", []router.Case{paid.Do(s.send)})
	first, _ := router.New(ctx, router.Config{}, a)
	second, _ := router.New(ctx, router.Config{}, b)
	saga.New[int](first, "c").OnCompleted(func(ctx context.Context, _ *saga.Instance[int]) error {
		_, err := paid.Send(ctx, second, 1) // want another router
		return err
	})
}

func (s *service) send(ctx context.Context, _ *sql.Tx, n int) error {
	_, err := paid.Send(ctx, s.another, n) // want another router
	return err
}

func directives(r *router.Router, db *sql.DB) {
	paid.Handle(r, "a", func(context.Context, *sql.Tx, int) error {
		db.Exec(insert) //millracevet:ignore it covers only this line
		db.Exec(insert) // want pool
		db.Exec(insert) /* want needs a reason */ //millracevet:ignore
		return nil
	})
}
