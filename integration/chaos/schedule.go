//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// An action is what a fault does to its target.
type action string

const (
	kill       action = "kill"
	killLeader action = "kill the leading"
	freeze     action = "freeze"
	flush      action = "flush"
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
	return fmt.Sprintf("%s %s%s for %v", f.action, f.target, whom, f.hold)
}

// deck lists the faults that a setting can suffer, the commonest in life more than once.
func (s setting) deck() []fault {
	killBroker, killService := fault{action: kill, target: onBroker}, fault{action: kill, target: onService}
	deck := []fault{killService, killService, {action: freeze, target: onService}}
	linked := []target{onDatabase, onRedis}
	switch s.transport {
	case overCluster:
		leader := fault{action: killLeader, target: onBroker}
		return []fault{leader, leader, leader, killService}
	case overKafka:
		return append(deck, killService, killBroker, killBroker, fault{action: kill, target: onDatabase})
	case overRocketMQ:
		return append(deck, killService, killBroker, killBroker, fault{action: kill, target: onDatabase}, fault{action: kill, target: onNameServer})
	case overAMQP:
		linked = append(linked, onBroker)
	}
	deck = append(deck, fault{action: flush, target: onRedis})
	for _, target := range linked {
		for _, action := range []action{kill, cut, stall, halfOpen} {
			deck = append(deck, fault{action: action, target: target})
		}
	}
	return deck
}

// schedule deals the whole deck, shuffled. The faults of one step overlap.
func schedule(s setting, seed uint64) (steps [][]fault) {
	dice := rand.New(rand.NewPCG(seed, uint64(len(s.driver)<<8|int(s.transport))))
	between := func(from, to time.Duration) time.Duration {
		return (from + time.Duration(dice.Int64N(int64(to-from)))).Truncate(time.Millisecond)
	}
	deck := s.deck()
	for _, i := range dice.Perm(len(deck)) {
		f := deck[i]
		f.victim, f.delay, f.hold = dice.IntN(instances), between(0, shortLease/8), between(shortLease/4, 2*shortLease)
		switch {
		case f.action == freeze:
			f.hold = between(3*shortLease/2, 2*shortLease)
		case f.action == flush:
			f.hold = 0
		case f.target != onService && f.action != killLeader && dice.IntN(3) == 0:
			f.victim = everyone
		}
		if last := len(steps) - 1; last >= 0 && len(steps[last]) == 1 && steps[last][0].target != f.target && dice.IntN(2) == 0 {
			steps[last] = append(steps[last], f)
		} else {
			steps = append(steps, []fault{f})
		}
	}
	return steps
}
