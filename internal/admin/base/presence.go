package base

import (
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

// AnyRole matches every role.
func AnyRole(string) bool { return true }

// RoleNamed matches one role.
func RoleNamed(name string) func(string) bool { return func(role string) bool { return role == name } }

// PresenceIn says who has any of the roles that match.
func PresenceIn(instances []tables.Instance, match func(role string) bool) Presence {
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
