package tables

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Instances has the heartbeat of each instance.
var Instances instances

type instances struct{}

const (
	// HeartbeatEvery is the time between two heartbeats of an instance.
	HeartbeatEvery = 10 * time.Second
	// heartbeatLife is how long a heartbeat shows that its instance is running.
	heartbeatLife = 3 * HeartbeatEvery
)

// Instance is a row of [Instances].
type Instance struct {
	Service, ID, Host, Version string
	PID                        int
	StartedAt, SeenAt          time.Time
	// Roles has what the instance runs or ran: the name of a queue that it reads, or a [ScheduleRole].
	// The value is when the role ended, or the zero time.
	Roles map[string]time.Time
	// Recent says that SeenAt is recent. It is not stored.
	Recent bool
}

// Runs reports whether the instance has the role now.
func (in Instance) Runs(role string) bool {
	ended, found := in.Roles[role]
	return in.Recent && found && ended.IsZero()
}

// LastRan returns the last time at which the instance is known to have had one of its roles.
func (in Instance) LastRan(role string) time.Time {
	if ended := in.Roles[role]; !ended.IsZero() {
		return ended
	}
	return in.SeenAt
}

// Beat records that the instance is alive, and its roles.
func (instances) Beat(ctx context.Context, s sqldb.Querier, in Instance) error {
	roles, err := json.Marshal(in.Roles)
	if err != nil {
		return err
	}
	found, err := changed(s.Exec(ctx, sqldb.Q("UPDATE millrace_instances SET seen_at = {now}, roles = $3 WHERE service = $1 AND id = $2", in.Service, in.ID, roles)))
	if found || err != nil {
		return err
	}
	return s.Do(ctx, sqldb.Q(s.InsertNew("millrace_instances (service, id, roles, host, pid, version, started_at, seen_at) VALUES ($1, $2, $3, $4, $5, $6, $7, {now})"),
		in.Service, in.ID, roles, []byte(in.Host), in.PID, []byte(in.Version), in.StartedAt.UnixMicro()))
}

// All returns the service's instances, in the order in which they started.
func (instances) All(ctx context.Context, s sqldb.Querier, service string) ([]Instance, error) {
	q := sqldb.Q("SELECT service, id, host, pid, version, started_at, seen_at, seen_at > {now} - $2, roles FROM millrace_instances WHERE service = $1 ORDER BY started_at, id",
		service, heartbeatLife.Microseconds())
	return collect(ctx, s, q, func(rows *sql.Rows, in *Instance) error {
		var roles []byte
		err := rows.Scan(&in.Service, &in.ID, &in.Host, &in.PID, &in.Version, micros{&in.StartedAt}, micros{&in.SeenAt}, &in.Recent, &roles)
		_ = json.Unmarshal(roles, &in.Roles) // a damaged row has no roles, and so it expires
		return err
	})
}

// Expire deletes the instances that were last seen longer ago than keep. The last one to have each role stays,
// because it shows since when nobody has that role.
func (t instances) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	var all []Instance
	var cutoff time.Time
	err := db.Read(ctx, func(ctx context.Context, s sqldb.Querier) error {
		now, err := s.Now(ctx)
		if cutoff = now.Add(-keep); err == nil {
			all, err = t.All(ctx, s, service)
		}
		return err
	})
	if err != nil {
		return err
	}
	last := map[string]Instance{}
	for _, in := range all {
		for role := range in.Roles {
			if !in.LastRan(role).Before(last[role].LastRan(role)) {
				last[role] = in
			}
		}
	}
	for _, needed := range last {
		all = slices.DeleteFunc(all, func(in Instance) bool { return in.ID == needed.ID })
	}
	for _, in := range all {
		if !in.SeenAt.Before(cutoff) {
			continue
		}
		remove := sqldb.Q("DELETE FROM millrace_instances WHERE service = $1 AND id = $2 AND seen_at < $3", service, in.ID, cutoff.UnixMicro())
		if err := db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error { return s.Do(ctx, remove) }); err != nil {
			return err
		}
	}
	return nil
}
