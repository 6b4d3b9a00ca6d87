//go:build unix

package main

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"
)

// An action is what a fault does to its target.
type action string

const (
	kill       action = "kill"
	killLeader action = "kill the leading"
	failOver   action = "fail over the"
	freeze     action = "freeze"
	flush      action = "flush"
	purge      action = "purge"
	wipe       action = "wipe"
	cut        action = "cut the link to"
	stall      action = "stall the link to"
	halfOpen   action = "half-open the link to"
)

// everyone is the victim of a fault that strikes all the processes at once.
const everyone = -1

// A fault is one entry of a schedule.
type fault struct {
	action action
	target target
	// victim is the process that suffers, or for killLeader picks the queue.
	victim int
	// node picks one of the target's servers, whatever their number.
	node int
	// The fault begins after delay, once the handlers are busy, and ends after hold.
	delay, hold time.Duration
}

func (f fault) String() string {
	whom := ""
	switch link := f.action == cut || f.action == stall || f.action == halfOpen; {
	case f.target == onService:
		whom = fmt.Sprintf(" %d", f.victim)
	case link && f.victim != everyone:
		whom = fmt.Sprintf(" from service %d", f.victim)
	}
	if f.hold == 0 {
		return fmt.Sprintf("%s %s", f.action, f.target)
	}
	return fmt.Sprintf("%s %s%s for %v", f.action, f.target, whom, f.hold)
}

func (f fault) mayJoin(other fault) bool {
	return f.target != other.target && !f.losesMessages() && !other.losesMessages()
}

// schedule deals the setting's faults, shuffled. The faults of one step overlap. One that loses messages has a step to itself.
func schedule(s setting, seed uint64) (steps [][]fault) {
	dice := rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(s.String())))))
	between := func(from, to time.Duration) time.Duration {
		return (from + time.Duration(dice.Int64N(int64(to-from)))).Truncate(time.Millisecond)
	}
	deck := s.transport.faults
	for _, i := range dice.Perm(len(deck)) {
		f := deck[i]
		f.victim, f.delay, f.hold = dice.IntN(instances), between(0, shortLease/8), between(shortLease/4, 2*shortLease)
		f.node = dice.IntN(6)
		switch {
		case f.action == freeze:
			f.hold = between(3*shortLease/2, 2*shortLease)
		case f.action == flush || f.action == failOver || f.losesMessages():
			f.hold = 0
		case f.target != onService && f.action != killLeader && dice.IntN(3) == 0:
			f.victim = everyone
		}
		if last := len(steps) - 1; last >= 0 && len(steps[last]) == 1 && f.mayJoin(steps[last][0]) && dice.IntN(4) > 0 {
			steps[last] = append(steps[last], f)
		} else {
			steps = append(steps, []fault{f})
		}
	}
	return steps
}
