//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// A containment scenario keeps the database and the transport up, and checks that trouble stays where it is.
// All at once, one process is frozen inside its handlers' transactions, one tenant's messages fail, and a handler hangs.
type containment struct {
	// freeze is how long the process stands still.
	freeze time.Duration
	// maxWait bounds the wait of an unrelated handler's messages, and maxHeld that of those which the frozen process held.
	maxWait, maxHeld time.Duration
	// failing is how many messages of the tenant fail.
	failing int
	// Afterwards all processes are frozen together, several times, which must poison nothing.
	pauses   int
	pauseFor time.Duration
}

var fullContainment = containment{
	freeze: 75 * time.Second, maxWait: recoveryLimit,
	maxHeld: 60 * time.Second, // the default timeout and two leases
	failing: 600, pauses: 5, pauseFor: 16 * time.Second,
}

const (
	// pace is the time between the ordinary orders that keep coming.
	pace = 100 * time.Millisecond
	// minKept is the share of those that must take effect during the freeze.
	minKept = 0.8
	// hungExports is more than a handler runs at once.
	hungExports = 40
)

// progress is what a containment scenario measured.
type progress struct {
	longestWait, held time.Duration
	kept              float64
}

func (c containment) judge(p progress) (err error) {
	if p.longestWait > c.maxWait {
		err = fmt.Errorf("a message of an unrelated handler waited %v, which is more than %v", p.longestWait, c.maxWait)
	}
	if p.held > c.maxHeld {
		err = errors.Join(err, fmt.Errorf("what the frozen process held took %v, which is more than %v", p.held, c.maxHeld))
	}
	if p.kept < minKept {
		err = errors.Join(err, fmt.Errorf("only %.0f%% of the other orders took effect during the freeze", 100*p.kept))
	}
	return err
}

func measureContainment(ctx context.Context, set setting, seed uint64, dir string) (p progress, err error) {
	w, err := newWorld(ctx, set, spec{Seed: seed, Work: 20 * time.Millisecond, Bystander: true}, 20, dir)
	defer func() { err = errors.Join(err, w.close()) }()
	if err != nil {
		return p, err
	}
	return fullContainment.run(w.stage)
}

func (c containment) run(st *stage) (p progress, err error) {
	if err := c.startTrouble(st); err != nil {
		return p, err
	}
	if p, err = c.watch(st); err != nil {
		return p, err
	}
	st.instances[frozenInstance].signal(syscall.SIGCONT)
	if err := st.exec(st.ctx, st.db, "DELETE FROM trouble"); err != nil {
		return p, err
	}
	for range c.pauses {
		if err := st.load(5); err != nil {
			return p, err
		}
		st.signalAll(syscall.SIGSTOP)
		_ = timing.Sleep(st.ctx, c.pauseFor)
		st.signalAll(syscall.SIGCONT)
	}
	if err := st.awaitCount("SELECT COUNT(*) FROM exports", hungExports); err != nil {
		return p, err
	}
	v, err := st.finish()
	if err == nil && v.violations != (violations{}) {
		err = fmt.Errorf("%+v", v)
	}
	return p, errors.Join(err, c.judge(p))
}

// startTrouble returns when a process has frozen.
func (c containment) startTrouble(st *stage) error {
	if err := st.exec(st.ctx, st.db, "INSERT INTO trouble VALUES (1)"); err != nil {
		return err
	}
	for i := range hungExports {
		if _, err := st.exports.Send(st.ctx, st.router, order{ID: int64(i)}); err != nil {
			return err
		}
	}
	// Half of the tenant's messages meet an outage, and the others fail until their last early attempt.
	for i := range c.failing {
		o := order{ID: rand.Int64(), Account: tenantAccount, Down: i%2 == 0, Failures: 2 * (i % 2)}
		if err := st.submit(o); err != nil {
			return err
		}
	}
	return st.await("a process to freeze", func() (bool, error) {
		frozen, err := st.number(st.ctx, "SELECT COUNT(*) FROM runs")
		if err != nil || frozen > 0 {
			return true, err
		}
		orders := make([]order, 30)
		for i := range orders {
			orders[i] = order{ID: rand.Int64(), Account: freezingAccount, Freezes: true}
		}
		return false, st.submit(orders...)
	})
}

// watch keeps ordinary orders and the unrelated handler's messages coming for as long as the freeze lasts.
func (c containment) watch(st *stage) (p progress, err error) {
	began, offered := time.Now(), 0
	for heldDone := false; time.Since(began) < c.freeze; offered++ {
		o := order{ID: rand.Int64(), Account: firstPacedAccount - offered, Keyed: offered%2 == 0}
		if err := errors.Join(st.submit(o), st.tick(), timing.Sleep(st.ctx, pace)); err != nil {
			return p, err
		}
		if !heldDone && offered%5 == 0 {
			left, err := st.missingEffects(fmt.Sprint("account = ", freezingAccount))
			if err != nil {
				return p, err
			}
			p.held, heldDone = time.Since(began), left == 0
		}
	}
	left, err := st.missingEffects(fmt.Sprint("account <= ", firstPacedAccount))
	if err != nil {
		return p, err
	}
	p.kept = 1 - float64(left)/float64(2*offered)
	waited, err := st.number(st.ctx, fmt.Sprintf("SELECT MAX(COALESCE(handled, %d) - sent) FROM ticks", time.Now().UnixMilli()))
	p.longestWait = time.Duration(waited) * time.Millisecond
	return p, err
}

// missingEffects counts what has not happened yet for some orders. Two handlers take each.
func (st *stage) missingEffects(which string) (int, error) {
	return st.number(st.ctx, "SELECT 2 * (SELECT COUNT(*) FROM orders WHERE "+which+") - (SELECT COUNT(*) FROM effects WHERE order_id IN (SELECT id FROM orders WHERE "+which+"))")
}

// tick commits a message for the unrelated handler.
func (st *stage) tick() error {
	tx, err := st.db.BeginTx(st.ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	id := rand.Int64()
	if err := errors.Join(
		st.exec(st.ctx, tx, "INSERT INTO ticks (id, sent) VALUES ($1, $2)", id, time.Now().UnixMilli()),
		st.ticks.Publish(st.ctx, st.router, tx, order{ID: id}),
	); err != nil {
		return err
	}
	return tx.Commit()
}

func (st *stage) signalAll(sig syscall.Signal) {
	for _, in := range st.instances {
		in.signal(sig)
	}
}
