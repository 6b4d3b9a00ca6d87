//go:build unix

package main

import (
	"fmt"
	"io"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/internal/timing"
)

// shortLease lets a fault of a few seconds outlast it.
const shortLease = 1500 * time.Millisecond

// A storm is load under a schedule of faults.
type storm struct {
	setting
	orders   int
	pgx      bool
	progress io.Writer // hears of each fault

	verdict
	faults int
	took   time.Duration
}

func (s *storm) String() string {
	if s.pgx {
		return s.setting.String() + " with pgx"
	}
	return s.setting.String()
}

func (s *storm) row() string {
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%v",
		s.Messages, s.Effects, s.faults, s.Lost, s.Doubled, s.RolledBack, s.OutOfOrder, s.Poisoned, s.took.Round(time.Second))
}

func (s *storm) play(t tester, seed uint64) {
	began, steps := time.Now(), schedule(s.setting, seed)
	// Each step has a burst of its own, of about six orders for each account.
	const burst = 6
	accounts := (s.orders-1)/(burst*len(steps)) + 1
	w := newWorld(t, s.setting, spec{Seed: seed, Lease: shortLease, Pgx: s.pgx, Sagas: true, Tenants: true}, accounts)
	defer func() { // a storm that is stuck has a verdict too
		s.verdict, s.took = w.verdict(), time.Since(began)
		s.require(t)
		// A poisoned copy of a message that took effect leaves no trace in the business.
		if entries := w.count("SELECT COUNT(*) FROM millrace_poison"); entries > s.Poisoned {
			t.Error(fmt.Sprintf("the poison store has %d entries", entries))
		}
	}()
	for i, step := range steps {
		// Every order has at least two effects. Without this wait the faults would be over long before the work.
		w.awaitCount(countEffects, 2*accounts*burst*(i-1))
		w.strike(step, burst, log.New(s.progress, s.String()+": ", log.Ltime|log.Lmsgprefix))
		s.faults += len(step)
	}
	w.drain()
	w.stop()
}

// strike starts a burst of orders, and returns when the step's faults have come and gone.
func (w *world) strike(step []fault, burst int, progress *log.Logger) {
	if f := step[0]; f.losesMessages() {
		progress.Print(f)
		w.destroy(f.action, burst)
		return
	}
	blows := make([]blow, len(step))
	for i, f := range step {
		blows[i] = w.aim(f)
	}
	w.load(burst)
	var striking errgroup.Group
	for i, f := range step {
		striking.Go(func() error {
			_ = timing.Sleep(w.ctx, f.delay)
			progress.Print(f)
			blows[i].begin()
			_ = timing.Sleep(w.ctx, f.hold)
			return blows[i].end()
		})
	}
	must(w.t, striking.Wait())
}
