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

const (
	// maxStatementRows stays well within every server's limit on the arguments of a statement.
	maxStatementRows = 500
	// New has checked that the server accepts a statement this much larger than the payload limit.
	statementMargin = 1 << 20
	// harmless stands in where watermill-sql needs a statement and there is nothing to do.
	harmless = "SELECT 1"
)

// SchemaAdapter makes a stock watermill-sql Publisher write into the outbox. Create that publisher on a
// transaction of the outbox's database. Messages are checked, sealed, stamped, ordered and delayed as by [Outbox.Add].
// The trace and the cause come from the first message's context.
//
// The stock publisher runs one statement for each call. So a call fails with [ErrInvalid] if it has
// more than 500 messages, or if together they exceed the payload limit by more than 1 MiB.
//
// AutoInitializeSchema has no effect, because the store creates the tables. A watermill-sql
// Subscriber cannot use this adapter: it receives nothing, and logs an error at each poll.
func (o *Outbox) SchemaAdapter() wsql.SchemaAdapter { return schemaAdapter{box: o} }

type schemaAdapter struct {
	box *Outbox
	add *addCall // nil unless the publisher belongs to Add
}

// InsertQuery checks every message before it returns a statement, so a refusal writes nothing.
func (s schemaAdapter) InsertQuery(topic string, messages message.Messages) (wsql.Query, error) {
	rows, err := s.box.rows(s.context(messages), topic, messages)
	if s.add != nil {
		s.add.refusal = err
	}
	switch {
	case err != nil:
		return wsql.Query{}, err
	case len(rows) == 0:
		return wsql.Query{Query: harmless}, nil
	case s.add != nil:
		batches := tables.Batches(rows)
		s.add.laterBatches = batches[1:]
		return s.box.statement(batches[0]), nil
	}
	query, err := s.box.onlyStatement(rows)
	if err != nil {
		return wsql.Query{}, fmt.Errorf("publish to %s: %w", topic, err)
	}
	s.box.db.Nudge(s.box.queue) // the stock publisher does not call the adapter after the insert
	return query, nil
}

func (s schemaAdapter) context(messages message.Messages) context.Context {
	switch {
	case s.add != nil:
		return s.add.ctx
	case len(messages) > 0:
		return messages[0].Context()
	default:
		return context.Background()
	}
}

func (schemaAdapter) SchemaInitializingQueries(string) []wsql.Query { return nil }

// SelectQuery cannot return an error. So it selects one row, and UnmarshalMessage returns the error.
func (schemaAdapter) SelectQuery(string, string, wsql.OffsetsAdapter) wsql.Query {
	return wsql.Query{Query: harmless}
}

// UnmarshalMessage always fails. A subscriber reads by offset, and would skip rows that commit late.
func (schemaAdapter) UnmarshalMessage(wsql.Scanner) (wsql.Row, error) {
	return wsql.Row{}, errors.New("the outbox's SchemaAdapter is only for publishers: run Outbox.Forward, and subscribe to its transport")
}

func (schemaAdapter) SubscribeIsolationLevel() sql.IsolationLevel { return sql.LevelDefault }

func (o *Outbox) statement(rows []tables.Row) wsql.Query {
	query, args := o.db.Bind(tables.Queue.OrderedInsertQuery(o.db.DB, rows...))
	return wsql.Query{Query: query, Args: args}
}

// onlyStatement puts all rows in one statement, if every server would accept it. A server's own
// refusal would come too late: it can abort the transaction or close the connection.
func (o *Outbox) onlyStatement(rows []tables.Row) (wsql.Query, error) {
	const fix = "publish fewer in each call, or use Outbox.Add"
	if len(rows) > maxStatementRows {
		return wsql.Query{}, fmt.Errorf("%w: the call has %d messages and the limit is %d: %s", ErrInvalid, len(rows), maxStatementRows, fix)
	}
	query := o.statement(rows)
	size := len(query.Query)
	for _, arg := range query.Args {
		switch arg := arg.(type) {
		case []byte:
			size += len(arg)
		case string:
			size += len(arg)
		}
	}
	if limit := o.cfg.MaxPayload + statementMargin; size > limit {
		return wsql.Query{}, fmt.Errorf("%w: the call's statement is %d bytes and the limit is %d: %s", ErrInvalid, size, limit, fix)
	}
	return query, nil
}
