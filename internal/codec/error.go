package codec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An Error says which part of a payload or a value was refused, and how to fix that.
// It quotes no value and no key of a map. Only the error of a type's own method, which it wraps, may do so.
type Error struct {
	subject string
	// path grows while the error travels up, so its innermost step comes first.
	path    []string
	problem string
	// lacks and unknown name fields of the object at the path. If there are any, problem is only the fix.
	lacks, unknown []string
	cause          error
}

const (
	anyKey   = "[key]"
	maxNames = 8
	maxSteps = 16
)

func failf(format string, args ...any) *Error { return &Error{problem: fmt.Sprintf(format, args...)} }

func (e *Error) in(step string) *Error {
	e.path = append(e.path, step)
	return e
}

func (e *Error) inField(name string) *Error { return e.in("." + name) }
func (e *Error) inElement(i int) *Error     { return e.in("[" + strconv.Itoa(i) + "]") }

// inKey turns what was said of a value into a fault of the map that has it as a key.
func (e *Error) inKey() *Error {
	e.problem = "has a key that " + e.problem
	return e
}

func (e *Error) of(subject string) *Error {
	e.subject = subject
	return e
}

func (e *Error) Unwrap() error { return e.cause }

func (e *Error) Error() string {
	if e.cause != nil {
		return e.text(true) + ": " + e.cause.Error()
	}
	return e.text(true)
}

// Unquoted is the text without anything that came from the payload, not even the names of unknown fields.
func (e *Error) Unquoted() string { return e.text(false) }

func (e *Error) text(quote bool) string {
	steps := slices.Clone(e.path)
	slices.Reverse(steps)
	if len(steps) > maxSteps {
		steps = append(steps[:maxSteps], "…")
	}
	path := strings.Join(steps, "")
	switch {
	case len(e.lacks) == 0 && path == "":
		return e.subject + " " + e.problem
	case len(e.lacks) == 0:
		return fmt.Sprintf("the field %q %s", strings.TrimPrefix(path, "."), e.problem)
	}
	has := "has no other field"
	if len(e.unknown) > 0 {
		has = "has fields that the type lacks"
		if quote {
			has = "has the unknown " + list(path, e.unknown)
		}
	}
	if len(e.unknown) == 0 && path != "" {
		has += " there"
	}
	return fmt.Sprintf("%s lacks %s, and %s: %s", e.subject, list(path, e.lacks), has, e.problem)
}

func list(path string, names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), maxNames)] {
		quoted = append(quoted, strconv.Quote(strings.TrimPrefix(fmt.Sprintf("%s.%.60s", path, name), ".")))
	}
	if len(names) > maxNames {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}
