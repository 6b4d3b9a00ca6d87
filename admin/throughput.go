package admin

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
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
func (a *Admin) Throughput(ctx context.Context, step time.Duration, n int) ([]Interval, error) {
	if step < time.Millisecond || step > 24*time.Hour || n < 1 || n > 10_000 {
		return nil, refuse("throughput of %d steps of %s: ask for 1 to 10,000 steps of 1ms to 24h", n, step)
	}
	now, err := a.db.Now(ctx)
	if err != nil {
		return nil, fmt.Errorf("throughput: %w", err)
	}
	width := step.Microseconds()
	end := now.UnixMicro() / width * width
	start := end - int64(n)*width
	intervals := make([]Interval, n)
	for i := range intervals {
		intervals[i].Start = time.UnixMicro(start + int64(i)*width)
	}
	for _, source := range []struct {
		table, column string
		count         func(*Interval) *int64
	}{
		{"millrace_history" + a.db.Index("PRIMARY"), "sent_at", func(i *Interval) *int64 { return &i.Sent }},
		{"millrace_inbox" + a.db.Index("millrace_inbox_age"), "handled_at", func(i *Interval) *int64 { return &i.Consumed }},
		{"millrace_poison", "created_at", func(i *Interval) *int64 { return &i.Poisoned }},
	} {
		q := sqldb.Q(fmt.Sprintf("SELECT (%[1]s - $2) %[2]s $4, COUNT(*) FROM %[3]s WHERE service = $1 AND %[1]s >= $2 AND %[1]s < $3 GROUP BY 1",
			source.column, a.db.Pick("DIV", "/", "/"), source.table), a.cfg.Service, start, end, width)
		err := a.db.Pool().Each(ctx, q, func(rows *sql.Rows) error {
			var i, count int64
			err := rows.Scan(&i, &count)
			*source.count(&intervals[i]) = count
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("throughput: %w", err)
		}
	}
	return intervals, nil
}
