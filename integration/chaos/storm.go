//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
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
	seed   uint64
	orders int
	pgx    bool
}

func (s storm) String() string {
	if s.pgx {
		return s.setting.String() + " with pgx"
	}
	return s.setting.String()
}

// An outcome is a line of the table.
type outcome struct {
	verdict
	faults int
	took   time.Duration
}

func (s storm) run(ctx context.Context, dir string, progress *log.Logger) (out outcome, err error) {
	began := time.Now()
	steps := schedule(s.setting, s.seed)
	// Each step has a burst of its own, of about six orders for each account.
	const burst = 6
	accounts := (s.orders-1)/(burst*len(steps)) + 1
	w, err := newWorld(ctx, s.setting, spec{Seed: s.seed, Lease: shortLease, Pgx: s.pgx, Sagas: true}, accounts, dir)
	defer func() { out.took, err = time.Since(began), errors.Join(err, w.close()) }()
	if err != nil {
		return out, err
	}
	for i, step := range steps {
		// Every order has at least two effects. Without this wait the faults would be over long before the work.
		if err = w.awaitCount("SELECT COUNT(*) FROM effects", 2*accounts*burst*(i-1)); err == nil {
			err = w.strike(step, burst, progress)
		}
		if err != nil {
			out.verdict, _ = check(context.WithoutCancel(ctx), w.db)
			return out, err
		}
		out.faults += len(step)
	}
	if out.verdict, err = w.finish(); err != nil {
		return out, err
	}
	// A poisoned copy of a message that took effect leaves no trace in the business.
	if entries, err := w.number(ctx, "SELECT COUNT(*) FROM millrace_poison"); err != nil || entries > out.Poisoned {
		return out, errors.Join(err, fmt.Errorf("the poison store has %d entries", entries))
	}
	return out, nil
}

// strike starts a burst of orders, and returns when the step's faults have come and gone.
func (w *world) strike(step []fault, burst int, progress *log.Logger) (err error) {
	blows := make([]blow, len(step))
	for i, f := range step {
		if blows[i], err = w.aim(f); err != nil {
			return err
		}
	}
	if err := w.load(burst); err != nil {
		return err
	}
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
	return striking.Wait()
}
