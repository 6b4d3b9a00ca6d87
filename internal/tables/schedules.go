package tables

import (
	"context"
	"database/sql"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Schedules has a row for each cron schedule. A row stays until an operator removes it.
var Schedules schedules

type schedules struct{}

// Definition is the part of a schedule that the program gives.
type Definition struct {
	Topic, Expression string
	// CatchUpAll publishes every missed tick, and not only the latest.
	CatchUpAll bool
	// CatchUpWithin drops the ticks that are older. Zero sets no limit. It is stored in microseconds.
	CatchUpWithin time.Duration
}

// digest stands for the definition where users' text cannot go.
func (d Definition) digest() int64 {
	sum := fnv.New64a()
	_, _ = fmt.Fprintf(sum, "%s %t %d %s", d.Topic, d.CatchUpAll, d.CatchUpWithin.Microseconds(), d.Expression)
	return int64(sum.Sum64() >> 1)
}

// Schedule is a row of [Schedules]. A time that does not apply is zero.
type Schedule struct {
	Service, Name string
	Definition
	// Next is the first tick that is neither published nor dropped. Last is the latest regular tick that was published.
	Next, Last time.Time
	// RetryAt is set while Next waits after a failure.
	RetryAt  time.Time
	PausedAt time.Time
	PausedBy string
	// Fire is a tick that an operator has asked for, and LastFired the last such tick that was published.
	Fire, LastFired time.Time
	Error           string
}

// DueAt returns when the next regular tick is tried.
func (s Schedule) DueAt() time.Time {
	if s.RetryAt.IsZero() {
		return s.Next
	}
	return s.RetryAt
}

// KindSchedule begins a [ScheduleName], as the kind of a queue begins that queue's name.
const KindSchedule = "schedule"

// ScheduleName is the name that wakes a schedule's runners.
func ScheduleName(service, name string) string { return KindSchedule + "/" + service + "/" + name }

// ScheduleRole is the role of an instance that runs the schedule with this definition.
func ScheduleRole(service, name string, d Definition) string {
	return fmt.Sprintf("%s/%x", ScheduleName(service, name), d.digest())
}

// ScheduleOfRole returns the schedule's name in a [ScheduleRole], or "" for any other role.
func ScheduleOfRole(role string) string {
	kind, _, rest := SplitQueue(role)
	if kind != KindSchedule {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func (s Schedule) args() []any {
	return []any{
		s.Service, s.Name, s.Topic, []byte(s.Expression), flag(s.CatchUpAll), s.CatchUpWithin.Microseconds(), s.digest(),
		microsOrNull(s.Next), microsOrNull(s.Last), microsOrNull(s.RetryAt), microsOrNull(s.PausedAt), microsOrNull(s.Fire),
		[]byte(s.Error), sqldb.BytesOrNull(s.PausedBy), microsOrNull(s.LastFired),
	}
}

const scheduleColumns = "service, name, topic, expression, catch_up_all, catch_up_within, digest, next_tick, last_tick, retry_at, paused_at, fire_tick, error, paused_by, last_fired"

// Insert does nothing if the schedule exists.
func (schedules) Insert(ctx context.Context, tx *sqldb.Tx, s Schedule) error {
	return tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_schedules ("+scheduleColumns+") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"), s.args()...))
}

// Update stores a row that the transaction has locked.
func (schedules) Update(ctx context.Context, tx *sqldb.Tx, s Schedule) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_schedules SET topic = $3, expression = $4, catch_up_all = $5, catch_up_within = $6, digest = $7, "+
		"next_tick = $8, last_tick = $9, retry_at = $10, paused_at = $11, fire_tick = $12, error = $13, paused_by = $14, last_fired = $15 WHERE service = $1 AND name = $2", s.args()...))
}

// Replace stores to, if the row is still as it was read in from. It does not wait for a row that is locked, since a frozen peer may have it.
func (t schedules) Replace(ctx context.Context, tx *sqldb.Tx, from, to Schedule) (bool, error) {
	current, _, err := t.get(ctx, tx.Querier, from.Service, from.Name, "{trylock}")
	if err != nil || current != from {
		return false, err
	}
	err = t.Update(ctx, tx, to)
	return err == nil, err
}

// Delete removes the schedule.
func (schedules) Delete(ctx context.Context, tx *sqldb.Tx, service, name string) error {
	return tx.Do(ctx, sqldb.Q("DELETE FROM millrace_schedules WHERE service = $1 AND name = $2", service, name))
}

// Get returns the schedule, if it exists.
func (t schedules) Get(ctx context.Context, s sqldb.Querier, service, name string) (Schedule, bool, error) {
	return t.get(ctx, s, service, name, "")
}

// Lock is [schedules.Get] with a lock on the row.
func (t schedules) Lock(ctx context.Context, tx *sqldb.Tx, service, name string) (Schedule, bool, error) {
	return t.get(ctx, tx.Querier, service, name, "{lock}")
}

func (t schedules) get(ctx context.Context, s sqldb.Querier, service, name, lock string) (Schedule, bool, error) {
	rows, err := t.read(ctx, s, "AND name = $2 "+lock, service, name)
	if err != nil || len(rows) == 0 {
		return Schedule{}, false, err
	}
	return rows[0], true, nil
}

// All returns the service's schedules, by name.
func (t schedules) All(ctx context.Context, s sqldb.Querier, service string) ([]Schedule, error) {
	return t.read(ctx, s, "ORDER BY name", service)
}

func (schedules) read(ctx context.Context, s sqldb.Querier, rest string, args ...any) ([]Schedule, error) {
	return collect(ctx, s, sqldb.Q("SELECT "+scheduleColumns+" FROM millrace_schedules WHERE service = $1 "+rest, args...), func(rows *sql.Rows, s *Schedule) error {
		var within int64
		var pausedBy []byte
		err := rows.Scan(&s.Service, &s.Name, &s.Topic, &s.Expression, &s.CatchUpAll, &within, new(int64),
			micros{&s.Next}, micros{&s.Last}, micros{&s.RetryAt}, micros{&s.PausedAt}, micros{&s.Fire}, &s.Error, &pausedBy, micros{&s.LastFired})
		s.CatchUpWithin, s.PausedBy = time.Duration(within)*time.Microsecond, string(pausedBy)
		return err
	})
}

// WorkExpression is an SQL expression for the poller. It is 0 if the schedule has this definition and nothing is due.
// The names are validated, so they are safe to quote.
func (schedules) WorkExpression(service, name string, d Definition) string {
	return fmt.Sprintf("COALESCE((SELECT 0 FROM millrace_schedules WHERE service = '%s' AND name = '%s' AND digest = %d "+
		"AND fire_tick IS NULL AND (paused_at IS NOT NULL OR COALESCE(retry_at, next_tick) > {now})), 1)", service, name, d.digest())
}
