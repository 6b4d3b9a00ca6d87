package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
)

// Kafka forgets a group that has had no members for 7 days. It would then look new, and start at the
// end of its topic. So each group's offsets are also kept in one compacted topic.
const (
	backupTopic = escapedPrefix + "offsets"
	backupEvery = time.Hour
)

// A backup has no offsets once its subscription is removed. It is never a tombstone,
// because a reader knows that it is done only when it gets the topic's last record.
type backup struct {
	TopicID string          `json:"topic_id,omitempty"`
	Offsets map[int32]int64 `json:"offsets,omitempty"`
}

func backupKey(t target) string { return t.topic.Name + " " + t.group.Name }

func (b *backend) backUp(ctx context.Context, t target, s standing) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout/2) // a declaration that waits for this must still end in time
	defer cancel()
	saved := backup{TopicID: s.topicID.String(), Offsets: map[int32]int64{}}
	for id, p := range s.partitions {
		saved.Offsets[id] = p.Offset
	}
	value, _ := json.Marshal(saved) // strings and numbers cannot fail
	err := persist(ctx, kerr.IsRetriable, func() error {
		_, err := b.ensureTopic(ctx, backends.Resource{Name: backupTopic}, 1, map[string]*string{
			"cleanup.policy": new("compact"), "segment.ms": new("86400000"), // only a closed segment is compacted
		})
		return err
	})
	if err == nil {
		err = b.together.send(ctx, &kgo.Record{Topic: backupTopic, Key: []byte(backupKey(t)), Value: value})[0]
	}
	if isMissing(err) {
		b.together.forget(backupTopic)
	}
	return err
}

// restore returns nil if the subscription has no backup.
func (b *backend) restore(ctx context.Context, t target, topic kadm.TopicDetail) (map[int32]progress, error) {
	extents, err := b.extents(ctx, backupTopic)
	if isMissing(err) {
		return nil, nil
	}
	var saved backup
	if key := backupKey(t); err == nil {
		err = b.read(ctx, backupTopic, extents, func(records []*kgo.Record) error {
			for _, record := range records {
				var next backup
				if string(record.Key) == key && (record.Value == nil || json.Unmarshal(record.Value, &next) == nil) {
					saved = next
				}
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", backupTopic, err)
	}
	if len(saved.Offsets) == 0 {
		return nil, nil
	}
	if saved.TopicID != topic.ID.String() {
		saved.Offsets = nil // the topic was made again, so all of it is unread
	}
	partitions := map[int32]progress{}
	for id := range topic.Partitions {
		partitions[id] = progressAt(saved.Offsets[id], unknown)
	}
	return partitions, nil
}
