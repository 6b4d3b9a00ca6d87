package poisonstore

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
)

// Correction returns a corrected payload as [Replay] must get it: never nil, with the entry's card numbers in place of
// their masks, and sealed if the entry or its topic is.
// Call it before the transaction, because it may wait for a key.
func Correction(ctx context.Context, db *instance.Instance, e tables.Entry, original, payload []byte) (_ []byte, err error) {
	switch {
	case !seal.IsSealed(original) && !db.Sealer.Seals(e.Topic):
		return unmask(original, payload)
	case seal.IsSealed(payload): // such as the intact copy from the history
		if _, err := db.Sealer.Open(ctx, e.Topic, payload); err != nil {
			return nil, fmt.Errorf("%w: the correction is sealed already, but: %w", envelope.ErrInvalid, err)
		}
		return payload, nil
	}
	if seal.IsSealed(original) {
		if original, err = db.Sealer.Open(ctx, e.Topic, original); err != nil { // a damaged one can still be replaced
			if _, masked := unmask(nil, payload); masked != nil {
				return nil, fmt.Errorf("%w: the correction has a mask, but entry %d does not open: %w", envelope.ErrInvalid, e.ID, err)
			}
		}
	}
	if payload, err = unmask(original, payload); err != nil {
		return nil, err
	}
	sealed, err := db.Sealer.Seal(ctx, e.Topic, e.Topic, payload)
	if err != nil {
		return nil, fmt.Errorf("%w: entry %d or its topic is sealed, so its correction must be too: %w", envelope.ErrInvalid, e.ID, err)
	}
	return sealed, nil
}

func unmask(original, corrected []byte) ([]byte, error) {
	whole, err := mask.Restore(string(original), string(corrected))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", envelope.ErrInvalid, err)
	}
	return []byte(whole), nil
}
