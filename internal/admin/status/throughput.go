package status

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Interval counts what the service did in one step of time.
type Interval struct {
	Start time.Time `json:"start"`
	// Sent counts messages forwarded from the outbox, Consumed records in the inbox, and Poisoned new entries.
	Sent     int64 `json:"sent"`
	Consumed int64 `json:"consumed"`
	Poisoned int64 `json:"poisoned"`
}

// Throughput returns the latest n whole steps, oldest first. Steps start at multiples of their
// length, so the results of two calls line up. The cost grows with the traffic in those steps:
// a live chart asks for its span once, and then for the last few.
//
// The backlog leaves no record. To chart it, sample [Admin.Status].
func (a Admin) Throughput(ctx context.Context, step time.Duration, n int) ([]Interval, error) {
	if step < time.Millisecond || step > 24*time.Hour || n < 1 || n > 10_000 {
		return nil, base.Refuse("throughput of %d steps of %s: ask for 1 to 10,000 steps of 1ms to 24h", n, step)
	}
	now, err := a.DB.Now(ctx)
	if err != nil {
		return nil, fmt.Errorf("throughput: %w", err)
	}
	width := step.Microseconds()
	steps := tables.Steps{Start: time.UnixMicro((now.UnixMicro()/width - int64(n)) * width), Length: step.Truncate(time.Microsecond), Count: n}
	var counts [3][]int64
	for i, count := range []func(context.Context, sqldb.Querier, string, tables.Steps) ([]int64, error){tables.History.CountSteps, tables.Inbox.CountSteps, tables.Poison.CountSteps} {
		if counts[i], err = count(ctx, a.DB.Pool(), a.Config.Service, steps); err != nil {
			return nil, fmt.Errorf("throughput: %w", err)
		}
	}
	intervals := make([]Interval, n)
	for i := range intervals {
		intervals[i] = Interval{Start: steps.Start.Add(time.Duration(i) * steps.Length), Sent: counts[0][i], Consumed: counts[1][i], Poisoned: counts[2][i]}
	}
	return intervals, nil
}
