package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

func (b *backend) declare(ctx context.Context, sub backends.Subscription) error {
	s, err := b.cfg.subscription(sub)
	if err != nil {
		return err
	}
	if err = b.register(ctx, s); remoting.HasCode(err, remoting.UnknownRequest) {
		err = fmt.Errorf("%w: the server does not know a request that Millrace needs: "+
			"the URL must lead to a name server of RocketMQ 5, and not to a broker, a proxy or version 4: %w", backends.ErrRefused, err)
	}
	switch {
	case err != nil:
		return fmt.Errorf("declare group %q on topic %q: %w", s.group.Name, s.topic.Name, err)
	case s.group.Existing:
		return b.checkRetries(ctx, s.group.Name)
	}
	return nil
}

// register creates what is missing of the topic, the group and the group's offsets.
//
// A broker that dies loses the offsets of its last 5 s. So the time of the first registration is
// kept in the group's settings, which are written at once, and a missing offset is found from that time.
func (b *backend) register(ctx context.Context, s subscription) error {
	route, err := b.routes.get(ctx, s.topic.Name)
	if errors.Is(err, errNoTopic) {
		if s.topic.Existing {
			return fmt.Errorf("%w: the topic is marked existing, but %w", backends.ErrRefused, err)
		}
		route, err = b.routes.create(ctx, s.topic.Name, b.cfg.Partitions)
	}
	if err != nil {
		return err
	}
	// This comes first. If a peer finishes registering meanwhile, we see its offsets or start no later than it does.
	now := map[string]int64{}
	for _, share := range route.reachable() {
		last, err := b.client.LastStored(ctx, share.Addr, s.topic.Name)
		if remoting.HasCode(err, remoting.NoSuchTopic) {
			b.routes.forget(s.topic.Name, share.Broker)
		}
		if err != nil {
			return err
		}
		now[share.Addr] = last + 1
	}
	state, err := b.inspect(ctx, s, route)
	if err != nil {
		return err
	}
	for addr, settings := range state.settings {
		now[addr] = cmp.Or(state.since(addr), now[addr])
		switch {
		case s.group.Existing && state.since(addr) == 0 && len(route.reachable()) < len(route):
			return fmt.Errorf("a broker of topic %q is away, and the others have no offsets of the group", s.topic.Name)
		case s.group.Existing && state.since(addr) == 0: // by default a broker creates any group that it is asked about
			return fmt.Errorf("%w: the group is marked existing, but it has no offsets for the topic: "+
				"check its name, or set its offsets with mqadmin resetOffsetByTime", backends.ErrRefused)
		case s.group.Existing && settings == nil:
			return fmt.Errorf("%w: the group is marked existing, but the broker at %s does not have it", backends.ErrRefused, addr)
		case !s.group.Existing && settings.Since(s.topic.Name) == 0:
			if err := b.client.SaveGroup(ctx, addr, s.group.Name, settings, s.topic.Name, now[addr]); err != nil {
				return err
			}
		}
	}
	for q, offset := range state.offsets {
		if offset >= 0 {
			continue
		}
		if offset, err = b.client.OffsetAt(ctx, q, now[q.Addr]); err != nil {
			return err
		}
		if err := b.client.Commit(ctx, q, s.group.Name, offset); err != nil {
			return err
		}
	}
	return nil
}

// groupState is what the brokers have of a subscription.
type groupState struct {
	subscription
	settings map[string]remoting.GroupConfig // by address, and nil where the group does not exist
	offsets  map[remoting.Queue]int64        // -1 where there is none
}

func (b *backend) inspect(ctx context.Context, s subscription, route shares) (state groupState, err error) {
	state = groupState{s, map[string]remoting.GroupConfig{}, map[remoting.Queue]int64{}}
	// A peer writes the settings first. Reading them last means that its offsets never show without them.
	for _, q := range route.readQueues(s.topic.Name) {
		if state.offsets[q], err = b.client.Offset(ctx, q, s.group.Name); err != nil {
			return state, err
		}
	}
	for _, share := range route.reachable() {
		if state.settings[share.Addr], err = b.client.Group(ctx, share.Addr, s.group.Name); err != nil {
			return state, err
		}
	}
	return state, nil
}

// since returns the time from which the group collects on a broker, or 0 if it has never been registered.
func (g groupState) since(addr string) int64 {
	if !g.group.Existing { // someone else's group may use the field for another time
		since := g.settings[addr].Since(g.topic.Name)
		for _, settings := range g.settings { // the broker may have joined later
			since = cmp.Or(since, settings.Since(g.topic.Name))
		}
		if since != 0 {
			return since
		}
	}
	for _, offset := range g.offsets {
		if offset >= 0 {
			return 1 // Another client has read the topic, so a queue without an offset is all unread.
		}
	}
	return 0
}

// retryPrefix begins the name of the topic in which a broker keeps what a group's consumers have failed on.
const retryPrefix = "%RETRY%"

// checkRetries refuses an existing group whose old consumers have left messages to retry, which nobody would read.
// It says nothing if it cannot find out, as when the user may not read that topic.
func (b *backend) checkRetries(ctx context.Context, group string) error {
	topic := retryPrefix + group
	route, _ := b.routes.get(ctx, topic)
	for _, q := range route.readQueues(topic) {
		members, err := b.client.Members(ctx, q.Addr, group)
		if err != nil || slices.ContainsFunc(members, func(id string) bool { return !strings.HasPrefix(id, memberPrefix) }) {
			continue // an old consumer is still there to read them
		}
		offset, err := b.client.Offset(ctx, q, group)
		if err != nil {
			continue
		}
		if left, err := b.countFrom(ctx, q, offset); err == nil && left > 0 {
			return fmt.Errorf("%w: the group %q has %d messages to retry in the topic %q, which Millrace does not read: "+
				"run its old consumer until they are done, or skip them with mqadmin resetOffsetByTime", backends.ErrRefused, group, left, topic)
		}
	}
	return nil
}
