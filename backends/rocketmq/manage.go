package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

// removePasses bounds how often Remove goes back for what was sent while it was reading.
const removePasses = 5

// Backlog counts from the committed offsets, so it includes the messages that consumers hold.
func (b *backend) Backlog(ctx context.Context, sub backends.Subscription) (int64, error) {
	s, route, err := b.locate(ctx, sub, b.routes.get)
	if err != nil {
		return 0, err
	}
	g, err := b.survey(ctx, s, route)
	if err != nil || !g.known {
		return 0, err
	}
	if _, err := g.findStart(ctx); err != nil {
		return 0, err
	}
	var total atomic.Int64
	var queues errgroup.Group
	queues.SetLimit(16)
	for q := range g.offsets {
		queues.Go(func() error {
			at, err := b.resume(ctx, s, q, g.start)
			if err != nil {
				return err
			}
			waiting, err := b.countFrom(ctx, q, at.offset)
			total.Add(waiting)
			return err
		})
	}
	if err := queues.Wait(); err != nil {
		return 0, err
	}
	return total.Load(), nil
}

// countFrom counts the messages that a queue still has from an offset on.
func (b *backend) countFrom(ctx context.Context, q remoting.Queue, offset int64) (int64, error) {
	first, err := b.client.FirstOffset(ctx, q)
	if err != nil {
		return 0, err
	}
	end, err := b.client.EndOffset(ctx, q)
	return max(end-max(offset, first), 0), err
}

// locate returns a route whose brokers are all there. None of them need have the topic.
func (b *backend) locate(ctx context.Context, sub backends.Subscription, find func(context.Context, string) (shares, error)) (subscription, shares, error) {
	s, err := b.cfg.subscription(sub)
	if err != nil {
		return s, nil, err
	}
	route, err := find(ctx, s.topic.Name)
	if errors.Is(err, errNoTopic) {
		err = nil
	}
	return s, route, cmp.Or(err, route.away(s.topic.Name))
}

// Remove empties an existing group, and leaves it to its owner.
func (b *backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	s, route, err := b.locate(ctx, sub, b.routes.lookUp)
	if err != nil {
		return err
	}
	for _, share := range route {
		members, err := b.client.Members(ctx, share.Addr, s.group.Name)
		if err != nil {
			return err
		}
		if len(members) > 0 {
			return fmt.Errorf("%w: group %q still has consumers, such as %q: stop them first", backends.ErrRefused, s.group.Name, members[0])
		}
	}
	if err := b.Forget(ctx, sub); err != nil {
		return err
	}

	if err := b.emptyAll(ctx, s, route, keep); err != nil {
		return err
	}
	// This comes first. If it came last and failed, the group would be gone, and a new one would read from its start.
	if err := b.cfg.Memory.Forget(ctx, s.subject()); err != nil || s.group.Existing {
		return err
	}
	return b.deleteGroup(ctx, s, route)
}

func (b *backend) emptyAll(ctx context.Context, s subscription, route shares, keep func([]*message.Message) error) error {
	g, err := b.survey(ctx, s, route)
	if err != nil || s.group.Existing && !g.known {
		return err
	}
	if _, err := g.findStart(ctx); err != nil || !g.known {
		return err
	}
	for pass, found := 0, true; found && pass < removePasses; pass++ {
		found = false
		for _, q := range route.readQueues(s.topic.Name) {
			if err := b.empty(ctx, g, q, func(messages []*message.Message) error { found = true; return keep(messages) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// empty passes on what a queue holds for the group now.
func (b *backend) empty(ctx context.Context, g *group, q remoting.Queue, keep func([]*message.Message) error) error {
	at, err := b.resume(ctx, g.subscription, q, g.start)
	if err != nil {
		return err
	}
	end, err := b.client.EndOffset(ctx, q)
	source := puller{client: b.client, log: b.cfg.Logger, queue: q, group: g.group.Name}
	for turn := 0; err == nil && at.offset < end; turn++ {
		var records []remoting.Record
		if records, at, err = source.pull(ctx, at); err != nil {
			return err
		}
		messages := make([]*message.Message, len(records))
		for i, r := range records {
			messages[i] = decode(r, q, b.cfg.MaxPayload)
		}
		if len(messages) > 0 {
			if err := keep(messages); err != nil {
				return err
			}
		}
		err = at.save(ctx, b.client, q, g.group.Name, turn)
	}
	return err
}

func (b *backend) deleteGroup(ctx context.Context, s subscription, route shares) error {
	defer b.routable.Delete(s.topic.Name)
	// A broker makes this topic for every group. Millrace puts nothing in it, so a failure to delete it does no harm.
	retries := retryPrefix + s.group.Name
	for _, share := range route {
		if err := b.client.DeleteGroup(ctx, share.Addr, s.group.Name); err != nil {
			return err
		}
		_ = b.client.DeleteTopic(ctx, share.Addr, retries)
	}
	for _, nameServer := range b.cfg.nameServers {
		_ = b.client.DeleteRoute(ctx, nameServer, retries)
	}
	return nil
}
