package admin

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/mask"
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
	// Started, if set, is called with the id of the [Job] of a replay or a discard, before its first batch.
	Started func(job int64)
}

// Result is how far a bulk action has come. What is done stays done if the action stops early.
type Result struct {
	// Matched is how many were selected at the start.
	Matched int `json:"matched"`
	Done    int `json:"done"`
	// Skipped were refused, such as an entry that someone else had resolved. Problems gives the first ten reasons.
	Skipped  int      `json:"skipped"`
	Problems []string `json:"problems,omitempty"`
	// Note says why a resend to one handler found nothing, or what it left out.
	Note string `json:"note,omitempty"`
	// Through is the highest id among the selected poison entries.
	Through int64 `json:"through,omitempty"`
}

func (r *Result) skip(n int, why string) {
	if r.Skipped += n; len(r.Problems) < 10 {
		r.Problems = append(r.Problems, mask.Secrets(why))
	}
}

func (b Bulk) check() error {
	if !(b.Rate >= 0) {
		return refuse("the rate is %v: give a number of messages a second, or 0 for no bound", b.Rate)
	}
	return nil
}

// batchSize keeps to about ten batches a second under a rate limit.
func batchSize(rate float64) int {
	if rate == 0 {
		return 100
	}
	return int(min(100, max(1, rate/10)))
}

// batcher applies one step to many messages, in batches that each commit with their audit record.
type batcher struct {
	*Admin
	Bulk
	record
	Result
	step func(context.Context, *sqldb.Tx, sent) (touched, error)
}

func (j *batcher) run(ctx context.Context, items iter.Seq2[sent, error]) (Result, error) {
	if err := j.check(); err != nil || j.DryRun || j.Matched == 0 {
		return j.Result, err
	}
	size := batchSize(j.Rate)
	pace := rate.NewLimiter(cmp.Or(rate.Limit(j.Rate), rate.Inf), size)
	for batch, err := range chunks(items, size) {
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

// chunks yields items in lists of up to n. It ends at the first error.
func chunks[T any](items iter.Seq2[T, error], n int) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		var chunk []T
		for item, err := range items {
			if err != nil {
				yield(nil, err)
				return
			}
			if chunk = append(chunk, item); len(chunk) == n {
				if !yield(chunk, nil) {
					return
				}
				chunk = nil
			}
		}
		if len(chunk) > 0 {
			yield(chunk, nil)
		}
	}
}
