package entries

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/poisonstore"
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
	// Words must all occur, in any order and letter case, in an entry's error, handler, topic, message id or key.
	Words string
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
	words = base.Describe(words, "handler", s.Handler, "topic", s.Topic, "message", s.MessageID, "key", s.Key,
		"reason", string(s.Reason), "error", s.Error, "words", s.Words, "group", s.Group, "since", base.Stamp(s.Since), "until", base.Stamp(s.Until))
	return cmp.Or(strings.Join(words, ", "), base.Everything)
}

// Target is [Selection.String] for people: it names a group by its error, which it takes from one of the entries.
func Target(s Selection, e poison.Entry) string {
	if s.Group != "" {
		s.Group, s.Handler, s.Error = "", e.Handler, patternOf(e.Error)
	}
	return s.String()
}

// Selected yields the entries, oldest first, and holds no connection in between.
func Selected(ctx context.Context, scope *base.Scope, s Selection) iter.Seq2[poison.Entry, error] {
	return func(yield func(poison.Entry, error) bool) {
		a := Admin{scope}
		read := a.matching
		if len(s.IDs) > 0 {
			read = a.named
		}
		if err := read(ctx, s, func(e poison.Entry) bool { return yield(e, nil) }); err != nil {
			yield(poison.Entry{}, err)
		}
	}
}

// named reads no bodies, which may be large.
func (a Admin) named(ctx context.Context, s Selection, yield func(poison.Entry) bool) error {
	if s.String() != (Selection{IDs: s.IDs}).String() || s.All {
		return base.Refuse("choose entries by id or by filter, not both")
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(s.IDs))) {
		if e, err := poisonstore.Get(ctx, a.DB.Pool(), a.Config.Service, id); err != nil || !yield(a.ShowEntry(e)) {
			return base.Classify(err)
		}
	}
	return nil
}

func (a Admin) matching(ctx context.Context, s Selection, yield func(poison.Entry) bool) error {
	if states := []poison.State{poison.Open, poison.Replayed, poison.Discarded, poison.Compensated}; s.State != "" && !slices.Contains(states, s.State) {
		return base.Refuse("%.40q is not the state of an entry: use one of %s", s.State, states)
	}
	filter, err := a.sqlFilter(ctx, s)
	if err != nil {
		return fmt.Errorf("list poison: %w", err)
	}
	left, through := cmp.Or(max(s.Limit, 0), math.MaxInt), cmp.Or(s.Through, math.MaxInt64)
	if filter.Limit = 1000; s.Group+s.Error+s.Words == "" {
		filter.Limit = min(left, 1000)
	}
	for {
		page, err := a.PoisonStore.List(ctx, filter)
		if err != nil {
			return fmt.Errorf("list poison: %w", err)
		}
		for _, e := range page {
			if filter.After = e.ID; e.ID > through {
				return nil
			}
			if e.Error = a.ShowError(e.Error); !s.matches(e) {
				continue
			}
			if left--; !yield(e) || left == 0 {
				return nil
			}
		}
		if len(page) < filter.Limit {
			return nil
		}
	}
}

// Poison returns a page of entries, oldest first. For the next, set the filter's After to the last id.
func (a Admin) Poison(ctx context.Context, s Selection) ([]poison.Entry, error) {
	s.Limit = base.PageSize(s.Limit)
	page := []poison.Entry{}
	for e, err := range Selected(ctx, a.Scope, s) {
		if err != nil {
			return nil, err
		}
		page = append(page, e)
	}
	return page, nil
}

// sqlFilter is the part of a selection that the database applies. [Selection.matches] is the rest.
func (a Admin) sqlFilter(ctx context.Context, s Selection) (poison.Filter, error) {
	f := s.Filter
	if f.Error = ""; f.Handler == "" && f.Topic == "" {
		return f, nil
	}
	subs, _, err := a.Handlers(ctx)
	if err != nil {
		return f, err
	}
	open, err := tables.Poison.SumOpen(ctx, a.DB.Pool(), a.Config.Service)
	var handlers, topics []string
	for _, sub := range subs {
		handlers, topics = append(handlers, sub.Handler), append(topics, sub.Topic)
		if sub.Renamed != "" && f.Handler == sub.Renamed {
			f.Handler = sub.Handler
		}
	}
	for _, sum := range open {
		handlers, topics = append(handlers, sum.Handler), append(topics, sum.Topic)
	}
	f.Handler, f.Topic = base.Meant(f.Handler, handlers), base.Meant(f.Topic, topics)
	return f, err
}

func (s Selection) matches(e poison.Entry) bool {
	if e.Reason == poison.Unresolved && s.Reason != poison.Unresolved || s.Group != "" && groupOf(e).ID != s.Group {
		return false
	}
	if s.Words != "" {
		all, words := base.Fold(strings.Join([]string{e.Error, patternOf(e.Error), e.Handler, e.Topic, e.MessageID, e.Key}, " ")), strings.Fields(base.Fold(s.Words))
		if len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) }) {
			return false
		}
	}
	part := cmp.Or(base.Fold(s.Error), s.Error) // a blank text must not select everything
	return part == "" || strings.Contains(base.Fold(e.Error), part) || strings.ContainsAny(part, "#…") && strings.Contains(base.Fold(patternOf(e.Error)), part)
}
