package kafka

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
)

// A registration is a subscription that this backend was asked to declare.
type registration struct {
	target
	since    time.Time
	backedUp atomic.Pointer[time.Time]

	declaring *semaphore.Weighted // guards tried
	tried     bool
}

func (r *registration) backupDue() bool {
	last := r.backedUp.Load()
	return !r.group.Existing && (last == nil || time.Since(*last) >= backupEvery)
}

// target finds a subscription's names in Kafka, and makes sure that there is a client.
func (b *backend) target(sub backends.Subscription) (target, error) {
	topic, group, err := b.names.Of(sub)
	return target{topic, group}, cmp.Or(explain("name a subscription", err), b.connect())
}

func (b *backend) register(sub backends.Subscription) (*registration, error) {
	t, err := b.target(sub)
	if err != nil {
		return nil, err
	}
	r, _ := b.registrations.LoadOrStore(t, &registration{target: t, since: time.Now(), declaring: semaphore.NewWeighted(1)})
	return r.(*registration), nil
}

// declareSubscription creates the topic if it is missing, and gives a new group its first offsets, as of the first try.
func (b *backend) declareSubscription(ctx context.Context, sub backends.Subscription) error {
	r, err := b.register(sub)
	if err != nil {
		return err
	}
	_, err = b.declare(ctx, r)
	return explain("declare "+r.String(), err)
}

func (b *backend) declare(ctx context.Context, r *registration) (kadm.TopicID, error) {
	return await(ctx, func(ctx context.Context) (id kadm.TopicID, err error) {
		if err := r.declaring.Acquire(ctx, 1); err != nil {
			return id, err
		}
		defer r.declaring.Release(1)
		err = persist(ctx, kerr.IsRetriable, func() (err error) { // a new topic needs a moment to reach every broker
			id, err = b.declareOnce(ctx, r)
			r.tried = true
			return err
		})
		if err == nil || errors.Is(err, backends.ErrRefused) {
			b.route(r.topic.Name).changed.Store(&r.group.Name)
		}
		return id, err
	})
}

func (b *backend) declareOnce(ctx context.Context, r *registration) (kadm.TopicID, error) {
	topic, err := b.ensureTopic(ctx, r.topic, b.cfg.Partitions, map[string]*string{
		"max.message.bytes": new(strconv.Itoa(int(b.largestRecord()))),
	})
	if err != nil {
		return topic.ID, err
	}
	partitions, err := b.committed(ctx, r.target)
	if err == nil && len(partitions) == 0 {
		partitions, err = b.startGroup(ctx, r, topic)
		r.backedUp.Store(nil)
	}
	if err == nil && len(partitions) > 0 && r.backupDue() {
		if err := b.backUp(ctx, r.target, standing{topic.ID, partitions}); err != nil {
			b.cfg.Logger.Warn("cannot back up a Kafka group's offsets: if it has no consumer until they expire, it will skip its backlog",
				"group", r.group.Name, "backup_topic", backupTopic, "error", err)
		}
		r.backedUp.Store(new(time.Now()))
	}
	return topic.ID, err
}

// startGroup commits the offsets of a group that has none.
func (b *backend) startGroup(ctx context.Context, r *registration, topic kadm.TopicDetail) (map[int32]progress, error) {
	if r.group.Existing {
		return nil, backends.Refusal(errors.New("the group is marked as existing, but it has no offsets for the topic: " +
			"check its name, or set its offsets with kafka-consumer-groups --reset-offsets"))
	}
	first, err := b.firstOffsets(ctx, r)
	if err != nil {
		return nil, err
	}
	restored, unread := b.restore(ctx, r.target, topic)
	if unread != nil && !isDenied(unread) {
		return nil, unread
	}
	// A peer may have declared the group meanwhile, and messages may have been sent since.
	// If it has not, then the offsets above are from before any such message.
	if partitions, err := b.committed(ctx, r.target); err != nil || len(partitions) > 0 {
		return partitions, err
	}
	if restored != nil {
		first = restored
	}
	switch err := b.save(ctx, r.target, standing{topic.ID, first}); {
	case errors.Is(err, errInUse):
		return nil, nil // the group has members, and they read a partition without an offset from its start
	case err != nil:
		return nil, err
	case restored != nil:
		b.cfg.Logger.Warn("a Kafka group's offsets have expired or were deleted: it goes on from their backup, so messages may come again",
			"group", r.group.Name, "topic", r.topic.Name)
	case unread != nil:
		b.cfg.Logger.Warn("a Kafka group starts at the end of its topic: if it is not new, its offsets have expired and it skips its backlog",
			"group", r.group.Name, "topic", r.topic.Name, "error", unread)
	}
	return first, nil
}

// firstOffsets returns where the topic ended when the subscription was first declared.
func (b *backend) firstOffsets(ctx context.Context, r *registration) (map[int32]progress, error) {
	var listed kadm.ListedOffsets
	ends, err := b.admin.ListEndOffsets(uncached(ctx), r.topic.Name)
	if err = cmp.Or(err, ends.Error()); err == nil && (r.tried || time.Since(r.since) > time.Second) {
		listed, err = b.admin.ListOffsetsAfterMilli(uncached(ctx), r.since.UnixMilli(), r.topic.Name)
		err = cmp.Or(err, listed.Error())
	}
	first := map[int32]progress{}
	for id, end := range ends[r.topic.Name] {
		// For a partition with no later record, kadm asks for the end again, and a record may have come in between.
		if later, ok := listed[r.topic.Name][id]; ok && later.Offset >= 0 {
			end.Offset = min(end.Offset, later.Offset)
		}
		first[id] = progressAt(end.Offset, end.Offset)
	}
	return first, firstShardError(err)
}
