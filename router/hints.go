package router

import (
	"context"
	"log/slog"

	"github.com/millrace-go/millrace/internal/instance"
)

// notifier is the driver of package pgxrouter. The router knows it only by this method, and so imports no driver.
type notifier interface {
	Listener(log *slog.Logger, evenThroughPooler bool) instance.Listener
}

// openHints wakes other processes, and is woken by them, if the driver can listen.
func (r *Router) openHints(ctx context.Context) error {
	driver, ok := r.db().Adapter().(notifier)
	if !ok || r.cfg.Database.Notify == notifyNever {
		return nil
	}
	listen, stop, err := r.db().StartHints(ctx, driver.Listener(r.log, r.cfg.Database.Notify == notifyAlways))
	if err != nil {
		return err
	}
	r.loops = append(r.loops, listen)
	r.closers = append(r.closers, func() error { stop(); return nil })
	return nil
}
