package console

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/millrace-go/millrace/admin"
)

// span is how far back the charts reach.
type span struct {
	Name string
	step time.Duration
}

const steps = 60

var spans = [...]span{{"5m", 5 * time.Second}, {"1h", time.Minute}}

// index numbers the step that t falls in, as [admin.Admin.Throughput] lays them out.
func (s span) index(t time.Time) int64 { return t.UnixMicro() / s.step.Microseconds() }

type backlog struct{ outbox, handlers int64 }

// history keeps the charts' steps between requests: throughput so that only new steps are counted,
// and backlog because the database has no record of it.
type history struct {
	mu     sync.Mutex
	latest backlog
	spans  [len(spans)]struct {
		throughput map[int64]admin.Interval
		backlog    map[int64]backlog // the highest samples of each step
		counted    int64             // the step in which throughput was last read
	}
}

func (h *history) note(now time.Time, b backlog) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest = b
	for i, s := range spans {
		kept, current := &h.spans[i], s.index(now)
		if kept.backlog == nil {
			kept.backlog, kept.throughput = map[int64]backlog{}, map[int64]admin.Interval{}
		}
		peak := kept.backlog[current]
		kept.backlog[current] = backlog{max(peak.outbox, b.outbox), max(peak.handlers, b.handlers)}
		maps.DeleteFunc(kept.backlog, func(at int64, _ backlog) bool { return at < current-steps })
		maps.DeleteFunc(kept.throughput, func(at int64, _ admin.Interval) bool { return at < current-steps })
	}
}

// count reads the steps that have ended since the last call, and two before them: a transaction may commit after its step.
func (h *history) count(ctx context.Context, a *admin.Admin, which int, current int64) error {
	kept, s := &h.spans[which], spans[which]
	h.mu.Lock()
	missing := current - kept.counted
	h.mu.Unlock()
	if missing <= 0 {
		return nil
	}
	intervals, err := a.Throughput(ctx, s.step, int(min(missing+2, steps)))
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, in := range intervals {
		kept.throughput[s.index(in.Start)] = in
	}
	kept.counted = current
	return nil
}

// charts must follow a call of note.
func (h *history) charts(ctx context.Context, a *admin.Admin, which int, now time.Time) ([]chart, error) {
	kept, s := &h.spans[which], spans[which]
	current := s.index(now)
	if err := h.count(ctx, a, which, current); err != nil {
		return nil, err
	}
	flow := chart{Title: "Throughput", Unit: "messages a second", Series: []series{{Name: "Sent", Tone: "info"}, {Name: "Consumed", Tone: "good"}, {Name: "Poisoned", Tone: "bad"}}}
	wait := chart{Title: "Backlog", Unit: "the highest seen while this page is open", Series: []series{{Name: "Outbox", Tone: "info"}, {Name: "Handlers", Tone: "warn"}}}
	start := func(index int64) time.Time { return time.UnixMicro(index * s.step.Microseconds()) }
	h.mu.Lock()
	defer h.mu.Unlock()
	for at := current - steps; at < current; at++ {
		in, seconds := kept.throughput[at], s.step.Seconds()
		flow.add(start(at), float64(in.Sent)/seconds, float64(in.Consumed)/seconds, float64(in.Poisoned)/seconds)
		if b, ok := kept.backlog[at+1]; ok {
			wait.add(start(at+1), float64(b.outbox), float64(b.handlers))
		} else {
			wait.add(start(at+1), math.NaN(), math.NaN())
		}
	}
	for i, series := range flow.Series {
		flow.Series[i].Last = series.At(steps - 1)
	}
	wait.Series[0].Last, wait.Series[1].Last = figure(float64(h.latest.outbox)), figure(float64(h.latest.handlers))
	return []chart{flow, wait}, nil
}
