package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Selection chooses poison entries, by id or by filter.
type Selection struct {
	// IDs names entries, and cannot be combined with the other fields.
	IDs []int64
	// Filter's Limit defaults to 100 in [Admin.Poison], and to none elsewhere. Here its Handler, Topic and Error
	// ignore letter case and extra spaces, and Error also matches a [Group]'s pattern. Prepared messages whose checks have
	// run out are left out unless its Reason asks for them: they are decided with [Admin.Settle].
	poison.Filter
	// Group narrows the filter to a [Group], by its id.
	Group string
	// Through leaves out entries with a higher id. Pass a dry run's [Result.Through] to act on no more than it saw.
	Through int64
	// All must be set to replay or discard with no other choice made.
	All bool
}

// String describes the selection, for the audit log.
func (s Selection) String() string {
	var words []string
	if len(s.IDs) > 0 {
		words = append(words, "entries "+strings.Trim(fmt.Sprint(s.IDs), "[]"))
	}
	if s.Unsent {
		words = append(words, "unsent")
	}
	words = describe(words, "handler", s.Handler, "topic", s.Topic, "message", s.MessageID, "key", s.Key,
		"reason", string(s.Reason), "error", s.Error, "group", s.Group, "since", stamp(s.Since), "until", stamp(s.Until))
	return cmp.Or(strings.Join(words, ", "), everything)
}

const everything = "all"

// describe adds the pairs of name and value that are set.
func describe(words []string, pairs ...string) []string {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			words = append(words, fmt.Sprintf("%s %q", pair[0], pair[1]))
		}
	}
	return words
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// selected yields the entries, oldest first, and holds no connection in between.
func (a *Admin) selected(ctx context.Context, s Selection) iter.Seq2[poison.Entry, error] {
	if len(s.IDs) > 0 {
		return a.named(ctx, s)
	}
	return func(yield func(poison.Entry, error) bool) {
		filter, err := a.sqlFilter(ctx, s)
		if err != nil {
			yield(poison.Entry{}, fmt.Errorf("list poison: %w", err))
			return
		}
		left, through := cmp.Or(max(s.Limit, 0), math.MaxInt), cmp.Or(s.Through, math.MaxInt64)
		if filter.Limit = 1000; s.Group == "" && s.Error == "" {
			filter.Limit = min(left, 1000)
		}
		for {
			page, err := a.poison.List(ctx, filter)
			if err != nil {
				yield(poison.Entry{}, fmt.Errorf("list poison: %w", err))
				return
			}
			for _, e := range page {
				if filter.After = e.ID; e.ID > through {
					return
				}
				if e.Error = a.showError(e.Error); !s.matches(e) {
					continue
				}
				if left--; !yield(e, nil) || left == 0 {
					return
				}
			}
			if len(page) < filter.Limit {
				return
			}
		}
	}
}

func (a *Admin) named(ctx context.Context, s Selection) iter.Seq2[poison.Entry, error] {
	return func(yield func(poison.Entry, error) bool) {
		if s.String() != (Selection{IDs: s.IDs}).String() || s.All {
			yield(poison.Entry{}, refuse("choose entries by id or by filter, not both"))
			return
		}
		for _, id := range slices.Compact(slices.Sorted(slices.Values(s.IDs))) {
			d, err := a.poison.Get(ctx, id)
			if err != nil {
				yield(poison.Entry{}, classify(err))
				return
			}
			if d.Error = a.showError(d.Error); !yield(d.Entry, nil) {
				return
			}
		}
	}
}

// Poison returns a page of entries, oldest first. For the next, set the filter's After to the last id.
func (a *Admin) Poison(ctx context.Context, s Selection) ([]poison.Entry, error) {
	s.Limit = pageSize(s.Limit)
	page := []poison.Entry{}
	for e, err := range a.selected(ctx, s) {
		if err != nil {
			return nil, err
		}
		page = append(page, e)
	}
	return page, nil
}

// Detail is a poison entry with its message.
type Detail struct {
	poison.Entry
	Attempts []poison.Attempt `json:"attempts"`
	// Message is as it arrived.
	Message *Message `json:"message"`
	// Corrected is the payload that a replay used instead, if any.
	Corrected *Text `json:"corrected,omitempty"`
	// ReplacedBy is the entry that the message got when it failed again after a replay, and Replaces is the link back.
	ReplacedBy int64 `json:"replaced_by,omitempty"`
	Replaces   int64 `json:"replaces,omitempty"`
	// Job is the one that replayed or discarded the entry, if any.
	Job int64 `json:"job,omitempty"`
	// Erased says that only the message's id is left: see [Admin.Erase].
	Erased bool `json:"erased,omitempty"`
}

// Detail returns one poison entry, open or not.
func (a *Admin) Detail(ctx context.Context, id int64) (Detail, error) {
	e, err := a.detail(ctx, id)
	if err != nil {
		return Detail{}, err
	}
	a.showDetail(&e)
	return e, nil
}

// detail returns the entry as it is stored, with nothing hidden.
func (a *Admin) detail(ctx context.Context, id int64) (Detail, error) {
	d, err := a.poison.Get(ctx, id)
	if err != nil {
		return Detail{}, classify(err)
	}
	e := Detail{Entry: d.Entry, Attempts: append([]poison.Attempt{}, d.Attempts...), Message: messageOf(d.Message)}
	e.Erased = d.State != poison.Open && d.Error == tables.ErasedText
	if d.Corrected != nil {
		e.Corrected = new(Text(d.Corrected))
	}
	links, err := tables.Poison.Lineage(ctx, a.db.Pool(), id)
	e.ReplacedBy, e.Replaces, e.Job = links.ReplacedBy, links.Replaces, links.Job
	return e, err
}

// Export yields the selected entries whole, oldest first and one in memory at a time. It stops at the first error.
func (a *Admin) Export(ctx context.Context, s Selection) iter.Seq2[Detail, error] {
	return func(yield func(Detail, error) bool) {
		for brief, err := range a.selected(ctx, s) {
			var e Detail
			if err == nil {
				if e, err = a.Detail(ctx, brief.ID); errors.Is(err, ErrNotFound) {
					continue // it has just expired
				}
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}
