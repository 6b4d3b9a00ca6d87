//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

const (
	// recoveryLimit is the promise.
	recoveryLimit = 20 * time.Second
	// downtime lets every pause between tries grow to its longest.
	downtime = 6 * time.Second
)

// A recovery scenario kills each server and then a process, under a service with default settings.
type recovery struct {
	setting
	took map[target]time.Duration
}

var losses = []target{onDatabase, onBroker, onService}

func (r *recovery) play(t tester, seed uint64) {
	w := newWorld(t, r.setting, spec{Seed: seed, Work: 10 * time.Millisecond}, 20)
	for _, lost := range losses {
		if lost != onBroker || r.transport != overSQL {
			w.lose(lost)
			r.took[lost] = w.catchUp()
			requireQuick(t, "losing the "+string(lost), r.took[lost])
		}
	}
	w.finish().require(t)
}

func (r *recovery) row() string {
	cells := []string{"-", "-", "-"}
	for lost, took := range r.took {
		cells[slices.Index(losses, lost)] = fmt.Sprintf("%.1fs", took.Seconds())
	}
	return strings.Join(cells, "\t")
}

// catchUp returns how long it takes until the orders that were under way and some new ones have all taken effect.
func (st *stage) catchUp() time.Duration {
	since := time.Now()
	st.allow(1)
	st.drain()
	return time.Since(since)
}

func requireQuick(t tester, from string, took time.Duration) {
	if took > recoveryLimit {
		t.Error(fmt.Sprintf("recovery from %s took %v, which is more than %v", from, took, recoveryLimit))
	}
}

// lose returns when a server is back, or a process is dead.
func (w *world) lose(lost target) {
	w.load(3)
	if lost == onService {
		// An ordered message is leased on either transport, and this lease has only just begun: the worst case.
		w.hang(true).kill()
		return
	}
	w.servers[lost][0].Kill()
	_ = timing.Sleep(w.ctx, downtime)
	must(w.t, w.servers[lost][0].Start(w.ctx))
}

// hang submits an order whose first run never returns, and says which process is running it.
func (st *stage) hang(keyed bool) *instance {
	st.submit(order{ID: 1, Account: -1, Keyed: keyed, Hangs: true})
	st.awaitCount("SELECT COUNT(*) FROM runs", 1)
	return st.instances[st.count("SELECT instance FROM runs ORDER BY id LIMIT 1")]
}
