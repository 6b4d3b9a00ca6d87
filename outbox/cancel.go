package outbox

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// QueryTx is a [Tx] that can read.
type QueryTx interface {
	Tx
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// CancelResult is the answer of [Outbox.Cancel].
type CancelResult string

// The answers.
const (
	// Cancelled means that the message will not be sent if the transaction commits.
	Cancelled CancelResult = "cancelled"
	// TooLate means that the message has been sent, or is on its way.
	TooLate CancelResult = "too late"
	// NotFound means that the transaction sees no such message, waiting or in the history.
	NotFound CancelResult = "not found"
)

// Cancel withdraws a delayed message in tx. A message that is in its key's order is on its way
// from the moment it is published.
func (o *Outbox) Cancel(ctx context.Context, tx QueryTx, topic, id string) (CancelResult, error) {
	s := o.db.On(tx)
	deleted, left, err := queue.Cancel(ctx, s, o.queue, topic, id)
	if err == nil && deleted+left == 0 {
		const match = " WHERE msg_id = $1 AND service = $2 AND topic = $3"
		err = s.Get(ctx, sqldb.Q("SELECT (SELECT COUNT(*) FROM millrace_history"+s.Index("millrace_history_msg")+match+") + "+
			"(SELECT COUNT(*) FROM millrace_poison"+s.Index("millrace_poison_msg")+match+" AND handler = '')", []byte(id), o.cfg.Service, topic), &left)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("cancel a message of %s: %w", topic, err)
	case left > 0:
		return TooLate, nil
	case deleted > 0:
		return Cancelled, nil
	default:
		return NotFound, nil
	}
}
