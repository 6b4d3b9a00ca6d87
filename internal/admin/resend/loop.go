package resend

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// ReconcileConfig describes [Admin.KeepReconciled].
type ReconcileConfig struct {
	// Every is the time between searches. Required.
	Every time.Duration
	// After is how long a message may be under way before it counts as missing. Default 10m.
	After time.Duration
	// Resend sends what is missing again, instead of only logging it.
	Resend bool
}

// KeepReconciled reconciles on a schedule until ctx ends, and then returns nil. Any number of instances
// may run it: one at a time searches, from where the last search ended.
func (a Admin) KeepReconciled(ctx context.Context, cfg ReconcileConfig) error {
	if cfg.Every <= 0 || cfg.After < 0 {
		return errors.New("ReconcileConfig: Every must be positive, and After must not be negative")
	}
	// Ask at least once a minute. Otherwise a service that restarts more often than Every would never search.
	timing.Every(ctx, min(cfg.Every, time.Minute), func() {
		mine, err := tables.Chores.Start(ctx, a.DB.DB, "reconcile/"+a.Config.Service, cfg.Every)
		if mine {
			err = Admin{a.As("schedule")}.catchUp(ctx, cfg)
		}
		if err != nil && ctx.Err() == nil {
			a.DB.Trouble("reconcile", err)
		}
	})
	return nil
}

func (a Admin) catchUp(ctx context.Context, cfg ReconcileConfig) error {
	mark := "reconciled/" + a.Config.Service
	now, err := a.DB.Now(ctx)
	if err != nil {
		return err
	}
	w := Window{Until: now.Add(-cmp.Or(cfg.After, tables.DefaultReconcileAfter))}
	if w.Since, err = tables.Marks.Get(ctx, a.DB.Pool(), mark); err != nil {
		return err
	}
	gaps, err := a.Reconcile(ctx, w)
	if err != nil {
		return err
	}
	paused, err := tables.Pauses.All(ctx, a.DB.Pool())
	if err != nil {
		return err
	}
	// A paused or ordered handler leaves its backlog in the broker. That is not lost, and the next search covers it again.
	found := len(gaps)
	gaps = slices.DeleteFunc(gaps, func(g Gap) bool {
		late := g.Broker != nil && *g.Broker > 0 && (g.sub.Ordered || slices.Contains(paused, g.sub.Queue))
		if late {
			a.DB.Log().Info("messages are not consumed yet, and may still be in the broker", "consumer", g.Service, "handler", g.Handler, "missing", g.Missing, "broker", *g.Broker)
		}
		return late
	})
	for _, gap := range gaps {
		a.DB.Log().Warn("messages were sent and never consumed", "consumer", gap.Service, "handler", gap.Handler, "topic", gap.Topic,
			"missing", gap.Missing, "first", gap.IDs[0], "resend", cfg.Resend)
	}
	if cfg.Resend && len(gaps) > 0 {
		result, err := a.resend(ctx, w, gaps, base.Bulk{})
		if err != nil {
			return err
		}
		if result.Skipped > 0 {
			a.DB.Log().Warn("messages are not resent yet; the next search covers them again", "problems", result.Problems)
			return nil
		}
	}
	if len(gaps) < found {
		return nil
	}
	return tables.Marks.Set(ctx, a.DB.Pool(), mark, w.Until.Add(time.Microsecond))
}
