//go:build unix && integration

package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var everySetting = map[string]setting{"amqp/mysql": {"mysql", overAMQP}, "amqp/postgres": {"postgres", overAMQP}, "sql/mysql": {"mysql", overSQL}, "sql/postgres": {"postgres", overSQL}}

// impatient has a short lease and timeout, so that a freeze of a few seconds outlasts both.
var impatient = spec{Lease: shortLease, Timeout: 10 * time.Second, Bystander: true}

// The process stays frozen until everything else is done, so this waits for events and measures no time.
//
// Promise: Trouble stays where it is.
func TestAFrozenPeerHoldsOnlyItsOwnMessages(t *testing.T) {
	together(t, everySetting, func(t *testing.T, set setting) {
		st := open(t, onShared(t, set, impatient))
		(&containment{failing: 20}).startTrouble(st)
		st.allow(4)
		st.tick()
		st.awaitCount("SELECT COUNT(handled) FROM ticks", 1)
		st.await("every order but the failing tenant's", func() (bool, error) { return st.missingEffects("account < -1") == 0, nil })
		st.endTrouble()
		finish(t, st, violations{})
	})
}

// Promise: Only the message's own failures count.
func TestAFreezePastTheTimeoutPoisonsNothing(t *testing.T) {
	together(t, drivers, func(t *testing.T, driver string) {
		const timeout = 5 * time.Second
		st := open(t, onShared(t, setting{driver, overSQL}, spec{Lease: time.Minute, Timeout: timeout, Work: 300 * time.Millisecond}))
		st.load(2)
		st.signalAll(syscall.SIGSTOP)
		time.Sleep(timeout + time.Second) // how long it stands still is the point
		st.signalAll(syscall.SIGCONT)
		finish(t, st, violations{})
	})
}

func TestAStalledHandlerFailsTheRun(t *testing.T) {
	t.Parallel()
	st := open(t, onShared(t, setting{"postgres", overSQL}, impatient))
	require.NoError(t, st.router.Admin().Pause(st.ctx, bystander))
	c := containment{freeze: 3 * time.Second, maxWait: time.Second, maxHeld: time.Hour}
	require.ErrorContains(t, c.judge(c.watch(st)), "a message of an unrelated handler waited")
}

func TestEachLimitOfProgressIsJudged(t *testing.T) {
	good := progress{longestWait: 20 * time.Second, held: time.Minute, kept: 0.8}
	require.NoError(t, fullContainment.judge(good))
	for want, p := range map[string]progress{
		"unrelated handler waited 21s": {21 * time.Second, good.held, good.kept},
		"held took 1m1s":               {good.longestWait, 61 * time.Second, good.kept},
		"only 79%":                     {good.longestWait, good.held, 0.79},
	} {
		require.ErrorContains(t, fullContainment.judge(p), want)
	}
}
