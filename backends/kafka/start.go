package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-go/millrace/backends"
)

const setOffsets = "set its offsets with kafka-consumer-groups --reset-offsets"

// startGroup commits the offsets of a group that has none.
func (b *backend) startGroup(ctx context.Context, r *registration, topic kadm.TopicDetail) (map[int32]progress, error) {
	first, err := b.firstOffsets(ctx, r)
	if err != nil {
		return nil, err
	}
	var restored map[int32]progress
	if old := r.declared.ID; old != topic.ID && old != (kadm.TopicID{}) { // the backup may have gone with the topic
		restored = startAt(topic, func(int32) int64 { return 0 })
	} else if restored, err = b.restore(ctx, r.target, topic); err != nil {
		return nil, err
	}
	// A peer may have declared the group meanwhile, and messages may have been sent since.
	// If it has not, then the offsets above are from before any such message.
	if partitions, err := b.committed(ctx, r.target, topic.ID); err != nil || len(partitions) > 0 {
		return partitions, err
	}
	if restored != nil {
		first = restored
	} else if r.group.Existing {
		return nil, backends.Refusal(errors.New("the group is marked as existing, but it has no offsets for the topic: check its name, or " + setOffsets))
	}
	switch err := b.save(ctx, r.target, standing{topic.ID, first}); {
	case errors.Is(err, errInUse):
		return nil, nil // the group has members, and they read a partition without an offset from its start
	case err != nil:
		return nil, err
	case restored != nil:
		b.lossLog(r.target).Warn("a Kafka group's offsets have expired or were deleted: it goes on from their backup, or from the start of a new topic")
	}
	return first, nil
}

// firstOffsets returns where the topic ended when the subscription was first declared.
func (b *backend) firstOffsets(ctx context.Context, r *registration) (map[int32]progress, error) {
	var listed kadm.ListedOffsets
	extents, err := b.extents(ctx, r.topic.Name)
	if err == nil && (r.tried || time.Since(r.since) > time.Second) {
		listed, err = b.admin.ListOffsetsAfterMilli(uncached(ctx), r.since.UnixMilli(), r.topic.Name)
		err = cmp.Or(err, listed.Error())
	}
	first := map[int32]progress{}
	for id, e := range extents {
		// For a partition with no later record, kadm asks for the end again, and a record may have come in between.
		if later, ok := listed[r.topic.Name][id]; ok && later.Offset >= 0 {
			e.To = min(e.To, later.Offset)
		}
		p := progressAt(e.To)
		p.fit(e)
		first[id] = p
	}
	return first, firstShardError(err)
}

// takeOver commits the start of a group that another client has read with. It refuses to guess
// which records that client has handled, because the inbox does not know them.
func (b *backend) takeOver(ctx context.Context, t target, s standing) error {
	all := slices.Collect(maps.Values(s.partitions))
	if !slices.ContainsFunc(all, func(p progress) bool { return !p.noted }) {
		return nil
	}
	// A partition that was added after an earlier takeover is all unread.
	takenBefore := slices.ContainsFunc(all, func(p progress) bool { return p.noted })
	extents, err := b.extents(ctx, t.topic.Name)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(extents)) {
		e := extents[id]
		p, has := s.partitions[id]
		switch {
		case !has && !takenBefore && e.From < e.To:
			return backends.Refusal(fmt.Errorf("the group has no offset in partition %d, whose records it may or may not have handled: %s", id, setOffsets))
		case !has:
			p = progressAt(e.From)
		case !p.noted && p.Offset > e.To:
			return backends.Refusal(fmt.Errorf("the group has the offset %d in partition %d, which ends at %d: %s", p.Offset, id, e.To, setOffsets))
		}
		p.fit(e)
		s.partitions[id] = p
	}
	if err := b.save(ctx, t, s); !errors.Is(err, errInUse) { // with members, a consumer commits the start
		return err
	}
	return nil
}
