package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/pause"
	"github.com/millrace-go/millrace/internal/sqldb"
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
func (a *Admin) KeepReconciled(ctx context.Context, cfg ReconcileConfig) error {
	if cfg.Every <= 0 || cfg.After < 0 {
		return errors.New("ReconcileConfig: Every must be positive, and After must not be negative")
	}
	// Asking more often than the turn comes keeps a service that restarts often from never having one.
	pause.Every(ctx, min(cfg.Every, time.Minute), func() {
		mine, err := a.db.TakeTurn(ctx, "reconcile/"+a.cfg.Service, cfg.Every)
		if mine {
			err = a.As("schedule").catchUp(ctx, cfg)
		}
		if err != nil && ctx.Err() == nil {
			a.db.Trouble("reconcile", err)
		}
	})
	return nil
}

func (a *Admin) catchUp(ctx context.Context, cfg ReconcileConfig) error {
	// The mark shares the table of turns: it too is a name and a time.
	mark := "reconciled/" + a.cfg.Service
	now, err := a.db.Now(ctx)
	if err != nil {
		return err
	}
	w := Window{Until: now.Add(-cmp.Or(cfg.After, 10*time.Minute))}
	err = a.db.Pool().Get(ctx, sqldb.Q("SELECT next_at FROM millrace_turns WHERE chore = $1", mark), micros{&w.Since})
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	gaps, err := a.Reconcile(ctx, w)
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		a.db.Log().Warn("messages were sent and never consumed", "consumer", gap.Service, "handler", gap.Handler, "topic", gap.Topic,
			"missing", gap.Missing, "first", gap.IDs[0], "resend", cfg.Resend)
	}
	if cfg.Resend && len(gaps) > 0 {
		if result, err := a.Resend(ctx, w, Bulk{}); err != nil || result.Skipped > 0 {
			return err // the next search covers this window again
		}
	}
	next := w.Until.UnixMicro() + 1
	return a.db.Pool().Do(ctx,
		sqldb.Q(a.db.InsertNew("millrace_turns (chore, next_at) VALUES ($1, $2)"), mark, next),
		sqldb.Q("UPDATE millrace_turns SET next_at = $2 WHERE chore = $1", mark, next))
}
