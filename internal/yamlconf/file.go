// Package yamlconf reads a YAML file into a struct strictly, and writes a struct back in the same notation.
//
// Any value may be a secret, so no error quotes one: a problem gives the line, the key and the fix.
package yamlconf

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxReported = 50

// Problem is what is wrong with the value at Key, a path made by [Join] and [Index].
type Problem struct{ Key, Text string }

type located struct {
	Problem
	line int
}

// File remembers where a decoded file's keys are, and what was wrong with them. The zero File has no keys.
type File struct {
	name      string
	lines     map[string]int
	badKeys   []located
	badValues []located
}

// Has reports whether the file sets key.
func (f File) Has(key string) bool { return f.lines[key] != 0 }

// Explain replaces what is said of an unknown key, if the file has that key.
func (f File) Explain(key, text string) {
	for i := range f.badKeys {
		if f.badKeys[i].Key == key {
			f.badKeys[i].Text = text
		}
	}
}

// Err lists the file's problems and the caller's, by line, or returns nil.
// Values at or under the unused keys may be wrong; a misspelt key is a problem wherever it is.
func (f File) Err(found []Problem, unused []string) error {
	all := slices.Clone(f.badKeys)
	ignored, unread := map[string]bool{}, map[string]bool{}
	for _, key := range unused {
		ignored[key] = true
	}
	for _, problem := range f.badValues {
		if nearest(ignored, problem.Key) == "" {
			all = append(all, problem)
		}
		unread[problem.Key] = true
	}
	for _, problem := range found {
		// A value that could not be read is zero, which the caller would only report again.
		if nearest(unread, problem.Key) == "" {
			all = append(all, located{problem, max(1, f.lines[nearest(f.lines, problem.Key)])})
		}
	}
	slices.SortStableFunc(all, func(a, b located) int { return cmp.Compare(a.line, b.line) })

	var errs []error
	for _, problem := range all[:min(len(all), maxReported)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s: %s", f.name, problem.line, cmp.Or(problem.Key, "top level"), problem.Text))
	}
	if len(all) > maxReported {
		errs = append(errs, fmt.Errorf("%s: and %d more problems", f.name, len(all)-maxReported))
	}
	return errors.Join(errs...)
}

// nearest returns key or its closest ancestor in keys, or "".
func nearest[V int | bool](keys map[string]V, key string) string {
	for key != "" {
		if _, ok := keys[key]; ok {
			break
		}
		key = key[:max(0, strings.LastIndexAny(key, ".["))]
	}
	return key
}

var (
	plainName = regexp.MustCompile(`^[\w-]{1,100}$`)
	// A key with @ or = in it is likely a piece of a DSN.
	showableName = regexp.MustCompile(`^[^@=/]{0,120}$`)
)

// Join returns the path of a section's key, safe to print.
func Join(section, name string) string {
	switch {
	case !showableName.MatchString(name):
		name = "(name not shown)"
	case !plainName.MatchString(name):
		name = fmt.Sprintf("%+q", name)
	}
	if section == "" {
		return name
	}
	return section + "." + name
}

// Index returns the path of a list's item.
func Index(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }
