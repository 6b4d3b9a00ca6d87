// Package handlers pauses handlers, and changes their subscriptions and their transport.
package handlers

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// Pause stops a handler in every instance, and across restarts, from taking messages. Those already
// taken finish, and the rest wait.
func (a Admin) Pause(ctx context.Context, handler string) error {
	return a.switchHandler(ctx, "pause", handler)
}

// Resume undoes [Admin.Pause].
func (a Admin) Resume(ctx context.Context, handler string) error {
	return a.switchHandler(ctx, "resume", handler)
}

// PauseForwarding keeps the service's messages in its outbox. Publishing goes on.
func (a Admin) PauseForwarding(ctx context.Context) error {
	return a.switchQueue(ctx, "pause", tables.OutboxQueue(a.Config.Service), "forwarding")
}

// ResumeForwarding undoes [Admin.PauseForwarding].
func (a Admin) ResumeForwarding(ctx context.Context) error {
	return a.switchQueue(ctx, "resume", tables.OutboxQueue(a.Config.Service), "forwarding")
}

func (a Admin) switchHandler(ctx context.Context, action, handler string) error {
	sub, err := a.Subscription(ctx, handler)
	if err != nil {
		return err
	}
	return a.switchQueue(ctx, action, sub.Queue, "handler "+handler)
}

func (a Admin) switchQueue(ctx context.Context, action, name, target string) error {
	r := base.Record{Action: action, Target: target}
	return a.Change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		if changed, err := tables.Pauses.Set(ctx, tx.Querier, name, action == "pause"); !changed {
			return nil, cmp.Or(err, base.ErrAlreadyDone)
		}
		return nil, tables.Pauses.SetActor(ctx, tx.Querier, name, a.Actor)
	})
}

// Pause says who paused a handler or forwarding, and when.
type Pause struct {
	// Actor is empty for a pause that was stored under schema version 1.
	Actor string    `json:"actor,omitempty"`
	Since time.Time `json:"since"`
}
