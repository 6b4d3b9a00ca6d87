package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// sqlFilter is the part of a selection that the database applies. [Selection.matches] is the rest.
func (a *Admin) sqlFilter(ctx context.Context, s Selection) (poison.Filter, error) {
	f := s.Filter
	if f.Error = ""; f.Handler == "" && f.Topic == "" {
		return f, nil
	}
	subs, _, err := a.handlers(ctx)
	if err != nil {
		return f, err
	}
	open, err := tables.Poison.SumOpen(ctx, a.db.Pool(), a.cfg.Service)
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
	f.Handler, f.Topic = meant(f.Handler, handlers), meant(f.Topic, topics)
	return f, err
}

// meant returns the one known name that differs from typed only by letter case or by spaces around it. Otherwise it returns typed.
func meant(typed string, known []string) string {
	bare := strings.TrimSpace(typed)
	if bare == "" {
		return typed
	}
	if slices.Contains(known, bare) {
		return bare
	}
	alike := slices.Compact(slices.DeleteFunc(known, func(name string) bool { return !strings.EqualFold(name, bare) }))
	if len(alike) == 1 {
		return alike[0]
	}
	return typed
}

func (s Selection) matches(e poison.Entry) bool {
	if e.Reason == poison.Unresolved && s.Reason != poison.Unresolved || s.Group != "" && groupOf(e).ID != s.Group {
		return false
	}
	part := cmp.Or(fold(s.Error), s.Error) // a blank text must not select everything
	return part == "" || strings.Contains(fold(e.Error), part) || strings.ContainsAny(part, "#…") && strings.Contains(fold(patternOf(e.Error)), part)
}

// fold removes differences of letter case and of spacing.
func fold(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), " ")) }
