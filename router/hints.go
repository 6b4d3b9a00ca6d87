package router

import (
	"context"
	"database/sql"

	"github.com/millrace-go/millrace/internal/instance"
)

// WithNotifier is how package pgxrouter gives a router its listener, so that this package imports no driver.
// Applications use pgxrouter.Notify.
func WithNotifier(notifier instance.Notifier) Option {
	return func(r *Router) { r.notifier = notifier }
}

// openHints wakes other processes, and is woken by them, if the router can listen.
func (r *Router) openHints(ctx context.Context, db *sql.DB) error {
	notifier := r.notifier
	if adapter, ok := r.db().Adapter().(instance.Notifier); ok {
		notifier = adapter
	}
	if notifier == nil || r.cfg.Database.Notify == notifyNever {
		return nil
	}
	listener, err := notifier.Listener(ctx, db, r.log, r.cfg.Database.Notify == notifyAlways)
	if err != nil {
		return err
	}
	listen, stop, err := r.db().StartHints(ctx, listener)
	if err != nil {
		return err
	}
	r.loops = append(r.loops, listen)
	r.closers = append(r.closers, func() error { stop(); return nil })
	return nil
}
