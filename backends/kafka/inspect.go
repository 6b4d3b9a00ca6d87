package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
)

// Inspect reads the topic's settings, and the time of the group's oldest unacked record.
func (b *backend) Inspect(ctx context.Context, sub backends.Subscription) (storage backends.Storage, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = b.manage(ctx, "inspect", sub, func(ctx context.Context, t target) error {
		if t.transient { // losing its messages does no harm
			return nil
		}
		topic, err := b.describeTopic(ctx, t.topic.Name)
		if isMissing(err) {
			return nil
		} else if err = cmp.Or(err, mayRead(topic)); err != nil {
			return err
		}
		config, err := b.topicConfig(ctx, t.topic.Name)
		if err != nil && !isDenied(err) {
			return err
		}
		storage.Risks = risks(t.topic, topic, config)
		if ms := config.number("retention.ms"); ms > 0 && ms < math.MaxInt64/int64(time.Millisecond) && config.cleans("delete") {
			storage.Retention = time.Duration(ms) * time.Millisecond
			storage.Oldest, err = b.oldestUnread(ctx, t)
			return err
		}
		return nil
	})
	return storage, err
}

// risks says how the topic can lose a confirmed record. The config is empty if the user may not read it.
func risks(wanted backends.Resource, topic kadm.TopicDetail, config topicConfig) (found []string) {
	add := func(present bool, text string) {
		if present {
			found = append(found, "The Kafka topic "+strconv.Quote(wanted.Name)+" "+text)
		}
	}
	replicas, flushes := topic.Partitions.NumReplicas(), config["flush.messages"] == "1"
	add(len(config) == 0, "has settings that this user may not read, so they are not checked: grant DescribeConfigs on it.")
	add(replicas < 2 && !flushes, "has one replica, so a crash can lose confirmed messages: give it 3 replicas, or set flush.messages=1.")
	add(replicas > 1 && !flushes && config["min.insync.replicas"] == "1", "can confirm a message that only one broker has: set min.insync.replicas=2.")
	add(replicas > 1 && config["unclean.leader.election.enable"] == "true",
		"can elect a leader that lacks confirmed messages: set unclean.leader.election.enable=false.")
	add(config.cleans("compact") && !wanted.Compacted, "is compacted, which deletes unread messages: set cleanup.policy=delete.")
	add(config.cleans("delete") && config.number("retention.bytes") > 0,
		fmt.Sprintf("deletes unread messages once a partition has %s bytes: set retention.bytes=-1.", config["retention.bytes"]))
	return found
}

// oldestUnread goes by the records' timestamps, as retention does.
func (b *backend) oldestUnread(ctx context.Context, t target) (oldest time.Time, _ error) {
	s, extents, err := b.standingIn(ctx, t)
	if err != nil {
		return oldest, err
	}
	for id, e := range extents {
		from := max(e.From, s.partitions[id].Offset)
		extents[id] = extent{From: from, To: min(from+1, e.To)}
	}
	err = b.read(ctx, t.topic.Name, extents, 0, func(records []*kgo.Record) error {
		if at := records[0].Timestamp; at.UnixMilli() > 0 && (oldest.IsZero() || at.Before(oldest)) {
			oldest = at
		}
		return nil
	})
	return oldest, err
}
