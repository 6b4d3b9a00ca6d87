package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
)

// Kafka forgets a group's offsets after 7 days without members, and when their topic is deleted. The group would then look new,
// and start at the end of its topic. So the offsets are also kept in the service's database, or without one in a compacted topic.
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

// subject names a subscription in the database. Each note there has a topic's id, a partition and an offset.
func subject(t target) string {
	return fmt.Sprintf("offsets-%.12x", sha256.Sum256([]byte(backupKey(t))))
}

// backsUp is false for someone else's group if that would need a further permission in Kafka.
func (b *backend) backsUp(t target) bool {
	return !t.transient && (b.cfg.Memory != nil || !t.group.Existing)
}

func (b *backend) backUp(ctx context.Context, t target, s standing) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout/2) // a declaration that waits for this must still end in time
	defer cancel()
	saved, notes := backup{TopicID: s.topicID.String(), Offsets: map[int32]int64{}}, map[backends.Note]int64{}
	for id, p := range s.partitions {
		saved.Offsets[id], notes[noteOf(s.topicID, id)] = p.Offset, p.Offset
	}
	if b.cfg.Memory != nil {
		return b.cfg.Memory.Save(ctx, subject(t), notes)
	}
	return b.writeBackup(ctx, t, saved)
}

func noteOf(topic kadm.TopicID, partition int32) backends.Note {
	return backends.Note{Broker: topic.String(), Name: strconv.Itoa(int(partition))}
}

// restore returns nil if the subscription has no backup. If the topic was made again since, all of it is unread.
func (b *backend) restore(ctx context.Context, t target, topic kadm.TopicDetail) (_ map[int32]progress, err error) {
	var notes map[backends.Note]int64
	if !b.backsUp(t) {
		return nil, nil
	} else if b.cfg.Memory != nil {
		if notes, err = b.cfg.Memory.Load(ctx, subject(t)); err != nil {
			return nil, err
		}
	}
	if len(notes) > 0 {
		return startAt(topic, func(id int32) int64 { return notes[noteOf(topic.ID, id)] }), nil
	}
	saved, err := b.readBackup(ctx, t)
	if err != nil || len(saved.Offsets) == 0 {
		return nil, err
	}
	if saved.TopicID != topic.ID.String() {
		saved.Offsets = nil
	}
	return startAt(topic, func(id int32) int64 { return saved.Offsets[id] }), nil
}

func startAt(topic kadm.TopicDetail, offset func(partition int32) int64) map[int32]progress {
	partitions := map[int32]progress{}
	for id := range topic.Partitions {
		partitions[id] = progressAt(offset(id))
	}
	return partitions
}

// dropBackup keeps a later subscription of the same name from going on where this one stopped.
func (b *backend) dropBackup(ctx context.Context, t target) error {
	saved, err := b.readBackup(ctx, t)
	if err == nil && len(saved.Offsets) > 0 {
		err = b.writeBackup(ctx, t, backup{})
	}
	if err == nil && b.cfg.Memory != nil {
		err = b.cfg.Memory.Forget(ctx, subject(t))
	}
	return err
}

const backupRights = "Create, Read and Write"

func (b *backend) writeBackup(ctx context.Context, t target, saved backup) error {
	value, _ := json.Marshal(saved) // strings and numbers cannot fail
	return lacks(backupRights, "topic", backupTopic, persist(ctx, kerr.IsRetriable, func() error {
		_, err := b.ensureTopic(ctx, backends.Resource{Name: backupTopic}, layout{
			partitions: 1, settings: []string{"cleanup.policy=compact"}, wishes: []string{"segment.ms=86400000"}, // only a closed segment is compacted
		})
		if err != nil {
			return err
		}
		if err = b.together.send(ctx, &kgo.Record{Topic: backupTopic, Key: []byte(backupKey(t)), Value: value})[0]; isMissing(err) {
			b.together.renew()
		}
		return err
	}))
}

// readBackup reads the topic even for a service with a database, because the first release kept its backups there.
func (b *backend) readBackup(ctx context.Context, t target) (saved backup, _ error) {
	if t.transient || t.group.Existing {
		return saved, nil
	}
	extents, err := b.extents(ctx, backupTopic)
	if key := backupKey(t); err == nil {
		err = b.read(ctx, backupTopic, extents, bulk, func(records []*kgo.Record) error {
			for _, record := range records {
				var next backup
				if string(record.Key) == key && (record.Value == nil || json.Unmarshal(record.Value, &next) == nil) {
					saved = next
				}
			}
			return nil
		})
	}
	if err == nil || isMissing(err) || isDenied(err) && b.cfg.Memory != nil {
		return saved, nil
	}
	return saved, fmt.Errorf("read the backup of the offsets: %w", lacks(backupRights, "topic", backupTopic, err))
}
