package wrong

import (
	"context"
	"database/sql"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
	"github.com/millrace-go/millrace/saga"
	"github.com/millrace-go/millrace/store"

	"example.com/shop/books"
)

var paid = router.NewTopic[int]("paid")

func everyKindOfHandler(r *router.Router, stream router.Stream, sg *saga.Saga[int], action saga.Action[int]) {
	paid.Handle(r, "a", func(_ context.Context, tx *sql.Tx, _ int) error {
		return tx.Commit() // want ^Tx.Commit ends the handler's transaction: remove it
	}, paid.Compensate(func(_ context.Context, tx *sql.Tx, _ int, _ poison.Entry) error {
		return tx.Rollback() // want Tx.Rollback ends
	}))
	stream.Handle(r, "b", []router.Case{paid.Do(func(_ context.Context, tx *sql.Tx, _ int) error {
		return tx.Commit() // want ends
	})})
	paid.Handle(r, "c", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, _ int) error {
		defer tx.Rollback(ctx) // want ends
		return nil
	}), paid.Compensate(pgxrouter.Compensation(func(ctx context.Context, tx pgx.Tx, _ int, _ poison.Entry) error {
		return tx.Commit(ctx) // want ends
	})))
	r.HandleRaw("d", "paid", func(msg *message.Message) ([]*message.Message, error) {
		tx, ok := store.TxFrom(msg.Context())
		if !ok {
			return nil, sql.ErrTxDone
		}
		return nil, tx.Commit() // want ends
	}, router.Ordered())
	action.Handle(r, func(_ context.Context, tx *sql.Tx, _ *int) error {
		return tx.Commit() // want ends
	}, func(_ context.Context, tx *sql.Tx, _ int) error {
		return tx.Commit() // want ends
	})
	saga.Start(sg, paid, nil, func(_ context.Context, s *saga.Instance[int], _ int) error {
		return s.Tx.Commit() // want ends
	})
	saga.On(sg, paid, nil, func(ctx context.Context, _ *saga.Instance[int], _ int) error {
		tx, _ := pgxrouter.TxFrom(ctx)
		return tx.Commit(ctx) // want ends
	}).AfterEnd(func(_ context.Context, s *saga.Instance[int], _ int) error {
		return s.Tx.Commit() // want ends
	})
	sg.OnTimer("t", func(_ context.Context, s *saga.Instance[int]) error {
		return books.Finish(s.Tx) // want ^Tx.Commit at books.go:\d+ ends
	})
}

type service struct {
	db           *sql.DB
	ledger       *books.Ledger
	own, another *router.Router
}

func everyWayToNameOne(r *router.Router, s *service) {
	paid.Handle(r, "a", named)
	paid.Handle(r, "b", s.method)
	paid.Handle(r, "c", s.ledger.Book)       // want ^Conn.ExecContext at books.go:\d+ writes through a pool
	paid.Handle(r, "d", books.Handler(s.db)) // want writes through a pool
	paid.Handle(r, "e", logged(wrapped))
	paid.Handle(r, "f", generic[int])
	register(r, paid, passedOn)
	local := func(_ context.Context, tx *sql.Tx, _ int) error {
		return tx.Commit() // want ends
	}
	paid.Handle(r, "g", local)
}

func named(_ context.Context, tx *sql.Tx, _ int) error {
	return tx.Commit() // want ends
}

func (s *service) method(ctx context.Context, _ *sql.Tx, _ int) error {
	return s.ledger.Add(ctx) // want writes through a pool
}

func wrapped(_ context.Context, tx *sql.Tx, _ int) error {
	return tx.Commit() // want ends
}

func generic[T any](_ context.Context, tx *sql.Tx, _ T) error {
	return tx.Commit() // want ends
}

func passedOn(_ context.Context, tx *sql.Tx, _ int) error {
	return tx.Commit() // want ends
}

func logged(next func(context.Context, *sql.Tx, int) error) func(context.Context, *sql.Tx, int) error {
	return func(ctx context.Context, tx *sql.Tx, n int) error { return next(ctx, tx, n) }
}

func register[T any](r *router.Router, topic router.Topic[T], fn func(context.Context, *sql.Tx, T) error) {
	topic.Handle(r, topic.Name(), fn)
}
