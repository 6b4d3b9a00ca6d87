package admin

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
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
	read := func(q sqldb.Query, field func(*Interval) *int64) error {
		return a.db.Pool().Each(ctx, q, func(rows *sql.Rows) error {
			var i, count int64
			err := rows.Scan(&i, &count)
			*field(&intervals[i]) = count
			return err
		})
	}
	// Poison has no index on its age, so it is read in one pass.
	err = read(sqldb.Q("SELECT (created_at - $2) "+a.db.Pick("DIV", "/", "/")+" $4, COUNT(*) FROM millrace_poison "+
		"WHERE service = $1 AND created_at >= $2 AND created_at < $3 GROUP BY 1", a.cfg.Service, start, end, width), func(i *Interval) *int64 { return &i.Poisoned })
	for _, source := range []struct {
		table, column string
		field         func(*Interval) *int64
	}{
		{"millrace_history" + a.db.Index("PRIMARY"), "sent_at", func(i *Interval) *int64 { return &i.Sent }},
		{"millrace_inbox" + a.db.Index("millrace_inbox_age"), "handled_at", func(i *Interval) *int64 { return &i.Consumed }},
	} {
		// Counting each step's range of the index is cheaper than grouping the rows.
		for first := 0; first < n && err == nil; first += stepsPerQuery {
			var selects []string
			for i := first; i < min(first+stepsPerQuery, n); i++ {
				from := start + int64(i)*width
				selects = append(selects, fmt.Sprintf("SELECT %d, COUNT(*) FROM %s WHERE service = $1 AND %[3]s >= %d AND %[3]s < %[5]d",
					i, source.table, source.column, from, from+width))
			}
			err = read(sqldb.Q(strings.Join(selects, " UNION ALL "), a.cfg.Service), source.field)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("throughput: %w", err)
	}
	return intervals, nil
}

// stepsPerQuery stays under SQLite's limit of 500 terms in a union.
const stepsPerQuery = 100
