package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"regexp"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

// manage finds a subscription, and calls use unless the server does not have it.
func (b *backend) manage(ctx context.Context, what string, sub backends.Subscription, use func(context.Context, source) error) error {
	topic, group, err := b.names.Of(sub)
	if err != nil {
		return err
	}
	ctx, done, err := b.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	s, began := source{subject: topic.Name}, time.Now()
	what = fmt.Sprintf("%s consumer %q of subject %q", what, group.Name, topic.Name)
	switch err := b.call(ctx, what, func(ctx context.Context, l *link) (err error) {
		s.link = l
		if s.stream, err = l.streamOf(ctx, topic.Name); err != nil {
			return err
		}
		if s.consumer, err = s.stream.Consumer(ctx, s.consumerName(group)); err != nil {
			return err
		}
		return checkLeader(s.consumer.CachedInfo())
	}); {
	case isMissing(err):
		return nil
	case err != nil:
		return err
	}
	return s.explain(what, began, use(ctx, s))
}

// checkLeader rejects the answer of a replica, whose numbers may be old or zero.
func checkLeader(info *jetstream.ConsumerInfo) error {
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return errors.New("the consumer has no leader")
	}
	return nil
}

// unacked reads the stream between two numbers, from the consumer's oldest unacked message on. It changes nothing.
// A message that was acked ahead of an older one can be among them.
func (s source) unacked(ctx context.Context, after, before uint64) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		info, err := s.consumer.Info(ctx)
		if err == nil {
			err = checkLeader(info)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		floor, since := s.floorOf(info)
		s.stream.CachedInfo().Config.AllowDirect = false // or the client would ask a replica, which may be behind
		for after = max(after, floor); after+1 < before; {
			raw, err := s.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(cmp.Or(info.Config.FilterSubject, ">")))
			switch {
			case errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && raw.Sequence >= before:
				return
			case err != nil:
				yield(nil, err)
				return
			case reads(info.Config, raw.Subject) && !raw.Time.Before(since) && !yield(raw, nil):
				return
			}
			after = raw.Sequence
		}
	}
}

// lacksFloor matches the servers that do not say where a consumer has started, until its first ack.
var lacksFloor = regexp.MustCompile(`^2\.1[12]\.`)

// floorOf returns a number and a time up to which a consumer wants no more messages.
func (s source) floorOf(info *jetstream.ConsumerInfo) (floor uint64, since time.Time) {
	switch cfg := info.Config; {
	case info.NumAckPending == 0:
		return info.Delivered.Stream, since
	case info.AckFloor.Stream > 0 || !lacksFloor.MatchString(s.Conn().ConnectedServerVersion()):
		return info.AckFloor.Stream, since
	case cfg.DeliverPolicy == jetstream.DeliverNewPolicy:
		return 0, info.Created
	case cfg.OptStartTime != nil:
		return 0, *cfg.OptStartTime
	}
	return max(info.Config.OptStartSeq, 1) - 1, since
}

// Backlog implements [backends.Manager]. It also counts the messages that consumers hold.
func (b *backend) Backlog(ctx context.Context, sub backends.Subscription) (count int64, _ error) {
	err := b.manage(ctx, "count the messages of", sub, func(_ context.Context, s source) error {
		info := s.consumer.CachedInfo()
		count = int64(info.NumPending) + int64(info.NumAckPending)
		return nil
	})
	return count, err
}

// Remove implements [backends.Manager]. It leaves the stream, and a consumer that the config marks as existing.
func (b *backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	topic, group, err := b.names.Of(sub)
	b.declared.Delete(slot{topic.Name, group.Name})
	err = cmp.Or(err, b.Forget(ctx, sub))
	if b.declared.Delete(slot{topic.Name, group.Name}); err != nil || group.Existing { // again, after a declaration that was under way
		return err
	}
	return b.manage(ctx, "remove", sub, func(ctx context.Context, s source) error {
		cfg := s.consumer.CachedInfo().Config
		cfg.Metadata = map[string]string{leavingMark: "true"}
		if _, err := s.stream.UpdateConsumer(ctx, cfg); err != nil {
			return err
		}
		// After this pause, a sender sends only what another consumer will get.
		if err := timing.Sleep(ctx, 2*routeLife); err != nil {
			return err
		}
		if err := s.handOver(ctx, keep); err != nil {
			return err
		}
		return s.stream.DeleteConsumer(ctx, s.consumerName(group))
	})
}

func (s source) handOver(ctx context.Context, keep func([]*message.Message) error) error {
	const batchSize, batchBytes = 500, 4 << 20
	info, err := s.stream.Info(ctx)
	if err != nil {
		return err
	}
	var batch []*message.Message
	size := 0
	for raw, err := range s.unacked(ctx, 0, info.State.LastSeq+1) {
		if err != nil {
			return err
		}
		if batch, size = append(batch, decode(info.Config.Name, raw)), size+len(raw.Data); len(batch) == batchSize || size >= batchBytes {
			if err := keep(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return keep(batch)
}

// Inspect implements [backends.Inspector].
func (b *backend) Inspect(ctx context.Context, sub backends.Subscription) (storage backends.Storage, _ error) {
	err := b.manage(ctx, "inspect", sub, func(ctx context.Context, s source) error {
		cfg := s.stream.CachedInfo().Config
		risk := func(applies bool, text string) {
			if applies {
				storage.Risks = append(storage.Risks, fmt.Sprintf("the NATS stream %q %s", cfg.Name, text))
			}
		}
		risk(cfg.Storage == jetstream.MemoryStorage, "is in memory, so a restart loses its messages: make it again with file storage")
		risk(cfg.Replicas < 2, "has one replica, and by default the server syncs it to disk only every 2 minutes: give it 3 replicas in a cluster")
		risk(cfg.Discard == jetstream.DiscardOld && max(cfg.MaxMsgs, cfg.MaxBytes) > 0, "drops its oldest messages when it is full: set its discard to new")
		risk(cfg.MaxMsgsPerSubject > 0 && !cfg.DiscardNewPerSubject, "keeps only the last messages of a subject: remove its max_msgs_per_subject")
		risk(s.consumer.CachedInfo().Config.InactiveThreshold > 0 && !sub.Transient, "deletes this consumer while nobody reads: remove the consumer's inactive_threshold")
		if storage.Retention = cfg.MaxAge; cfg.MaxAge > 0 {
			for raw, err := range s.unacked(ctx, 0, math.MaxUint64) {
				if err == nil {
					storage.Oldest = raw.Time
				}
				return err
			}
		}
		return nil
	})
	return storage, err
}
