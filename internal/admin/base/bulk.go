package base

import (
	"iter"

	"github.com/millrace-go/millrace/internal/mask"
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
	// Detach only stores that job, for a running instance or console to work on. It is refused if no selected entry is open.
	Detach bool
	// Correction, unless it is nil, is the payload with which one entry is replayed. The entry keeps both payloads.
	// The mask of one of the entry's cards becomes that card again. Any other mask is refused, and so is an entry of which
	// the program's own hook hides a part. On a sealed topic, pass the plaintext: it is stored sealed, or refused if there is no key.
	Correction []byte
}

// Result is how far a bulk action has come. What is done stays done if the action stops early.
type Result struct {
	// Matched is how many were selected at the start.
	Matched int `json:"matched"`
	Done    int `json:"done"`
	// Skipped were refused, such as an entry that someone else had resolved. Problems gives the first ten reasons.
	Skipped  int      `json:"skipped"`
	Problems []string `json:"problems,omitempty"`
	// Note says why a resend to one handler found nothing, or what it left out. After the dry run of a discard,
	// it says who gives the messages up, and who still gets them.
	Note string `json:"note,omitempty"`
	// Through is the highest id among the selected poison entries.
	Through int64 `json:"through,omitempty"`
}

// Skip counts n messages that were refused for one reason.
func (r *Result) Skip(n int, why string) {
	if r.Skipped += n; len(r.Problems) < 10 {
		r.Problems = append(r.Problems, mask.Secrets(why))
	}
}

// Check refuses a rate that is negative or no number.
func (b Bulk) Check() error {
	if !(b.Rate >= 0) {
		return Refuse("the rate is %v: give a number of messages a second, or 0 for no bound", b.Rate)
	}
	return nil
}

// BatchSize keeps to about ten batches a second under a rate limit.
func BatchSize(rate float64) int {
	if rate == 0 {
		return 100
	}
	return int(min(100, max(1, rate/10)))
}

// Chunks yields items in lists of up to n. It ends at the first error.
func Chunks[T any](items iter.Seq2[T, error], n int) iter.Seq2[[]T, error] {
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
