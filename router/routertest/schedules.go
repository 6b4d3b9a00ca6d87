package routertest

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
)

// surveySchedules wakes the schedules that have work. It says whether any has, and how long it is until the next tick, or 0.
func (h *Harness) surveySchedules(ctx context.Context) (busy bool, next time.Duration, err error) {
	schedules, err := tables.Schedules.All(ctx, h.db.Pool(), h.service)
	for _, s := range schedules {
		due, paused := s.DueAt().Sub(h.db.Local()), !s.PausedAt.IsZero()
		switch {
		case !s.Fire.IsZero() || !paused && due <= 0:
			busy = true
			h.db.Wake(tables.ScheduleName(s.Service, s.Name))
		case !paused && (next == 0 || due < next):
			next = due
		}
	}
	return busy, next, err
}

// untilTick returns how long it is until the next tick of a schedule, or 0.
func (h *Harness) untilTick() time.Duration {
	h.t.Helper()
	_, next, err := h.surveySchedules(context.Background())
	h.check(err)
	return next
}
