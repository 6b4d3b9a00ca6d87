package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/internal/tables"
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

// Cancel withdraws a delayed or debounced message in tx. A message that is in its key's order is on its way
// from the moment it is published.
func (o *Outbox) Cancel(ctx context.Context, tx QueryTx, topic, id string) (CancelResult, error) {
	if isNil(tx) {
		return "", errors.New("cancel: the transaction is nil")
	}
	if err := o.db.CheckTx(ctx, tx); err != nil {
		return "", fmt.Errorf("cancel a message of %s: %w", topic, err)
	}
	s := o.db.On(tx)
	deleted, left, err := tables.Queue.Cancel(ctx, s, o.queue, topic, id)
	tooLate := left > 0
	if err == nil && deleted+left == 0 {
		tooLate, err = tables.LeftOutbox(ctx, s, o.cfg.Service, tables.MessageRef{Topic: topic, ID: id})
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("cancel a message of %s: %w", topic, err)
	case tooLate:
		return TooLate, nil
	case deleted > 0:
		return Cancelled, nil
	default:
		return NotFound, nil
	}
}
