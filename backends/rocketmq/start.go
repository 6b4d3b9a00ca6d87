package rocketmq

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

// A start has a group's position in each queue when Millrace first met it on that queue's broker.
// It is in the service's memory, so it survives a broker that loses the group's offsets.
type start notes

func (s subscription) subject() string { return nickname(s.topic.Name, s.group.Name) }

func timeNote(broker string) backends.Note { return backends.Note{Broker: broker, Name: "time"} }

func offsetNote(q remoting.Queue) backends.Note {
	return backends.Note{Broker: q.Broker, Name: strconv.Itoa(q.ID)}
}

// of gives a queue that was added later the offset 0.
func (s start) of(q remoting.Queue) (_ position, found bool) {
	asOf, found := s[timeNote(q.Broker)]
	return position{s[offsetNote(q)], asOf}, found
}

func (b *backend) loadStart(ctx context.Context, s subscription) (start, error) {
	found, err := b.cfg.Memory.Load(ctx, s.subject())
	if err != nil {
		return nil, fmt.Errorf("read the group's start from the database: %w", err)
	}
	return found, nil
}

// A group is what the memory and the reachable brokers have of a subscription.
type group struct {
	subscription
	client  *remoting.Client
	route   shares
	start   start
	offsets map[remoting.Queue]int64 // -1 where there is none
	known   bool                     // there is a trace of the group

	// findStart sets these, by broker.
	settings map[string]remoting.GroupConfig // nil where the group does not exist
	since    map[string]int64                // the time from which the group collects
}

func (b *backend) survey(ctx context.Context, s subscription, route shares) (g *group, err error) {
	g = &group{subscription: s, client: b.client, route: route.reachable(), offsets: map[remoting.Queue]int64{}}
	if g.start, err = b.loadStart(ctx, s); err != nil {
		return nil, err
	}
	for _, q := range route.readQueues(s.topic.Name) {
		if g.offsets[q], err = b.client.Offset(ctx, q, s.group.Name); err != nil {
			return nil, err
		}
	}
	g.known = len(g.start) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(g.offsets)), func(offset int64) bool { return offset >= 0 })
	return g, nil
}

// findStart completes the start for the brokers that it lacks, and returns what it has added.
//
// A broker that dies loses the offsets of its last 5 s, but writes a group's settings at once. So those have the time of its first registration too.
func (g *group) findStart(ctx context.Context) (added notes, err error) {
	g.settings, g.since = map[string]remoting.GroupConfig{}, map[string]int64{}
	// The settings come last. If a peer finishes registering meanwhile, we see them, or start no later than it does.
	tails := map[string]map[int]remoting.Tail{}
	for _, share := range g.route {
		if tails[share.Broker], err = g.client.Tails(ctx, share.Addr, g.topic.Name); err != nil {
			return nil, err
		}
	}
	var elsewhere int64 // for a broker that has joined later
	for _, share := range g.route {
		if g.settings[share.Broker], err = g.client.Group(ctx, share.Addr, g.group.Name); err != nil {
			return nil, err
		}
		if !g.group.Existing { // someone else's group may use the field for another time
			g.since[share.Broker] = g.settings[share.Broker].Since(g.topic.Name)
			elsewhere = cmp.Or(elsewhere, g.since[share.Broker])
		}
	}
	g.known = g.known || elsewhere != 0

	added = notes{}
	for _, share := range g.route {
		var now int64
		for _, tail := range tails[share.Broker] {
			now = max(now, tail.StoredAt)
		}
		since := cmp.Or(g.since[share.Broker], elsewhere)
		if g.since[share.Broker] = cmp.Or(since, 1); !g.known { // otherwise a queue without an offset is all unread
			g.since[share.Broker] = now + 1
		}
		if _, found := g.start[timeNote(share.Broker)]; found {
			continue
		}
		added[timeNote(share.Broker)] = now
		for _, q := range (shares{share}).readQueues(g.topic.Name) {
			offset, end := g.offsets[q], tails[q.Broker][q.ID].End
			if offset > end && since == 0 {
				return nil, fmt.Errorf("%w: the group's offset %d is past the end of queue %d on broker %q, so nobody can tell which messages it has had: "+
					"set its offsets with mqadmin resetOffsetByTime", backends.ErrRefused, offset, q.ID, q.Broker)
			}
			if offset < 0 || offset > end {
				if offset, err = g.client.FirstAfter(ctx, q, g.since[q.Broker]-1, end); err != nil {
					return nil, err
				}
			}
			added[offsetNote(q)] = offset
		}
	}
	g.start = merged(g.start, added)
	return added, nil
}
