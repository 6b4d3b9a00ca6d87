package base

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Convert never returns nil, because JSON must show an empty list.
func Convert[From, To any](rows []From, one func(From) To) []To {
	converted := make([]To, len(rows))
	for i, row := range rows {
		converted[i] = one(row)
	}
	return converted
}

// Counted writes a number with its noun, such as "1,200 messages".
func Counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

// Everything describes a choice with no filter.
const Everything = "all"

// Describe adds the pairs of name and value that are set.
func Describe(words []string, pairs ...string) []string {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			words = append(words, fmt.Sprintf("%s %q", pair[0], pair[1]))
		}
	}
	return words
}

// Stamp writes a time in UTC, and the zero time as "".
func Stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// Meant returns the one known name that differs from typed only by letter case or by spaces around it. Otherwise it returns typed.
func Meant(typed string, known []string) string {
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

// Fold removes differences of letter case and of spacing.
func Fold(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), " ")) }

// ByName returns the values in the order of their keys.
func ByName[T any](m map[string]*T) []T {
	sorted := make([]T, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		sorted = append(sorted, *m[name])
	}
	return sorted
}
