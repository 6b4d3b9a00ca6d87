package admin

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

func notFound(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), ErrNotFound}
}

func refuse(format string, args ...any) error { return marked{fmt.Errorf(format, args...), ErrRefused} }

// classify marks the errors of the packages below, so that callers need to know only ours.
func classify(err error) error {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(poison.ErrNotFound) || is(outbox.ErrNotPrepared):
		return marked{err, ErrNotFound}
	case slices.ContainsFunc([]error{poison.ErrResolved, outbox.ErrConflict, outbox.ErrInvalid, backends.ErrRefused}, is):
		return marked{err, ErrRefused}
	}
	return err
}

// noSuch is the error for a handler or a schedule that the service does not have.
func (a *Admin) noSuch(kind, name string, known []string) error {
	return notFound("service %s has no %s %q: it has %s", a.cfg.Service, kind, envelope.Clip(name, 120), cmp.Or(strings.Join(known, ", "), "none"))
}
