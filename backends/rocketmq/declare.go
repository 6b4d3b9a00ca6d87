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
	if err = b.register(ctx, s); errors.Is(err, remoting.ErrUnsupported) {
		err = backends.Refusal(err)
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
// It leaves out a broker that is away, because the group's start there follows from its start on the others.
func (b *backend) register(ctx context.Context, s subscription) error {
	route, err := b.ensureTopic(ctx, s)
	if err != nil {
		return err
	}
	g, err := b.survey(ctx, s, route)
	if err != nil {
		return err
	}
	if s.group.Existing && !g.known { // by default a broker creates any group that it is asked about
		return cmp.Or(route.away(s.topic.Name), fmt.Errorf("%w: the group is marked existing, but it has no offsets for the topic: "+
			"check its name, or set its offsets with mqadmin resetOffsetByTime", backends.ErrRefused))
	}
	added, err := g.findStart(ctx)
	if err != nil {
		return err
	}
	if len(added) > 0 {
		if err := b.cfg.Memory.Save(ctx, s.subject(), added); err != nil {
			return fmt.Errorf("save the group's start: %w", err)
		}
	}
	for _, share := range route.reachable() {
		switch settings := g.settings[share.Broker]; {
		case s.group.Existing && settings == nil:
			return fmt.Errorf("%w: the group is marked existing, but broker %q does not have it", backends.ErrRefused, share.Broker)
		case !s.group.Existing && settings.Since(s.topic.Name) == 0:
			if err := b.client.SaveGroup(ctx, share.Addr, s.group.Name, settings, s.topic.Name, g.since[share.Broker]); err != nil {
				return err
			}
		}
	}
	for q, offset := range g.offsets {
		if offset >= 0 {
			continue
		}
		at, err := b.resume(ctx, s, q, g.start)
		if err == nil {
			err = at.save(ctx, b.client, q, s.group.Name, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ensureTopic returns a route that the brokers themselves have just confirmed.
func (b *backend) ensureTopic(ctx context.Context, s subscription) (shares, error) {
	topic, queues := s.topic.Name, b.cfg.Partitions
	if s.transient {
		queues = 1
	}
	route, err := b.routes.get(ctx, topic)
	switch {
	case errors.Is(err, errNoTopic) && s.topic.Existing:
		return nil, fmt.Errorf("%w: the topic is marked existing, but %w", backends.ErrRefused, err)
	case errors.Is(err, errNoTopic), s.transient && len(route) > 0 && len(route.reachable()) == 0: // its messages need no order, so any broker will do
		route, err = b.routes.create(ctx, topic, queues)
	case len(route) > 0:
		if route, err = b.routes.probe(ctx, topic, route); err == nil && !s.topic.Existing {
			route, err = b.routes.restore(ctx, topic, route)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(route.reachable()) == 0 {
		return nil, cmp.Or(route.away(topic), fmt.Errorf("%w %q", errNoTopic, topic))
	}
	return route, b.routes.layouts.save(ctx, topic, route)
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
