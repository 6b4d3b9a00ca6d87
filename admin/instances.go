package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
)

// RunState says whether any instance runs a service, or a part of it.
type RunState string

// The states.
const (
	RunRunning RunState = "running" // an instance has sent a heartbeat in the last 30 seconds
	RunStopped RunState = "stopped" // the last instance stopped cleanly
	RunSilent  RunState = "silent"  // the last instance has died, is frozen, or cannot write to the database
	RunUnknown RunState = "unknown" // no instance has ever reported
)

// Presence says who runs a service, its forwarder, a handler or a schedule.
type Presence struct {
	State RunState `json:"state"`
	// Instances counts those that run it and send heartbeats.
	Instances int `json:"instances"`
	// Since is when the last instance stopped, or was last heard from. It is set if State is stopped or silent.
	Since time.Time `json:"since,omitzero"`
}

// Absent reports whether it is known that no instance is running.
func (p Presence) Absent() bool { return p.State == RunStopped || p.State == RunSilent }

// Instance is one process of the service. A process that only publishes is none.
type Instance struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Version is the program's. It is empty if the program has none.
	Version string `json:"version"`
	// State is running, stopped or silent.
	State     RunState  `json:"state"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
	// Forwards, Handlers and Schedules are what it runs, or what it ran if it has stopped.
	Forwards  bool     `json:"forwards"`
	Handlers  []string `json:"handlers"`
	Schedules []string `json:"schedules"`
}

// Instances lists the running instances and those that ended in the last hour, in the order in which they started.
// An older one is listed if it was the last to run something.
func (a *Admin) Instances(ctx context.Context) ([]Instance, error) {
	rows, err := a.db.Instances(ctx, a.db.Pool(), a.cfg.Service)
	return convert(rows, instanceOf), err
}

func instanceOf(row tables.Instance) Instance {
	in := Instance{
		ID: row.ID, Host: row.Host, PID: row.PID, Version: row.Version, StartedAt: row.StartedAt, SeenAt: row.SeenAt,
		State: presenceIn([]tables.Instance{row}, anyRole).State, Handlers: []string{}, Schedules: []string{},
	}
	for _, role := range slices.Sorted(maps.Keys(row.Roles)) {
		if in.State != RunStopped && !row.Roles[role].IsZero() {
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

func anyRole(string) bool { return true }

func roleNamed(name string) func(string) bool { return func(role string) bool { return role == name } }

// presenceIn says who has any of the roles that match.
func presenceIn(instances []tables.Instance, match func(role string) bool) Presence {
	p, running := Presence{State: RunUnknown}, 0
	for _, in := range instances {
		for role, ended := range in.Roles {
			if !match(role) {
				continue
			}
			if in.Runs(role) {
				running++
				break
			}
			if last := in.LastRan(role); last.After(p.Since) {
				if p = (Presence{State: RunStopped, Since: last}); ended.IsZero() {
					p.State = RunSilent
				}
			}
		}
	}
	if running > 0 {
		return Presence{State: RunRunning, Instances: running}
	}
	return p
}

// tallyInstances must come after all that adds handlers.
func (a *Admin) tallyInstances(ctx context.Context, t *tally) error {
	instances, err := a.db.Instances(ctx, a.db.Pool(), a.cfg.Service)
	if err != nil {
		return err
	}
	t.Presence, t.Forwarder = presenceIn(instances, anyRole), presenceIn(instances, roleNamed(tables.OutboxQueue(a.cfg.Service)))
	for name, h := range t.handlers {
		h.Presence = presenceIn(instances, roleNamed(tables.HandlerQueue(a.cfg.Service, name)))
	}
	t.Instances = slices.DeleteFunc(convert(instances, instanceOf), func(in Instance) bool { return in.State != RunRunning })
	t.Cron, err = a.cronSchedules(ctx, instances, t.At)
	return err
}
