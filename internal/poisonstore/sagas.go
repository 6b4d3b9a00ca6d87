package poisonstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file keeps a discard from leaving a saga instance to wait for ever.

// CheckDiscard returns the refusal that [Discard] would give for a saga's timer. It changes nothing.
func CheckDiscard(ctx context.Context, s sqldb.Querier, service string, id int64) error {
	e, body, err := Read(ctx, s, service, id)
	if err == nil {
		_, _, err = without(ctx, s, tables.Sagas.Get, e, body.Message)
	}
	return err
}

// tellSaga makes an instance stop waiting for a timer or a request that is discarded.
func tellSaga(ctx context.Context, tx *sqldb.Tx, e tables.Entry, msg *message.Message) error {
	row, changed, err := without(ctx, tx.Querier, tables.Sagas.Lock, e, msg)
	if err != nil || !changed {
		return err
	}
	return tables.Sagas.SaveProgress(ctx, tx, row)
}

// without returns the instance that waits for the message, as it will be after the discard.
func without(ctx context.Context, s sqldb.Querier, read tables.SagaReader, e tables.Entry, msg *message.Message) (row tables.Saga, changed bool, err error) {
	call, err := envelope.ParseCall(msg.Metadata[envelope.SagaCall])
	if err != nil || e.Topic != envelope.SagaTopic(e.Service, e.Handler) {
		return row, false, nil
	}
	if row, err = read(ctx, s, tables.SagaRef{Service: e.Service, Saga: e.Handler, ID: call.ID}); errors.Is(err, sql.ErrNoRows) {
		return row, false, nil
	} else if err != nil {
		return row, false, err
	}
	p := &row.Progress
	if changed = p.Request != nil && p.Request.MessageID == msg.UUID; changed {
		row.DropRequest("it failed, and was discarded")
	}
	if timer, set := p.Timers[call.Name]; !set || timer.MessageID != msg.UUID {
		return row, changed, nil
	}
	// With steps, a deadline ends the instance or makes it stuck, so it can do without its other timers.
	if len(p.Steps) == 0 || strings.HasPrefix(call.Name, tables.DeadlinePrefix) {
		return row, false, fmt.Errorf("%w: entry %d is the timer %q of instance %q of saga %s, which could then wait for ever: replay it, or give the instance up first",
			envelope.ErrInvalid, e.ID, call.Name, call.ID, e.Handler)
	}
	delete(p.Timers, call.Name)
	row.Note(e.Topic, msg.UUID, "the timer "+call.Name+" failed, and was discarded")
	return row, true, nil
}
