package backends

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// A lane is stuck once it has answered nothing for stuckAfter, and for stuckFor after a send to it has timed out.
	stuckAfter, stuckFor = time.Second, 30 * time.Second
	// A stuck lane takes only this much from streams. That is enough to notice when it recovers.
	stuckMessages, stuckBytes = 32, 1 << 20
	// aliveFor is how long a confirm or a ping shows that an outage is only partial.
	aliveFor = 3 * time.Second
)

// A lane is a part of a transport that can stop answering by itself: a topic, a partition or a broker.
type lane struct {
	name            laneName
	messages, bytes int // that wait for an answer
	moved, timedOut time.Time
}

type laneName struct {
	name string
	part bool // of the driver's choice, and not a topic
}

func (l *lane) stuck(now time.Time) bool {
	return l != nil && (l.messages > 0 && now.Sub(l.moved) > stuckAfter || now.Sub(l.timedOut) < stuckFor)
}

// A place is where a parcel waits.
type place struct {
	lane     *lane
	since    time.Time
	routed   bool // the driver has found its partition or broker, so some part of the transport answers
	answered bool
}

type lanes struct {
	mu            sync.Mutex
	byName        map[laneName]*lane // those that are busy, or have timed out
	alive, pinged time.Time
}

// Through tells the core that parcels of one [Driver.Send] now wait for one partition or broker, and no longer for
// their whole topic. It returns those to send. If that part is stuck, it may have answered the others.
func (c *Core) Through(part string, parcels []*Parcel) []*Parcel {
	return c.admit(laneName{name: part, part: true}, parcels)
}

// Stuck reports whether a part that was named to [Core.Through] does not answer. A message that has a choice should go elsewhere.
func (c *Core) Stuck(part string) bool {
	c.lanes.mu.Lock()
	defer c.lanes.mu.Unlock()
	return c.lanes.byName[laneName{name: part, part: true}].stuck(time.Now())
}

func (c *Core) admit(name laneName, parcels []*Parcel) []*Parcel {
	admitted := c.lanes.enter(name, parcels)
	if admitted < len(parcels) {
		AnswerAll(parcels[admitted:], fmt.Errorf("%s: held back, because earlier messages for %s have got no answer", c.driver.Name, name.name))
	}
	return parcels[:admitted]
}

// enter returns how many of the parcels the lane takes.
func (ls *lanes) enter(name laneName, parcels []*Parcel) int {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, now := ls.byName[name], time.Now()
	stuck := l.stuck(now)
	if l == nil {
		l = &lane{name: name}
		ls.byName[name] = l
	}
	if l.messages == 0 {
		l.moved = now
	}
	admitted := 0
	for i, p := range parcels {
		ls.leave(p, now, false)
		p.routed = name.part
		if admitted == i && (!stuck || !p.sending.stream || l.messages < stuckMessages && l.bytes < stuckBytes) {
			p.lane, p.since = l, now
			l.messages, l.bytes, admitted = l.messages+1, l.bytes+len(p.Message.Payload), admitted+1
		}
	}
	return admitted
}

// leave needs the mutex.
func (ls *lanes) leave(p *Parcel, now time.Time, failed bool) {
	l := p.lane
	if l == nil {
		return
	}
	p.lane, l.messages, l.bytes = nil, l.messages-1, l.bytes-len(p.Message.Payload)
	if !failed {
		l.moved, l.timedOut = now, time.Time{}
	} else if now.Sub(p.since) > stuckAfter {
		l.timedOut = now
	}
	if l.messages == 0 && !l.stuck(now) {
		delete(ls.byName, l.name)
	}
}

// answer reports whether this is the parcel's first answer, and whether the transport has just shown that it is alive.
func (ls *lanes) answer(p *Parcel, err error) (first, alive bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if p.answered {
		return false, false
	}
	now := time.Now()
	if p.answered = true; err == nil {
		ls.alive = now
	}
	ls.leave(p, now, isOutage(err))
	return true, p.routed || now.Sub(ls.alive) < aliveFor
}

// lookForLife pings now and then, because the healthy topics may have nothing to send.
func (c *Core) lookForLife() {
	ls := &c.lanes
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if c.driver.Ping == nil || time.Since(ls.pinged) < aliveFor/3 {
		return
	}
	ls.pinged = time.Now()
	_ = c.Go(context.Background(), func(ctx context.Context) { // it fails only after Close
		ctx, cancel := context.WithTimeout(ctx, aliveFor)
		defer cancel()
		if c.driver.Ping(ctx) == nil {
			ls.mu.Lock()
			defer ls.mu.Unlock()
			ls.alive = time.Now()
		}
	})
}
