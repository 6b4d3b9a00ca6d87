package status

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/schedules"
	"github.com/millrace-go/millrace/internal/tables"
)

// Instance is one process of the service. A process that only publishes is none.
type Instance struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Version is the program's. It is empty if the program has none.
	Version string `json:"version"`
	// State is running, stopped or silent.
	State     base.RunState `json:"state"`
	StartedAt time.Time     `json:"started_at"`
	SeenAt    time.Time     `json:"seen_at"`
	// Forwards, Handlers and Schedules are what it runs, or what it ran if it has stopped.
	Forwards  bool     `json:"forwards"`
	Handlers  []string `json:"handlers"`
	Schedules []string `json:"schedules"`
}

// Instances lists the running instances and those that ended in the last hour, in the order in which they started.
// An older one is listed if it was the last to run something.
func (a Admin) Instances(ctx context.Context) ([]Instance, error) {
	rows, err := a.DB.Instances(ctx, a.DB.Pool(), a.Config.Service)
	return base.Convert(rows, instanceOf), err
}

func instanceOf(row tables.Instance) Instance {
	in := Instance{
		ID: row.ID, Host: row.Host, PID: row.PID, Version: row.Version, StartedAt: row.StartedAt, SeenAt: row.SeenAt,
		State: base.PresenceIn([]tables.Instance{row}, base.AnyRole).State, Handlers: []string{}, Schedules: []string{},
	}
	for _, role := range slices.Sorted(maps.Keys(row.Roles)) {
		if in.State != base.RunStopped && !row.Roles[role].IsZero() {
			continue
		}
		switch kind, _, name := tables.SplitQueue(role); kind {
		case tables.KindOutbox:
			in.Forwards = true
		case tables.KindHandler:
			in.Handlers = append(in.Handlers, name)
		case tables.KindSchedule:
			in.Schedules = append(in.Schedules, tables.ScheduleOfRole(role))
		}
	}
	return in
}

// tallyInstances must come after all that adds handlers.
func (a Admin) tallyInstances(ctx context.Context, t *tally) error {
	instances, err := a.DB.Instances(ctx, a.DB.Pool(), a.Config.Service)
	if err != nil {
		return err
	}
	t.Presence, t.Forwarder = base.PresenceIn(instances, base.AnyRole), base.PresenceIn(instances, base.RoleNamed(tables.OutboxQueue(a.Config.Service)))
	for name, h := range t.handlers {
		h.Presence = base.PresenceIn(instances, base.RoleNamed(tables.HandlerQueue(a.Config.Service, name)))
	}
	t.Instances = slices.DeleteFunc(base.Convert(instances, instanceOf), func(in Instance) bool { return in.State != base.RunRunning })
	t.Cron, err = schedules.List(ctx, a.Scope, instances, t.At)
	return err
}
