package instance

import (
	"cmp"
	"context"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// goodbyeTimeout is how long a stop waits for the database to take the last heartbeat.
const goodbyeTimeout = 3 * time.Second

// heartbeats has one heartbeat for each service that has a role in this process.
type heartbeats struct {
	mu        sync.Mutex
	byService map[string]*heartbeat
}

type heartbeat struct {
	row     tables.Instance
	users   map[string]int // by role
	changed timing.Signal
	stop    func()
}

// Join names roles in the process's heartbeat until leave is called. It does not wait for the database.
// The last call of leave for a service records a clean stop. It is safe to call leave again.
func (db *Instance) Join(service string, roles ...string) (leave func()) {
	all := &db.heartbeats
	all.mu.Lock()
	defer all.mu.Unlock()
	h := all.byService[service]
	if h == nil {
		h = db.startHeartbeat(service)
	}
	for _, role := range roles {
		if h.users[role]++; h.users[role] == 1 {
			h.row.Roles[role] = time.Time{}
			h.changed.Raise()
		}
	}

	return sync.OnceFunc(func() {
		all.mu.Lock()
		now := db.Time()
		for _, role := range roles {
			if h.users[role]--; h.users[role] == 0 {
				delete(h.users, role)
				h.row.Roles[role] = now
			}
		}
		last := len(h.users) == 0
		if last {
			delete(all.byService, service)
		}
		all.mu.Unlock()
		if last {
			h.stop()
		} else {
			h.changed.Raise()
		}
	})
}

func (db *Instance) startHeartbeat(service string) *heartbeat {
	host, _ := os.Hostname()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	h := &heartbeat{
		row: tables.Instance{
			Service: service, ID: envelope.NewID(), Host: host, PID: os.Getpid(), Version: envelope.Text(cmp.Or(db.version, builtVersion()), 200),
			StartedAt: db.Time(), Roles: map[string]time.Time{},
		},
		users: map[string]int{}, changed: timing.NewSignal(), stop: func() { cancel(); running.Wait() },
	}
	if db.heartbeats.byService == nil {
		db.heartbeats.byService = map[string]*heartbeat{}
	}
	db.heartbeats.byService[service] = h
	running.Go(func() { db.keepBeating(ctx, h) })
	return h
}

func (db *Instance) keepBeating(ctx context.Context, h *heartbeat) {
	// A stop lets a write finish. If it were cancelled, it could still arrive after the goodbye.
	writes, cancel := timing.Grace(ctx, goodbyeTimeout)
	defer cancel()
	beat := func() error {
		return db.Write(writes, func(ctx context.Context, q sqldb.Querier) error {
			db.heartbeats.mu.Lock()
			row := h.snapshot()
			db.heartbeats.mu.Unlock()
			return tables.Instances.Beat(ctx, q, row)
		})
	}
	for {
		select {
		case <-h.changed:
		case <-time.After(tables.HeartbeatEvery):
		case <-ctx.Done():
			if err := beat(); err != nil {
				db.Log().Warn("cannot record that this instance has stopped, so status will show it as silent", "error", err)
			}
			return
		}
		_ = timing.Retry(ctx, beat, func(err error) { db.Trouble("record a heartbeat", err) })
	}
}

func (h *heartbeat) snapshot() tables.Instance {
	row := h.row
	row.Roles = maps.Clone(row.Roles)
	return row
}

// Instances returns the service's instances. This one is described from memory, because its row can be
// out of date: just after the start, or when a test has moved the clock.
func (db *Instance) Instances(ctx context.Context, q sqldb.Querier, service string) ([]tables.Instance, error) {
	rows, err := tables.Instances.All(ctx, q, service)
	db.heartbeats.mu.Lock()
	defer db.heartbeats.mu.Unlock()
	if h := db.heartbeats.byService[service]; h != nil {
		own := h.snapshot()
		own.SeenAt, own.Recent = db.Time(), true
		if i := slices.IndexFunc(rows, func(row tables.Instance) bool { return row.ID == own.ID }); i >= 0 {
			rows[i] = own
		} else {
			rows = append(rows, own)
		}
	}
	return rows, err
}

// builtVersion returns the version that the go command gave the main module, or else its commit.
func builtVersion() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	if version := build.Main.Version; version != "" && version != "(devel)" {
		return version
	}
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			return envelope.Clip(setting.Value, 12)
		}
	}
	return ""
}
