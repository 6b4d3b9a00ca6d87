package base

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

var (
	// ErrNotFound means that there is no such message, handler or poison entry.
	ErrNotFound = errors.New("not found")
	// ErrRefused means that a request cannot be carried out in the present state. The error says why.
	ErrRefused = errors.New("refused")
)

// marked matches a sentinel without putting it in the text.
type marked struct{ err, as error }

func (m marked) Error() string   { return m.err.Error() }
func (m marked) Unwrap() []error { return []error{m.err, m.as} }

// NotFound returns an error that is [ErrNotFound].
func NotFound(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), ErrNotFound}
}

// Refuse returns an error that is [ErrRefused].
func Refuse(format string, args ...any) error { return marked{fmt.Errorf(format, args...), ErrRefused} }

// Classify marks the errors of the packages below, so that callers need to know only ours.
func Classify(err error) error {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(poison.ErrNotFound) || is(outbox.ErrNotPrepared):
		return marked{err, ErrNotFound}
	case slices.ContainsFunc([]error{poison.ErrResolved, outbox.ErrConflict, outbox.ErrInvalid, backends.ErrRefused}, is):
		return marked{err, ErrRefused}
	}
	return err
}

// NoSuch is the error for a handler or a schedule that the service does not have.
func (a *Scope) NoSuch(kind, name string, known []string) error {
	return NotFound("service %s has no %s %q: it has %s", a.Config.Service, kind, envelope.Clip(name, 120), cmp.Or(strings.Join(known, ", "), "none"))
}
