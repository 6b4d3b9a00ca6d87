package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/erase"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/admin/messages"
	"github.com/millrace-go/millrace/internal/admin/resend"
	"github.com/millrace-go/millrace/internal/admin/status"
)

// Fleet is one view of several services, which may share a database or not. It asks them all at once.
// A database that is down or hangs is named in the result, and spoils no other.
// It has the methods of [status.Fleet], [messages.Fleet], [resend.Fleet] and [erase.Fleet].
//
// Services on the same kind of transport are taken to use the same broker or bus.
// A Fleet is safe for concurrent use, and holds nothing that needs closing.
type Fleet struct {
	all *fleet.Fleet
	allErase
	allMessages
	allResend
	allStatus
}

type (
	allErase    = erase.Fleet
	allMessages = messages.Fleet
	allResend   = resend.Fleet
	allStatus   = status.Fleet
)

// FleetMember is a service whose database may be down when its [Fleet] is made.
type FleetMember struct {
	Service string
	// Open connects. It is called when the service is first needed, and again until it succeeds, but never twice at once.
	Open func(context.Context) (*Admin, error)
}

func (m FleetMember) open(ctx context.Context) (*base.Scope, error) {
	a, err := m.Open(ctx)
	if a == nil {
		return nil, err
	}
	return a.scope, err
}

// NewFleet returns the fleet of the admins' services.
func NewFleet(admins ...*Admin) (*Fleet, error) {
	if slices.Contains(admins, nil) {
		return nil, errors.New("an admin of the fleet is nil: pass a router's, or one from admin.New")
	}
	return OpenFleet(base.Convert(admins, func(a *Admin) FleetMember {
		return FleetMember{a.Service(), func(context.Context) (*Admin, error) { return a, nil }}
	})...)
}

// OpenFleet is [NewFleet] for services that are connected to later, so that a database which is down at the start can join when it returns.
func OpenFleet(members ...FleetMember) (*Fleet, error) {
	if len(members) == 0 {
		return nil, errors.New("a fleet needs at least one service")
	}
	p := struct{ *fleet.Fleet }{fleet.New()}
	for _, m := range members {
		if err := p.Add(m.Service, m.open); err != nil {
			return nil, err
		} else if m.Open == nil {
			return nil, fmt.Errorf("service %s has no Open function", m.Service)
		}
	}
	return &Fleet{p.Fleet, p, p, p, p}, nil
}

// Services returns the names of the services, in the order that they were given.
func (f *Fleet) Services() []string { return f.all.Services() }

// Admin returns one service's admin, once its database has answered.
func (f *Fleet) Admin(ctx context.Context, service string) (*Admin, error) {
	return opened(f.all.Scope(ctx, service))
}
