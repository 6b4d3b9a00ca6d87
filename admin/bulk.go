package admin

import (
	"context"
	"errors"
	"iter"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Bulk controls an action on many messages. The zero value goes at full speed.
type Bulk struct {
	// DryRun only counts.
	DryRun bool
	// Rate bounds the messages a second. Default: no bound.
	Rate float64
	// Progress, if set, is called on the caller's goroutine after each batch.
	Progress func(Result)
}

// Result is how far a bulk action has come. What is done stays done if the action stops early.
type Result struct {
	// Matched is how many were selected at the start.
	Matched int `json:"matched"`
	Done    int `json:"done"`
	// Skipped were refused, such as an entry that someone else had resolved. Problems gives the first ten reasons.
	Skipped  int      `json:"skipped"`
	Problems []string `json:"problems,omitempty"`
	// Through is the highest id among the selected poison entries.
	Through int64 `json:"through,omitempty"`
}

func (r *Result) skip(n int, why string) {
	if r.Skipped += n; len(r.Problems) < 10 {
		r.Problems = append(r.Problems, why)
	}
}

// job applies one step to many items, in batches that each commit with their audit record.
type job[T any] struct {
	*Admin
	Bulk
	record
	Result
	step func(context.Context, *sqldb.Tx, T) (touched, error)
}

func (j *job[T]) run(ctx context.Context, items iter.Seq2[T, error]) (Result, error) {
	if !(j.Rate >= 0) {
		return j.Result, refuse("the rate is %v: give a number of messages a second, or 0 for no bound", j.Rate)
	}
	if j.DryRun || j.Matched == 0 {
		return j.Result, nil
	}
	size, pace := 100, rate.NewLimiter(rate.Inf, 0)
	if j.Rate > 0 {
		size = int(min(100, max(1, j.Rate/10)))
		pace = rate.NewLimiter(rate.Limit(j.Rate), size)
	}
	var batch []T
	flush := func() error {
		if err := pace.WaitN(ctx, len(batch)); err != nil || len(batch) == 0 {
			return err
		}
		err := j.apply(ctx, batch)
		if batch = batch[:0]; j.Progress != nil {
			j.Progress(j.Result)
		}
		return err
	}
	for item, err := range items {
		if err == nil {
			if batch = append(batch, item); len(batch) == size {
				err = flush()
			}
		}
		if err != nil {
			return j.Result, err
		}
	}
	err := flush()
	return j.Result, err
}

// apply runs a failed batch singly, so that one bad item stops no other.
func (j *job[T]) apply(ctx context.Context, batch []T) error {
	err := j.change(ctx, &j.record, func(ctx context.Context, tx *sqldb.Tx) (done []touched, err error) {
		done = make([]touched, len(batch))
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
	case errors.Is(err, ErrRefused) || errors.Is(err, ErrNotFound):
		j.skip(1, err.Error())
	default:
		return err
	}
	return nil
}
