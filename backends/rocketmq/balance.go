package rocketmq

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

const (
	memberPrefix = "millrace@"
	joinEvery    = 20 * time.Second
)

// A broker stores an offset for any queue id, and its tools show only those of real queues.
// The members of a group share three kinds of notes that way.
const (
	seenNotes  = 1 << 20 // plus a queue's id: no consumer has seen the messages from this offset on
	beatNotes  = 2 << 20 // plus a member's place in the sorted list: a number that changes while it lives
	stampNotes = 3 << 20 // plus a queue's id, and again 1<<20 further on: see [position]
)

func note(q remoting.Queue, id int) remoting.Queue {
	q.ID = id
	return q
}

type beat struct {
	value   int64
	changed time.Time
	silent  bool
}

// balance starts and stops readers, so that this consumer reads its part of the topic. If it fails, the readers go on.
func (c *consumer) balance(ctx, graced context.Context) error {
	route, err := c.routes.use(ctx, c.topic.Name)
	queues := route.readQueues(c.topic.Name)
	if c.lost.Swap(false) || err != nil || !slices.Equal(queues, c.declared) || !c.topic.Existing && slices.ContainsFunc(route, isLost) {
		if err := c.register(ctx, c.subscription); err != nil {
			return err
		}
		if route, err = c.routes.get(ctx, c.topic.Name); err != nil {
			return err
		}
		queues = route.readQueues(c.topic.Name)
		c.declared = queues
	}
	ids, err := c.liveMembers(graced, queues) // a join that we abandon could be answered after we have left
	if err != nil {
		return err
	}
	if !slices.Contains(ids, c.id) { // a broker ignores the members of a group that it does not have
		c.lost.Store(true)
	}
	mine := part(queues, slices.Index(ids, c.id), len(ids))
	for q, r := range c.readers {
		if !slices.Contains(mine, q) {
			r.stop()
		}
		if r.done.Load() {
			delete(c.readers, q)
		}
	}
	// There is no handover to wait for from a consumer that is dead or silent.
	wait := len(ids) > 1 && !slices.ContainsFunc(slices.Collect(maps.Values(c.beats)), func(b beat) bool { return b.silent })
	for _, q := range mine {
		if c.readers[q] == nil {
			c.readers[q] = c.startReader(ctx, graced, q, wait)
		}
	}
	return nil
}

// part divides the queues as the Java client does by default, so that both can be in one group during a migration.
func part(queues []remoting.Queue, place, members int) []remoting.Queue {
	if place < 0 {
		return nil
	}
	start := func(place int) int { return place*(len(queues)/members) + min(place, len(queues)%members) }
	return queues[start(place):start(place+1)]
}

// liveMembers joins the group on each broker, and returns the sorted members as the first that answers knows them.
func (c *consumer) liveMembers(ctx context.Context, queues []remoting.Queue) (live []string, failure error) {
	for _, q := range queues {
		if q.ID != 0 {
			continue
		}
		ids, err := c.join(ctx, q.Addr)
		if err == nil && live == nil {
			live, err = c.withoutSilent(ctx, q, ids)
		}
		failure = cmp.Or(failure, err)
	}
	if live != nil {
		return live, nil
	}
	return nil, failure
}

func (c *consumer) join(ctx context.Context, addr string) ([]string, error) {
	ids, err := c.conns.Members(ctx, addr, c.group.Name)
	if err == nil && (!slices.Contains(ids, c.id) || time.Since(c.joined[addr]) > joinEvery) {
		c.joined[addr] = time.Now()
		if err = c.conns.Join(ctx, addr, c.group.Name, c.id, c.topic.Name); err == nil {
			ids, err = c.conns.Members(ctx, addr, c.group.Name)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err // a member that has reconnected may be listed twice
}

// withoutSilent leaves out the members that have shown no sign of life for a lease.
// A broker needs two minutes to notice one that is frozen, or whose machine is gone.
func (c *consumer) withoutSilent(ctx context.Context, q remoting.Queue, ids []string) ([]string, error) {
	if len(ids) > 1 && time.Since(c.lastBeat) >= min(c.cfg.Lease/4, 2*time.Second) {
		beats, now := map[string]beat{}, time.Now()
		for place, id := range ids {
			var err error
			if id == c.id {
				err = c.conns.Commit(ctx, note(q, beatNotes+place), c.group.Name, now.UnixMilli())
			} else if strings.HasPrefix(id, memberPrefix) { // other clients write no notes
				beats[id], err = c.readBeat(ctx, note(q, beatNotes+place), c.beats[id])
			}
			if err != nil {
				return nil, err
			}
			if beats[id].silent && !c.beats[id].silent {
				c.log.Warn("a consumer in the RocketMQ group is silent, so the others take its queues", "group", c.group.Name, "consumer", id)
			}
		}
		c.beats, c.lastBeat = beats, now
	}
	return slices.DeleteFunc(ids, func(id string) bool { return c.beats[id].silent }), nil
}

func (c *consumer) readBeat(ctx context.Context, q remoting.Queue, last beat) (beat, error) {
	value, err := c.conns.Offset(ctx, q, c.group.Name)
	if value != last.value || last.changed.IsZero() {
		return beat{value: value, changed: time.Now()}, err
	}
	last.silent = time.Since(last.changed) > max(c.cfg.Lease, 3*balanceEvery)
	return last, err
}
