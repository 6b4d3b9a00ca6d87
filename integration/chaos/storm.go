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
	accounts, faults int
	took             time.Duration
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

const stormHeading = "Scenario\tMessages\tEffects\tFaults\tLost\tDoubled\tRolled back\tOut of order\tPoisoned\tTime"

// Each step has a burst of its own, of about six orders for each account.
const stormBurst = 6

func (s *storm) play(t tester, seed uint64) {
	began := time.Now()
	steps := schedule(s.setting, seed)
	s.accounts = (s.orders-1)/(stormBurst*len(steps)) + 1
	w := s.newWorld(t, spec{Seed: seed})
	defer s.end(w, began)
	s.rage(w, steps)
	w.stop()
}

func (s *storm) newWorld(t tester, sp spec) *world {
	sp.Lease, sp.Pgx, sp.Sagas, sp.Tenants, sp.Sealed = shortLease, s.pgx, true, true, true
	return newWorld(t, s.setting, sp, s.accounts)
}

func (s *storm) logger() *log.Logger {
	return log.New(s.progress, s.String()+": ", log.Ltime|log.Lmsgprefix)
}

// rage returns when the service has drained.
func (s *storm) rage(w *world, steps [][]fault) {
	for i, step := range steps {
		// Every order has at least two effects. Without this wait the faults would be over long before the work.
		w.awaitCount(countEffects, (2+w.Readings)*s.accounts*stormBurst*(i-1))
		w.strike(step, stormBurst, s.logger())
		s.faults += len(step)
	}
	w.drain()
}

// end is deferred, because a storm that is stuck has a verdict too.
func (s *storm) end(w *world, began time.Time) {
	s.took = time.Since(began)
	s.add(w.verdict())
	s.require(w.t)
	// A poisoned copy of a message that took effect leaves no trace in the business.
	causes, err := rows(w.ctx, w.db, "SELECT error FROM millrace_poison", func(cause *string) []any { return []any{cause} })
	if w.must(err); len(causes) > s.Poisoned {
		w.t.Error(fmt.Sprintf("the poison store has %d entries, such as: %s", len(causes), causes[0]))
	}
}

// strike starts a burst of orders, and returns when the step's faults have come and gone.
func (w *world) strike(step []fault, burst int, progress *log.Logger) {
	if f := step[0]; f.losesMessages() {
		w.drain() // or the handlers may be frozen before they have subscribed again after an earlier loss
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
