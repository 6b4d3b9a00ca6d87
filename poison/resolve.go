package poison

import (
	"context"

	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Replay gives the message, with fresh attempts, to the handler that failed and to no other.
// A message that holds its key takes its old place. An unsent message returns to the outbox,
// and an unresolved one to its checks.
func (s *Store) Replay(ctx context.Context, id int64) error { return s.replay(ctx, id, nil) }

// ReplayCorrected is [Store.Replay] with another payload. The entry keeps both.
// On a sealed topic, pass the plaintext: it is stored sealed.
// A mask that the console or the CLI showed for one of the entry's cards becomes that card again. Any other mask is refused.
func (s *Store) ReplayCorrected(ctx context.Context, id int64, payload []byte) error {
	e, body, err := poisonstore.Read(ctx, s.db.Pool(), s.service, id)
	if err != nil {
		return err
	}
	corrected, err := poisonstore.Correction(ctx, s.db, e, body.Message.Payload, payload)
	if err != nil {
		return err
	}
	return s.replay(ctx, id, corrected)
}

func (s *Store) replay(ctx context.Context, id int64, corrected []byte) error {
	return s.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		return poisonstore.Replay(ctx, tx, s.service, id, corrected)
	})
}

// Discard gives up on the message and frees its key. The handler's inbox records this, so a later
// copy is dropped too. Discarding an unresolved prepared message rolls it back.
func (s *Store) Discard(ctx context.Context, id int64) error {
	return s.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return poisonstore.Discard(ctx, tx, s.service, id) })
}
