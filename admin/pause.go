package admin

import (
	"context"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Pause stops a handler in every instance, and across restarts, from taking messages. Those already
// taken finish, and the rest wait.
func (a *Admin) Pause(ctx context.Context, handler string) error {
	return a.pauseHandler(ctx, handler, true)
}

// Resume undoes [Admin.Pause].
func (a *Admin) Resume(ctx context.Context, handler string) error {
	return a.pauseHandler(ctx, handler, false)
}

// PauseForwarding keeps the service's messages in its outbox. Publishing goes on.
func (a *Admin) PauseForwarding(ctx context.Context) error {
	return a.setPaused(ctx, tables.OutboxQueue(a.cfg.Service), "forwarding", true)
}

// ResumeForwarding undoes [Admin.PauseForwarding].
func (a *Admin) ResumeForwarding(ctx context.Context) error {
	return a.setPaused(ctx, tables.OutboxQueue(a.cfg.Service), "forwarding", false)
}

func (a *Admin) pauseHandler(ctx context.Context, handler string, paused bool) error {
	sub, err := a.subscription(ctx, handler)
	if err != nil {
		return err
	}
	return a.setPaused(ctx, sub.Queue, "handler "+handler, paused)
}

func (a *Admin) setPaused(ctx context.Context, name, target string, paused bool) error {
	r := record{action: "resume", target: target}
	if paused {
		r.action = "pause"
	}
	return a.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		changed, err := tables.Pauses.Set(ctx, tx.Querier, name, paused)
		if err == nil && changed {
			_, err = a.write(ctx, tx, r)
		}
		return err
	})
}

// subscription finds one of the service's handlers.
func (a *Admin) subscription(ctx context.Context, handler string) (tables.Subscription, error) {
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.db.Pool(), a.cfg.Service, "")
	if err != nil {
		return tables.Subscription{}, err
	}
	names := make([]string, len(subs))
	for i, sub := range subs {
		if names[i] = sub.Handler; sub.Handler == handler {
			return sub, nil
		}
	}
	if len(names) == 0 {
		names = []string{"none"}
	}
	return tables.Subscription{}, notFound("service %s has no handler %q: it has %s", a.cfg.Service, envelope.Clip(handler, 120), strings.Join(names, ", "))
}
