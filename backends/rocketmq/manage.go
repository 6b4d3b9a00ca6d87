package rocketmq

import (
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
	s, route, err := b.locate(ctx, sub)
	if err != nil {
		return 0, err
	}
	var total atomic.Int64
	var queues errgroup.Group
	queues.SetLimit(16)
	for _, q := range route.readQueues(s.topic.Name) {
		queues.Go(func() error {
			offset, err := b.client.Offset(ctx, q, s.group.Name)
			if err != nil || offset < 0 {
				return err
			}
			waiting, err := b.countFrom(ctx, q, offset)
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

// locate returns a route whose brokers are all there, or an empty one if the topic does not exist.
func (b *backend) locate(ctx context.Context, sub backends.Subscription) (subscription, shares, error) {
	s, err := b.cfg.subscription(sub)
	if err != nil {
		return s, nil, err
	}
	route, err := b.routes.get(ctx, s.topic.Name)
	if errors.Is(err, errNoTopic) {
		return s, nil, nil
	}
	if len(route.reachable()) < len(route) {
		return s, nil, fmt.Errorf("a broker of topic %q is away", s.topic.Name)
	}
	return s, route, err
}

// Remove empties an existing group, and leaves it to its owner.
func (b *backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	s, route, err := b.locate(ctx, sub)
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

	state, err := b.inspect(ctx, s, route)
	if err != nil {
		return err
	}
	for pass, found := 0, true; found && pass < removePasses; pass++ {
		found = false
		for _, q := range route.readQueues(s.topic.Name) {
			if err := b.empty(ctx, state, q, func(messages []*message.Message) error { found = true; return keep(messages) }); err != nil {
				return err
			}
		}
	}
	if s.group.Existing {
		return nil
	}
	return b.deleteGroup(ctx, s, route)
}

// empty passes on what a queue holds for the group now, and moves the offset in state.
func (b *backend) empty(ctx context.Context, state groupState, q remoting.Queue, keep func([]*message.Message) error) error {
	offset := state.offsets[q]
	end, err := b.client.EndOffset(ctx, q)
	if err == nil && offset < 0 {
		if state.since(q.Addr) == 0 {
			return nil
		}
		offset, err = b.client.OffsetAt(ctx, q, state.since(q.Addr))
	}
	source := puller{client: b.client, log: b.cfg.Logger, queue: q, group: state.group.Name}
	for err == nil && offset < end {
		var records []remoting.Record
		if records, offset, err = source.pull(ctx, offset); err != nil {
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
		state.offsets[q] = offset
		err = b.client.Commit(ctx, q, state.group.Name, offset)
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
