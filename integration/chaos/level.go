//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// A soak keeps its records only briefly, so that its tables should stop growing.
// The history must outlast a wipe and the backlog after it, or what was wiped cannot be healed.
const soakHistory, soakInbox = 5 * time.Minute, 6 * time.Minute

// A sample is what the service holds when it has drained.
type sample [4]int

const (
	goroutines = iota
	heapBytes
	tableRows
	tableBytes
)

// allowances says how much each value may rise. The tables follow the rate of messages, which varies. One that is never cleaned doubles.
var allowances = [len(sample{})]struct {
	name          string
	percent, plus int
}{goroutines: {"goroutines", 0, 10}, heapBytes: {"bytes of heap", 25, 1 << 20}, tableRows: {"rows", 50, 1000}, tableBytes: {"bytes of tables", 50, 1 << 20}}

// thirds returns the highest values of the first third of the samples, and the lowest of the last third.
func thirds(samples []sample) (first, last sample) {
	for i := range (len(samples) + 2) / 3 {
		for v, late := range samples[len(samples)-1-i] {
			if first[v] = max(first[v], samples[i][v]); i == 0 || late < last[v] {
				last[v] = late
			}
		}
	}
	return first, last
}

func checkLevel(samples []sample) (err error) {
	first, last := thirds(samples)
	for v, may := range allowances {
		if last[v] > first[v]+first[v]*may.percent/100+may.plus {
			err = errors.Join(err, fmt.Errorf("not level: from %d to %d %s", first[v], last[v], may.name))
		}
	}
	return err
}

// reportLevels stores the process's goroutines and heap at each SIGUSR1.
func (s *shop) reportLevels(ctx context.Context) {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	for range asked {
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // the first leaves what pools hold
		runtime.ReadMemStats(&memory)
		_ = timing.Retry(ctx, func() error {
			return s.exec(ctx, s.db, "INSERT INTO levels VALUES ($1, $2)", runtime.NumGoroutine(), memory.HeapAlloc)
		}, func(error) {})
	}
}

func (st *stage) sample() (s sample) {
	st.do("DELETE FROM levels")
	st.instances[0].signal(syscall.SIGUSR1)
	st.awaitCount("SELECT COUNT(*) FROM levels", 1)
	s[goroutines], s[heapBytes] = st.count("SELECT MAX(goroutines) FROM levels"), st.count("SELECT MAX(heap) FROM levels")

	type table struct {
		name  string
		bytes int
	}
	size := map[string]string{"mysql": "data_length + index_length", "postgres": "pg_total_relation_size(table_name::text)"}[st.Driver]
	tables, err := rows(st.ctx, st.db, "SELECT table_name, "+size+" FROM information_schema.tables WHERE table_name LIKE 'millrace%'",
		func(t *table) []any { return []any{&t.name, &t.bytes} })
	st.must(err)
	for _, t := range tables {
		s[tableRows], s[tableBytes] = s[tableRows]+st.count("SELECT COUNT(*) FROM "+t.name), s[tableBytes]+t.bytes
	}
	return s
}
