package erase

import (
	"context"
	"slices"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

func (e *eraser) eraseMessages(ctx context.Context) error {
	// A saga's own messages were found last, through the others. So they go first.
	for _, batch := range slices.Backward(slices.Collect(slices.Chunk(e.order, eraseBatch))) {
		batch = slices.DeleteFunc(slices.Clone(batch), func(m *foundMessage) bool { return m.left == "" && !m.needsErasing() })
		if !e.DryRun {
			if err := e.eraseEverywhere(ctx, batch); err != nil {
				return err
			}
		}
		for _, m := range batch {
			if m.left != "" {
				e.Left = append(e.Left, ErasureItem{Topic: m.Topic, ID: m.ID, Note: m.left})
			} else {
				e.Erased = append(e.Erased, ErasureItem{Topic: m.Topic, ID: m.ID, Note: e.undelivered(m)})
			}
		}
	}
	return nil
}

// eraseEverywhere erases each message in its publisher's database last. Only that may know its key,
// and a subscriber's database must refuse a resend before the message counts as erased.
func (e *eraser) eraseEverywhere(ctx context.Context, batch []*foundMessage) error {
	for _, published := range []bool{false, true} {
		for i, p := range e.places {
			here := slices.DeleteFunc(slices.Clone(batch), func(m *foundMessage) bool {
				return m.left != "" || m.remains[i].SentAt.IsZero() == published
			})
			if err := p.eraseMessages(ctx, here); err != nil {
				return err
			}
		}
	}
	return nil
}

// eraseMessages is one transaction. It leaves a message that has been queued again since the plan, for example by a resend.
func (p *place) eraseMessages(ctx context.Context, batch []*foundMessage) error {
	if len(batch) == 0 {
		return nil
	}
	return p.Change(ctx, &p.record, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		if err := tables.Erasure.Lock(ctx, tx); err != nil {
			return nil, err
		}
		found, err := tables.Erasure.Survey(ctx, tx.Querier, sought(batch))
		if err != nil {
			return nil, err
		}
		var finished []*tables.Remains
		for i, r := range found {
			unmarked := !r.Erased && !r.Namesake && (len(r.DoneAt) > 0 || p.subscribes(r.Topic))
			if batch[i].left = whyUnfinished(r); batch[i].left == "" && (r.HasContent() || unmarked) {
				finished = append(finished, r)
			}
		}
		if len(finished) == 0 {
			return nil, base.ErrAlreadyDone
		}
		return base.Convert(finished, func(r *tables.Remains) base.Touched { return r.MessageRef }), tables.Erasure.Remove(ctx, tx, finished)
	})
}
