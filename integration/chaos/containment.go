//go:build unix

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/outbox"
)

// A containment scenario keeps the database and the transport up, and checks that trouble stays where it is.
// All at once, one process is frozen inside its handlers' transactions, one tenant's messages fail, and a handler hangs.
type containment struct {
	setting
	// freeze is how long the process stands still.
	freeze time.Duration
	// maxWait bounds the wait of an unrelated handler's messages, and maxHeld that of those which the frozen process held.
	maxWait, maxHeld time.Duration
	// failing is how many messages of the tenant fail.
	failing int
	// Afterwards all processes are frozen together, several times, which must poison nothing.
	pauses   int
	pauseFor time.Duration

	measured progress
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

func (c *containment) judge(p progress) (err error) {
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

func (c *containment) row() string {
	return fmt.Sprintf("%.1fs\t%.0f%%\t%.1fs", c.measured.longestWait.Seconds(), 100*c.measured.kept, c.measured.held.Seconds())
}

func (c *containment) play(t tester, seed uint64) {
	st := newWorld(t, c.setting, spec{Seed: seed, Work: 20 * time.Millisecond, Bystander: true}, 20).stage
	c.startTrouble(st)
	c.measured = c.watch(st)
	if err := c.judge(c.measured); err != nil {
		t.Error(err)
	}
	st.endTrouble()
	for range c.pauses {
		st.load(5)
		st.signalAll(syscall.SIGSTOP)
		_ = timing.Sleep(st.ctx, c.pauseFor)
		st.signalAll(syscall.SIGCONT)
	}
	st.awaitCount("SELECT COUNT(*) FROM exports", hungExports)
	st.finish().require(t)
}

// startTrouble returns when a process has frozen.
func (c *containment) startTrouble(st *stage) {
	st.do("INSERT INTO trouble VALUES (1)")
	for i := range hungExports {
		_, err := st.exports.Send(st.ctx, st.router, order{ID: int64(i)})
		st.must(err)
	}
	// Half of the tenant's messages meet an outage, and the others fail until their last early attempt.
	for i := range c.failing {
		st.submit(order{ID: rand.Int64(), Account: tenantAccount, Down: i%2 == 0, Failures: 2 * (i % 2)})
	}
	st.await("a process to freeze", func() (bool, error) {
		if st.count("SELECT COUNT(*) FROM runs") > 0 {
			return true, nil
		}
		orders := make([]order, 30)
		for i := range orders {
			orders[i] = order{ID: rand.Int64(), Account: freezingAccount, Freezes: true}
		}
		st.submit(orders...)
		return false, nil
	})
}

func (st *stage) endTrouble() {
	st.instances[frozenInstance].signal(syscall.SIGCONT)
	st.do("DELETE FROM trouble")
}

// watch keeps ordinary orders and the unrelated handler's messages coming for as long as the freeze lasts.
func (c *containment) watch(st *stage) (p progress) {
	began, offered := time.Now(), 0
	for heldDone := false; time.Since(began) < c.freeze; offered++ {
		st.submit(order{ID: rand.Int64(), Account: firstPacedAccount - offered, Keyed: offered%2 == 0})
		st.tick()
		st.must(timing.Sleep(st.ctx, pace))
		if !heldDone && offered%5 == 0 {
			heldDone = st.missingEffects(fmt.Sprint("account = ", freezingAccount)) == 0
			p.held = time.Since(began)
		}
	}
	p.kept = 1 - float64(st.missingEffects(fmt.Sprint("account <= ", firstPacedAccount)))/float64(2*offered)
	waited := st.count(fmt.Sprintf("SELECT MAX(COALESCE(handled, %d) - sent) FROM ticks", time.Now().UnixMilli()))
	p.longestWait = time.Duration(waited) * time.Millisecond
	return p
}

// missingEffects counts what has not happened yet for some orders. Two handlers take each.
func (st *stage) missingEffects(which string) int {
	return st.count("SELECT 2 * (SELECT COUNT(*) FROM orders WHERE " + which + ") - (SELECT COUNT(*) FROM effects WHERE order_id IN (SELECT id FROM orders WHERE " + which + "))")
}

// tick commits a message for the unrelated handler.
func (st *stage) tick() {
	id := rand.Int64()
	st.must(st.transact(st.ctx, func(tx outbox.Tx, _ queryRow) error {
		return errors.Join(
			st.exec(st.ctx, tx, "INSERT INTO ticks (id, sent) VALUES ($1, $2)", id, time.Now().UnixMilli()),
			st.ticks.Publish(st.ctx, st.router, tx, order{ID: id}),
		)
	}))
}

func (st *stage) signalAll(sig syscall.Signal) {
	for _, in := range st.instances {
		in.signal(sig)
	}
}
