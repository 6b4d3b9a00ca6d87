package outbox

import (
	"context"
	"database/sql"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
)

// write inserts rows with watermill-sql's publisher.
func (o *Outbox) write(ctx context.Context, tx Tx, topic string, rows []tables.Row) error {
	for _, batch := range tables.Batches(rows) {
		publisher, err := wsql.NewPublisher(executor{ctx: ctx, tx: tx}, wsql.PublisherConfig{SchemaAdapter: schema{db: o.db, rows: batch}}, nil)
		if err != nil {
			return err
		}
		if err := publisher.Publish(topic); err != nil {
			return o.db.Explain(err)
		}
	}
	return nil
}

// schema is the writing half of an adapter. Reading by offset loses rows, so that is the queue's job.
type schema struct {
	wsql.SchemaAdapter
	db   *instance.Instance
	rows []tables.Row
}

func (s schema) InsertQuery(string, message.Messages) (wsql.Query, error) {
	query, args := s.db.Bind(tables.Queue.InsertQuery(s.rows...))
	return wsql.Query{Query: query, Args: args}, nil
}

// executor supplies the caller's context, which the stock publisher drops.
type executor struct {
	wsql.ContextExecutor
	ctx context.Context
	tx  Tx
}

func (e executor) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	return e.tx.ExecContext(e.ctx, query, args...)
}
