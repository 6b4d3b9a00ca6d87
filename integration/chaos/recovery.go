//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

const (
	// recoveryLimit is the promise.
	recoveryLimit = 20 * time.Second
	// downtime lets every pause between tries grow to its longest.
	downtime = 6 * time.Second
)

// recovery is how long a service with default settings took to catch up after each loss.
type recovery map[target]time.Duration

// measureRecovery kills each server and then a process. The clock runs from the server's return, or
// the process's death, until the orders that were under way and some new ones have all taken effect.
func measureRecovery(ctx context.Context, set setting, seed uint64, dir string) (took recovery, err error) {
	w, err := newWorld(ctx, set, spec{Seed: seed, Work: 10 * time.Millisecond}, 20, dir)
	defer func() { err = errors.Join(err, w.close()) }()
	if err != nil {
		return nil, err
	}
	took = recovery{}
	for _, lost := range []target{onDatabase, onBroker, onService} {
		if lost == onBroker && set.transport == overSQL {
			continue
		}
		if err := w.lose(lost); err != nil {
			return took, err
		}
		since := time.Now()
		if err := errors.Join(w.allow(1), w.drain()); err != nil {
			return took, err
		}
		took[lost] = time.Since(since)
	}
	v, err := w.finish()
	if err == nil && v.violations != (violations{}) {
		err = fmt.Errorf("%+v", v)
	}
	return took, err
}

// lose returns when a server is back, or a process is dead.
func (w *world) lose(lost target) error {
	if err := w.load(3); err != nil {
		return err
	}
	if lost == onService {
		// An ordered message is leased on either transport, and this lease has only just begun: the worst case.
		owner, err := w.hang(true)
		if err == nil {
			owner.kill()
		}
		return err
	}
	w.servers[lost].Kill()
	_ = timing.Sleep(w.ctx, downtime)
	return w.servers[lost].Start(w.ctx)
}

// hang submits an order whose first run never returns, and says which process is running it.
func (st *stage) hang(keyed bool) (*instance, error) {
	if err := st.submit(order{ID: 1, Account: -1, Keyed: keyed, Hangs: true}); err != nil {
		return nil, err
	}
	if err := st.awaitCount("SELECT COUNT(*) FROM runs", 1); err != nil {
		return nil, err
	}
	owner, err := st.number(st.ctx, "SELECT instance FROM runs ORDER BY id LIMIT 1")
	return st.instances[owner], err
}
