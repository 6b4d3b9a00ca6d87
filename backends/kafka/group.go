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

// bookmark has the epoch of the last record that was read, by which the next reader notices a log that was cut short.
func (p progress) bookmark(partition, epoch int32) bookmark {
	return bookmark{Partition: partition, Offset: p.Offset, Timestamp: -1, LeaderEpoch: epoch, Metadata: new(p.note())}
}

// save commits from outside the group. Kafka takes that only while the group has no members.
func (b *backend) save(ctx context.Context, t target, s standing) error {
	var marks []bookmark
	for id, p := range s.partitions {
		marks = append(marks, p.bookmark(id, -1))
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
func (b *backend) committed(ctx context.Context, t target) (map[int32]progress, error) {
	offsets, err := b.admin.FetchOffsets(ctx, t.group.Name)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	partitions := map[int32]progress{}
	for id, offset := range offsets[t.topic.Name] {
		if err = cmp.Or(err, offset.Err); offset.At >= 0 {
			partitions[id] = readProgress(offset.At, offset.Metadata)
		}
	}
	return partitions, err
}

// findReader returns one of the groups that reads the topic: it has an offset there, or a member that was given
// a partition. If it finds none and could not look at every group, it returns an error.
func (b *backend) findReader(ctx context.Context, topic string, groups kadm.ListedGroups) (group string, err error) {
	var classic, modern []string
	for name, fetched := range b.admin.FetchManyOffsets(ctx, groups.Groups()...) {
		for _, offset := range fetched.Fetched[topic] {
			if offset.Err == nil && offset.At >= 0 {
				return name, nil
			}
		}
		switch listed := groups[name]; {
		case errors.Is(fetched.Err, kerr.GroupIDNotFound) || fetched.Err == nil && listed.State == "Empty":
		case fetched.Err != nil:
			err = fetched.Err
		case listed.GroupType == "consumer":
			modern = append(modern, name)
		case listed.ProtocolType == "consumer":
			classic = append(classic, name)
		}
	}
	if len(classic) > 0 {
		described, failed := b.admin.DescribeGroups(ctx, classic...)
		for name, group := range described {
			if len(group.AssignedPartitions()[topic]) > 0 {
				return name, nil
			}
		}
		err = cmp.Or(err, failed)
	}
	if len(modern) > 0 {
		described, failed := b.admin.DescribeConsumerGroups(ctx, modern...)
		for name, group := range described {
			if len(group.AssignedPartitions()[topic]) > 0 {
				return name, nil
			}
		}
		err = cmp.Or(err, failed)
	}
	return "", firstShardError(err)
}
