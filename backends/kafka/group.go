package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/backends"
)

var errInUse = backends.Refusal(errors.New("the group has consumers: stop them, and if one was killed, wait for its lease to end"))

// A standing is a group's progress in a topic. It has no partitions if the subscription does not exist.
type standing struct {
	topicID    kadm.TopicID
	partitions map[int32]progress
}

// A bookmark is what one commit says about one partition.
type bookmark = kmsg.OffsetCommitRequestTopicPartition

func (p progress) bookmark(topic kadm.TopicID, partition int32) bookmark {
	return bookmark{Partition: partition, Offset: p.Offset, Timestamp: -1, LeaderEpoch: p.epoch, Metadata: new(p.note(topic))}
}

// save commits from outside the group. Kafka takes that only while the group has no members.
func (b *backend) save(ctx context.Context, t target, s standing) error {
	var marks []bookmark
	for id, p := range s.partitions {
		marks = append(marks, p.bookmark(s.topicID, id))
	}
	err := commit(ctx, b.client, t, s.topicID, "", -1, marks)
	if isAny(err, kerr.UnknownMemberID, kerr.RebalanceInProgress) {
		return errInUse
	}
	return err
}

// commit makes its own request, because the client's commit waits for a rebalance, and that may wait for a dead member.
func commit(ctx context.Context, client *kgo.Client, t target, topicID kadm.TopicID, member string, generation int32, marks []bookmark) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = t.group.Name, member, generation
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: t.topic.Name, TopicID: topicID, Partitions: marks}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}

// committed returns the group's progress in the partitions for which it has an offset.
func (b *backend) committed(ctx context.Context, t target, topic kadm.TopicID) (map[int32]progress, error) {
	offsets, err := b.admin.FetchOffsets(ctx, t.group.Name)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	partitions := map[int32]progress{}
	for id, offset := range offsets[t.topic.Name] {
		if err = cmp.Or(err, offset.Err); offset.At >= 0 {
			partitions[id] = readProgress(topic, offset.At, offset.LeaderEpoch, offset.Metadata)
		}
	}
	return partitions, err
}
