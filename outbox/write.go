package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/tables"
)

// write inserts messages with watermill-sql's publisher and the outbox's schema adapter.
func (o *Outbox) write(ctx context.Context, tx Tx, topic string, messages []*message.Message) error {
	if len(messages) == 0 {
		return checkTopic(topic)
	}
	call, reused := o.calls.Get().(*addCall)
	if !reused {
		call = new(addCall)
		var err error
		if call.publisher, err = wsql.NewPublisher(call, wsql.PublisherConfig{SchemaAdapter: schemaAdapter{box: o, add: call}}, nil); err != nil {
			return err
		}
	}
	call.ctx, call.tx = ctx, tx
	defer func() {
		*call = addCall{publisher: call.publisher}
		o.calls.Put(call)
	}()
	switch err := call.publisher.Publish(topic, messages...); {
	case errors.Is(err, wsql.ErrInvalidTopicName): // the outbox's rule is stricter, so it refuses the name too
		return checkTopic(topic)
	case call.refusal != nil:
		return call.refusal // without the publisher's "cannot create insert query"
	case err != nil:
		return fmt.Errorf("publish to %s: %w", topic, o.db.Explain(err))
	}
	for _, batch := range call.laterBatches {
		query := o.statement(batch)
		if _, err := tx.ExecContext(ctx, query.Query, query.Args...); err != nil {
			return fmt.Errorf("publish to %s: %w", topic, o.db.Explain(err))
		}
	}
	return nil
}

// addCall gives one call of Add two things that the stock publisher lacks: the caller's context,
// and more than one statement.
type addCall struct {
	wsql.ContextExecutor // nil: the publisher calls only ExecContext

	publisher *wsql.Publisher // it writes through this value, and serves one call after another

	ctx context.Context
	tx  Tx
	// laterBatches are the checked rows that did not fit in the publisher's statement.
	laterBatches [][]tables.Row
	// refusal says why the messages did not become rows.
	refusal error
}

func (c *addCall) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	return c.tx.ExecContext(c.ctx, query, args...)
}
