package tables

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Steps are periods of equal length that follow each other.
type Steps struct {
	Start  time.Time
	Length time.Duration
	Count  int
}

// at returns the start of a step, in microseconds.
func (t Steps) at(step int) int64 { return t.Start.UnixMicro() + int64(step)*t.Length.Microseconds() }

// count counts each step's range of an index on (service, column), which is cheaper than grouping the rows.
func (t Steps) count(ctx context.Context, s sqldb.Querier, table, column, service string) ([]int64, error) {
	const stepsPerQuery = 100 // SQLite allows 500 terms in a union
	counts := make([]int64, t.Count)
	for first := 0; first < t.Count; first += stepsPerQuery {
		var selects []string
		for i := first; i < min(first+stepsPerQuery, t.Count); i++ {
			selects = append(selects, fmt.Sprintf("SELECT %d, COUNT(*) FROM %s WHERE service = $1 AND %[3]s >= %d AND %[3]s < %[5]d", i, table, column, t.at(i), t.at(i+1)))
		}
		if err := readCounts(ctx, s, sqldb.Q(strings.Join(selects, " UNION ALL "), service), counts); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// readCounts reads rows of a step and its count.
func readCounts(ctx context.Context, s sqldb.Querier, q sqldb.Query, counts []int64) error {
	found, err := pairs[int, int64](ctx, s, q)
	for step, n := range found {
		counts[step] = n
	}
	return err
}
