//go:build unix

package main

import (
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// healingLimit is the promise: a lost message takes effect this soon.
const healingLimit = 60 * time.Second

// An unhealed scenario purges and wipes a broker with healing switched off. It passes only if the judge then fails,
// so it shows that these faults destroy messages, and that it is healing which gets a storm through them.
type unhealed struct {
	setting
	lost map[action]int // orders that had no effect at all
	verdict
}

func (u *unhealed) row() string {
	return fmt.Sprintf("%d\t%d\t%d", u.lost[purge], u.lost[wipe], u.Lost)
}

func (u *unhealed) play(t tester, seed uint64) {
	const accounts, burst = 200, 6 // more than the consumers prefetch
	const withEffect = "SELECT COUNT(DISTINCT o.id) FROM orders o JOIN effects e ON e.order_id = o.id WHERE o.seq BETWEEN %d AND %d"
	w := newWorld(t, u.setting, spec{Seed: seed, Lease: shortLease, NoHealing: true}, accounts)
	ends := map[action]int{}
	for _, how := range []action{purge, wipe} {
		w.destroy(how, burst)
		ends[how] = w.quota
		w.allow(1) // when these take effect, the service has caught up
		w.awaitCount(fmt.Sprintf(withEffect, w.quota, w.quota), accounts/2)
	}
	w.must(timing.Sleep(w.ctx, healingLimit))
	w.stop()

	u.lost, u.verdict = map[action]int{}, w.verdict()
	for how, end := range ends {
		if u.lost[how] = accounts*burst - w.count(fmt.Sprintf(withEffect, end-burst+1, end)); u.lost[how] == 0 {
			t.Error(fmt.Sprintf("the %s lost no order, so a storm that survives it proves nothing", how))
		}
	}
	var judged trial
	if u.require(&judged); judged.failure == nil {
		t.Error("the judge passed a run that lost orders")
	}
}
