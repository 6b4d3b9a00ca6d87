package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

// manage makes one call of a [backends.Manager].
func (b *backend) manage(ctx context.Context, action string, sub backends.Subscription, call func(context.Context, target) error) error {
	ctx, done, err := b.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	t, err := b.target(sub)
	if err != nil {
		return err
	}
	return t.explain(action, call(ctx, t))
}

func (b *backend) standing(ctx context.Context, t target) (standing, error) {
	return await(ctx, func(ctx context.Context) (standing, error) {
		topic, err := b.describeTopic(ctx, t.topic.Name)
		if isMissing(err) {
			return standing{}, nil
		} else if err != nil {
			return standing{}, err
		}
		partitions, err := b.committed(ctx, t, topic.ID)
		if err == nil && len(partitions) == 0 {
			partitions, err = b.restore(ctx, t, topic)
		}
		return standing{topic.ID, partitions}, err
	})
}

// standingIn also returns the topic's extents, unless the subscription does not exist.
func (b *backend) standingIn(ctx context.Context, t target) (standing, map[int32]extent, error) {
	s, err := b.standing(ctx, t)
	if err != nil || len(s.partitions) == 0 {
		return s, nil, err
	}
	extents, err := b.extents(ctx, t.topic.Name)
	return s, extents, err
}

// Backlog counts the records that the group has not acked, including those that its consumers hold.
func (b *backend) Backlog(ctx context.Context, sub backends.Subscription) (backlog int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = b.manage(ctx, "count the backlog of", sub, func(ctx context.Context, t target) error {
		s, extents, err := b.standingIn(ctx, t)
		if err != nil {
			return err
		}
		for id, extent := range extents {
			p := s.partitions[id]
			backlog += p.Unfinished(extent.From, extent.To)
		}
		return nil
	})
	return backlog, err
}

// Remove passes the group's unacked records to keep, and deletes the group. It leaves an existing group as it is, and never deletes a topic.
func (b *backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	return b.manage(ctx, "remove", sub, func(ctx context.Context, t target) error {
		if err := b.Forget(ctx, sub); err != nil {
			return err
		}
		if b.registrations.Delete(t); t.group.Existing {
			return b.dropBackup(ctx, t)
		}
		return b.remove(ctx, t, keep)
	})
}

func (b *backend) remove(ctx context.Context, t target, keep func([]*message.Message) error) error {
	s, err := b.standing(ctx, t)
	if err != nil {
		return err
	}
	if len(s.partitions) == 0 {
		return b.deleteGroup(ctx, t)
	}
	if err := b.save(ctx, t, s); err != nil { // it fails if the group has members
		return err
	}
	if err := b.drain(ctx, t, s, keep, func() error { return b.save(ctx, t, s) }); err != nil {
		return err
	}
	if err := b.deleteGroup(ctx, t); err != nil {
		return err
	}
	// For a moment, senders go on believing that the group reads the topic.
	if err = timing.Sleep(ctx, routeLife+routeLife/4); err == nil {
		err = b.drain(ctx, t, s, keep, func() error { return nil })
	}
	if err != nil { // put the group back, so that a second call finds those records
		ctx, cancel := timing.Grace(ctx, closeTimeout)
		defer cancel()
		return errors.Join(err, b.save(ctx, t, s))
	}
	return nil
}

// drain passes on what the topic holds now, advances s, and calls save after each batch.
func (b *backend) drain(ctx context.Context, t target, s standing, keep func([]*message.Message) error, save func() error) error {
	spans, err := b.extents(ctx, t.topic.Name)
	if err != nil {
		return err
	}
	for id, e := range spans {
		p := s.partitions[id]
		b.reportLoss(t, id, p.Unfinished(0, e.From))
		p.Finish(0, e.From)
		s.partitions[id], spans[id] = p, extent{From: p.Offset, To: e.To}
	}
	return b.read(ctx, t.topic.Name, spans, bulk, func(records []*kgo.Record) error {
		last := records[len(records)-1]
		p := s.partitions[last.Partition]
		var messages []*message.Message
		for _, record := range records {
			if !record.Attrs.IsControl() && !p.Finished(record.Offset) {
				messages = append(messages, toMessage(record))
			}
		}
		if len(messages) > 0 {
			if err := keep(messages); err != nil {
				return err
			}
		}
		p.Finish(0, last.Offset+1)
		s.partitions[last.Partition] = p
		return save()
	})
}

// deleteGroup keeps the group if it also has offsets in another topic.
func (b *backend) deleteGroup(ctx context.Context, t target) error {
	defer b.route(t.topic.Name).changed.Store(new(""))
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := b.dropBackup(ctx, t); err != nil {
		return fmt.Errorf("clear the backup of the offsets: %w", err)
	}
	offsets, err := b.admin.FetchOffsets(ctx, t.group.Name)
	own, reads := offsets[t.topic.Name]
	switch {
	case err != nil || !reads:
	case len(offsets) > 1:
		var deleted kadm.DeleteOffsetsResponses
		deleted, err = b.admin.DeleteOffsets(ctx, t.group.Name, kadm.OffsetResponses{t.topic.Name: own}.Partitions())
		deleted.EachError(func(_ string, _ int32, failed error) { err = cmp.Or(err, failed) })
	default:
		_, err = b.admin.DeleteGroup(ctx, t.group.Name)
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil
	} else if errors.Is(err, kerr.NonEmptyGroup) {
		return errInUse
	}
	return lacks("Delete", "group", t.group.Name, firstShardError(err))
}
