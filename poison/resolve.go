package poison

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/inbox"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Replay gives the message, with fresh attempts, to the handler that failed and to no other.
// A message that holds its key takes its old place. An unsent message returns to the outbox,
// and an unresolved one to its checks.
func (s *Store) Replay(ctx context.Context, id int64) error { return s.replay(ctx, id, nil) }

// ReplayCorrected is [Store.Replay] with another payload. The entry keeps both.
func (s *Store) ReplayCorrected(ctx context.Context, id int64, payload []byte) error {
	return s.replay(ctx, id, append([]byte{}, payload...))
}

func (s *Store) replay(ctx context.Context, id int64, corrected []byte) error {
	return s.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		entry, err := s.resolve(ctx, tx, id, Replayed)
		if err != nil {
			return err
		}
		d, err := detail(ctx, tx.Session, entry)
		if err != nil {
			return err
		}
		msg := d.Message
		delete(msg.Metadata, envelope.Corrupt)
		if corrected != nil {
			msg.Payload = corrected
			if err := writeParts(ctx, tx, id, map[string][]byte{partCorrected: corrected}); err != nil {
				return err
			}
		}
		if len(msg.UUID) > envelope.MaxID {
			return fmt.Errorf("%w: the id is %d bytes and the limit is %d: publish it again with a shorter one, then discard this entry",
				envelope.ErrInvalid, len(msg.UUID), envelope.MaxID)
		}
		if size := queue.Size(msg); size > pieceSize {
			if err := tx.CheckPayload(ctx, size); err != nil {
				return err
			}
		}
		hold := s.hold(entry)
		return hold.Resume(ctx, tx, queue.NewRow(hold.Queue, entry.Topic, msg))
	})
}

// Discard gives up on the message and frees its key. The handler's inbox records this, so a later
// copy is dropped too. Discarding an unresolved prepared message rolls it back.
func (s *Store) Discard(ctx context.Context, id int64) error {
	return s.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		entry, err := s.resolve(ctx, tx, id, Discarded)
		if err != nil {
			return err
		}
		if entry.Reason == Unresolved {
			return tx.Do(ctx, sqldb.Q("UPDATE millrace_decisions SET decision = 'rolled_back', decided_at = {now} "+
				"WHERE msg_id = $1 AND service = $2 AND topic = $3 AND decision = 'unknown'", []byte(entry.MessageID), s.service, entry.Topic))
		}
		if _, err := s.record(ctx, tx, entry, inbox.Discarded); err != nil {
			return err
		}
		return s.hold(entry).Release(ctx, tx)
	})
}

// resolve locks an open entry and closes it.
func (s *Store) resolve(ctx context.Context, tx *sqldb.Tx, id int64, state State) (Entry, error) {
	entry, err := s.entry(ctx, tx.Session, id, "{lock}")
	if err != nil {
		return Entry{}, err
	}
	if entry.State != Open {
		return Entry{}, fmt.Errorf("%w: %d was %s", ErrResolved, id, entry.State)
	}
	return entry, tx.Do(ctx, sqldb.Q("UPDATE millrace_poison SET state = $2, lane = NULL, resolved_at = {now} WHERE id = $1", id, string(state)))
}

// record reports false if the handler was already done with the message.
func (s *Store) record(ctx context.Context, tx *sqldb.Tx, e Entry, outcome string) (bool, error) {
	if e.Handler == "" || e.MessageID == "" {
		return true, nil
	}
	return inbox.Insert(ctx, tx.Session, inbox.Record{Outcome: outcome, Key: inbox.Key{Service: s.service, Handler: e.Handler, Topic: e.Topic, ID: e.MessageID}})
}
