package router

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/admin"
)

// WithAlertHook has hook told when an incident begins and when it is over, as the configured webhook
// is. One instance is told, so give all the same hook. If it fails, it is called again later.
func WithAlertHook(hook func(context.Context, admin.Alert) error) Option {
	return func(r *Router) { r.alertHook = hook }
}

// Admin returns the operator's view of the service. It works whether or not the router runs.
func (r *Router) Admin() *admin.Admin { return r.admin }

func (r *Router) openAdmin(ctx context.Context) (err error) {
	cfg := r.cfg
	r.admin, err = admin.New(ctx, r.store, admin.Config{
		Service: cfg.Service, Backend: r.backend, Transport: r.transport, MaxPayload: int(cfg.Limits.Payload), KeepInbox: cfg.Retention.Inbox,
		Topics: slices.Sorted(maps.Keys(r.written.Topics)), Handlers: slices.Sorted(maps.Keys(cfg.Handlers)),
	})
	r.loops = append(r.loops, func(ctx context.Context) { r.report(ctx, "carry on jobs", r.admin.RunJobs(ctx)) })
	if r.alertHook != nil || cfg.Alerts.Webhook != "" {
		r.loops = append(r.loops, func(ctx context.Context) {
			r.report(ctx, "watch for incidents", r.admin.Watch(ctx, admin.AlertConfig{
				Hook: r.alertHook, Webhook: cfg.Alerts.Webhook, Format: cfg.Alerts.Format, Lag: cfg.Alerts.Lag, Degraded: r.Degraded,
			}))
		})
	}
	if cfg.Reconcile.Every > 0 {
		r.loops = append(r.loops, func(ctx context.Context) {
			r.report(ctx, "reconcile", r.admin.KeepReconciled(ctx, admin.ReconcileConfig(cfg.Reconcile)))
		})
	}
	return err
}
