// Package admin is what an operator sees and does: what is stuck, where one message is, and the ways to set things right.
//
// It works on the database alone, so it answers while every service is down, and it adds no write to
// the path of a message. Each change is recorded in the audit log. The millrace command and the
// console are built on it, and a router has one ready.
package admin

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/admin/alerts"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/entries"
	"github.com/millrace-go/millrace/internal/admin/erase"
	"github.com/millrace-go/millrace/internal/admin/handlers"
	"github.com/millrace-go/millrace/internal/admin/jobs"
	"github.com/millrace-go/millrace/internal/admin/messages"
	"github.com/millrace-go/millrace/internal/admin/resend"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/admin/schedules"
	"github.com/millrace-go/millrace/internal/admin/status"
	"github.com/millrace-go/millrace/store"
)

// Admin manages one service. It is safe for concurrent use, and holds nothing that needs closing. It has the methods of:
//
//   - [status.Admin]: what waits and why, the instances, and throughput
//   - [messages.Admin]: tracing, searching, cancelling and deciding messages, and the audit log
//   - [entries.Admin]: reading poison entries
//   - [jobs.Admin]: replaying and discarding them
//   - [resend.Admin]: finding and resending what a handler has missed
//   - [handlers.Admin]: pauses, subscriptions and transports
//   - [sagas.Admin], [schedules.Admin], [erase.Admin] and [alerts.Admin]
type Admin struct {
	scope *base.Scope
	// Every part embeds the scope, so none of the scope's own methods is promoted.
	ofAlerts
	ofEntries
	ofErase
	ofHandlers
	ofJobs
	ofMessages
	ofResend
	ofSagas
	ofSchedules
	ofStatus
}

type (
	ofAlerts    = alerts.Admin
	ofEntries   = entries.Admin
	ofErase     = erase.Admin
	ofHandlers  = handlers.Admin
	ofJobs      = jobs.Admin
	ofMessages  = messages.Admin
	ofResend    = resend.Admin
	ofSagas     = sagas.Admin
	ofSchedules = schedules.Admin
	ofStatus    = status.Admin
)

func of(s *base.Scope) *Admin {
	p := struct{ *base.Scope }{s}
	return &Admin{s, p, p, p, p, p, p, p, p, p, p}
}

// New returns the admin of a service. It records changes under the process's user and host: see [Admin.As].
func New(ctx context.Context, st *store.Store, cfg Config) (*Admin, error) {
	return opened(base.New(ctx, st, cfg))
}

func opened(s *base.Scope, err error) (*Admin, error) {
	if err != nil {
		return nil, err
	}
	return of(s), nil
}

// Service returns the name of the service.
func (a *Admin) Service() string { return a.scope.Config.Service }

// Now reads the database's clock. Every time that an Admin takes or returns is on that clock,
// so count "an hour ago" from here and not from [time.Now].
func (a *Admin) Now(ctx context.Context) (time.Time, error) { return a.scope.DB.Now(ctx) }

// As returns an Admin whose changes are recorded under another name. A blank name changes nothing.
func (a *Admin) As(actor string) *Admin { return of(a.scope.As(actor)) }

// Changed calls do, and reports whether that changed anything through the Admin which it was given.
// A request that is already done, such as a second commit of one message, is no error, no change, and not in the audit log.
func (a *Admin) Changed(do func(*Admin) error) (bool, error) {
	return a.scope.Changed(func(s *base.Scope) error { return do(of(s)) })
}
