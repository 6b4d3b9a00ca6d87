package poisonstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// The errors that package poison exports.
var (
	ErrNotFound = errors.New("no such poison entry")
	ErrResolved = errors.New("the poison entry is already resolved")
)

// Get returns one of the service's entries.
func Get(ctx context.Context, s sqldb.Querier, service string, id int64) (tables.Entry, error) {
	e, err := tables.Poison.Get(ctx, s, service, id)
	return e, nameMissing(id, err)
}

// Read is [Get] with the entry's body.
func Read(ctx context.Context, s sqldb.Querier, service string, id int64) (e tables.Entry, body tables.Body, err error) {
	if e, err = Get(ctx, s, service, id); err == nil {
		body, err = tables.PoisonParts.Read(ctx, s, id)
	}
	return e, body, err
}

func nameMissing(id int64, err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("%w: %d", ErrNotFound, id)
	}
	return err
}

// Resolve locks an open entry and gives it its final state. It returns the entry as it was.
func Resolve(ctx context.Context, tx *sqldb.Tx, service string, id int64, state string) (tables.Entry, error) {
	e, err := tables.Poison.Lock(ctx, tx, service, id)
	if err != nil {
		return e, nameMissing(id, err)
	}
	if e.State != tables.Open {
		return e, fmt.Errorf("%w: %d was %s", ErrResolved, id, e.State)
	}
	return e, tables.Poison.Resolve(ctx, tx.Querier, id, state)
}

// Replay puts an entry's message back in the queue that it came from, with the corrected payload unless that is nil.
func Replay(ctx context.Context, tx *sqldb.Tx, service string, id int64, corrected []byte) error {
	e, err := Resolve(ctx, tx, service, id, tables.Replayed)
	if err != nil {
		return err
	}
	if e.Reason == tables.ReasonLost {
		return fmt.Errorf("%w: entry %d stands for lost messages, and has none to replay: repair their effects, then discard it", envelope.ErrInvalid, id)
	}
	body, err := tables.PoisonParts.Read(ctx, tx.Querier, id)
	if err != nil {
		return err
	}
	msg := body.Message
	delete(msg.Metadata, envelope.Corrupt)
	delete(msg.Metadata, envelope.OverLimit)
	if e.Reason == tables.ReasonConflict {
		msg.UUID = cmp.Or(msg.Metadata[envelope.OwnID], msg.UUID)
	}
	if corrected != nil {
		digest.Correct(msg, corrected)
		delete(msg.Metadata, envelope.Unreadable)
		if err := tables.PoisonParts.InsertCorrected(ctx, tx, id, corrected); err != nil {
			return err
		}
	}
	if len(msg.UUID) > envelope.MaxID {
		return fmt.Errorf("%w: the id is %d bytes and the limit is %d: publish it again with a shorter one, then discard this entry",
			envelope.ErrInvalid, len(msg.UUID), envelope.MaxID)
	}
	if size := envelope.Size(msg); size > tables.PieceSize {
		if err := tx.CheckPayload(ctx, size); err != nil {
			return err
		}
	}
	key := heldKey(e)
	return key.Resume(ctx, tx, tables.NewRow(key.Queue, e.Topic, msg))
}

// Discard gives up on an entry's message. If that is an unresolved prepared message, it is rolled back.
func Discard(ctx context.Context, tx *sqldb.Tx, service string, id int64) error {
	e, err := Resolve(ctx, tx, service, id, tables.Discarded)
	if err != nil {
		return err
	}
	if e.Reason == tables.ReasonUnresolved {
		return tables.Decisions.Decide(ctx, tx.Querier, tables.Prepared{Service: service, Topic: e.Topic, ID: e.MessageID}, tables.RolledBack, tables.ByDiscard)
	}
	body, err := tables.PoisonParts.Read(ctx, tx.Querier, id)
	if err != nil {
		return err
	}
	sum, _ := digest.Of(body.Message, digest.Opened{}).Digest(ctx) // an operator may have no keys, and this needs none
	if _, err = GiveUp(ctx, tx, e, tables.Discarded, sum); err != nil {
		return err
	}
	return tellSaga(ctx, tx, e, body.Message)
}

// GiveUp records the outcome in the handler's inbox, so that a later copy is dropped, and frees the entry's key.
// It reports false if the handler was already done with the id.
func GiveUp(ctx context.Context, tx *sqldb.Tx, e tables.Entry, outcome, sum string) (first bool, err error) {
	if first = true; e.Handler != "" && e.MessageID != "" {
		key := tables.InboxKey{Service: e.Service, Handler: e.Handler, Topic: e.Topic, ID: e.MessageID}
		if first, err = tables.Inbox.Insert(ctx, tx.Querier, tables.Record{InboxKey: key, Outcome: outcome, Digest: sum}); err != nil {
			return false, err
		}
	}
	return first, heldKey(e).Release(ctx, tx)
}

func heldKey(e tables.Entry) queue.HeldKey {
	return queue.HeldKey{Queue: sourceQueue(e), Lane: e.Lane, Entry: e.ID}
}
