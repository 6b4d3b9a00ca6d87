package resend

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// batcher applies one step to many messages, in batches that each commit with their audit record.
type batcher struct {
	Admin
	base.Bulk
	base.Record
	base.Result
	step func(context.Context, *sqldb.Tx, sent) (base.Touched, error)
}

func (j *batcher) run(ctx context.Context, items iter.Seq2[sent, error]) (base.Result, error) {
	if j.Detach || j.Correction != nil {
		return j.Result, base.Refuse("a resend is no job, and takes no correction")
	}
	if err := j.Check(); err != nil || j.DryRun || j.Matched == 0 {
		return j.Result, err
	}
	size := base.BatchSize(j.Rate)
	pace := rate.NewLimiter(cmp.Or(rate.Limit(j.Rate), rate.Inf), size)
	for batch, err := range base.Chunks(items, size) {
		if err := cmp.Or(err, pace.WaitN(ctx, len(batch))); err != nil {
			return j.Result, err
		}
		if err = j.apply(ctx, batch); j.Progress != nil {
			j.Progress(j.Result)
		}
		if err != nil {
			return j.Result, err
		}
	}
	return j.Result, nil
}

// apply runs a failed batch singly, so that one bad item stops no other.
func (j *batcher) apply(ctx context.Context, batch []sent) error {
	err := j.Change(ctx, &j.Record, func(ctx context.Context, tx *sqldb.Tx) (done []base.Touched, err error) {
		done = make([]base.Touched, len(batch))
		for i := 0; i < len(batch) && err == nil; i++ {
			done[i], err = j.step(ctx, tx, batch[i])
		}
		return done, err
	})
	switch {
	case err == nil:
		j.Done += len(batch)
	case len(batch) > 1:
		for i := range batch {
			if err := j.apply(ctx, batch[i:i+1]); err != nil {
				return err
			}
		}
	case errors.Is(err, base.ErrRefused) || errors.Is(err, base.ErrNotFound):
		j.Skip(1, err.Error())
	default:
		return err
	}
	return nil
}
