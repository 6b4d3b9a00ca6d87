package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-go/millrace/backends"
)

// uncached makes kadm ask the broker about a topic. It has no other option for that.
func uncached(ctx context.Context) context.Context { return kadm.WithAuthorizedOps(ctx) }

func (b *backend) describeTopic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	topics, err := askAny(ctx, func(ctx context.Context) (kadm.TopicDetails, error) { return b.admin.ListTopics(uncached(ctx), name) })
	return topics[name], cmp.Or(err, topics[name].Err)
}

// ensureTopic creates the topic if it is missing. Its error may be that the brokers do not know the new topic yet.
func (b *backend) ensureTopic(ctx context.Context, topic backends.Resource, partitions int, configs map[string]*string) (kadm.TopicDetail, error) {
	detail, err := b.describeTopic(ctx, topic.Name)
	if !isMissing(err) {
		return detail, err
	}
	if topic.Existing {
		return detail, backends.Refusal(errors.New("the topic is marked as existing, but Kafka does not have it"))
	}
	replicas := b.cfg.Replicas
	if replicas == 0 {
		cluster, err := b.admin.BrokerMetadata(uncached(ctx))
		if err != nil {
			return detail, err
		}
		replicas = min(max(len(cluster.Brokers), 1), 3)
	}
	configs["min.insync.replicas"] = new(strconv.Itoa(min(replicas, 2)))
	configs["unclean.leader.election.enable"] = new("false")
	created, err := b.admin.CreateTopic(ctx, int32(partitions), int16(replicas), configs, topic.Name)
	switch {
	case errors.Is(err, kerr.InvalidTopicException):
		return detail, backends.Refusal(fmt.Errorf("%s: Kafka does not tell '.' from '_', so give the topic another name in the config", created.ErrMessage))
	case isAny(err, kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.InvalidConfig, kerr.PolicyViolation):
		return detail, backends.Refusal(fmt.Errorf("create the topic: %w: %s", err, created.ErrMessage))
	case err != nil && !errors.Is(err, kerr.TopicAlreadyExists):
		return detail, fmt.Errorf("create the topic: %w", err)
	}
	return b.describeTopic(ctx, topic.Name)
}

// topicConfig returns the topic's settings that are numbers. True is 1.
func (b *backend) topicConfig(ctx context.Context, name string) (map[string]int64, error) {
	described, err := askAny(ctx, func(ctx context.Context) (kadm.ResourceConfigs, error) {
		return b.admin.DescribeTopicConfigs(ctx, name)
	})
	if err != nil {
		return nil, firstShardError(err)
	}
	topic, err := described.On(name, nil)
	numbers := map[string]int64{}
	for _, config := range topic.Configs {
		if number, err := strconv.ParseInt(config.MaybeValue(), 10, 64); err == nil {
			numbers[config.Key] = number
		} else if config.MaybeValue() == "true" {
			numbers[config.Key] = 1
		}
	}
	return numbers, cmp.Or(err, topic.Err)
}

// weakness says how the topic can lose a confirmed record, or returns "". The config is empty if the user may not read it.
func weakness(topic kadm.TopicDetail, config map[string]int64) string {
	replicas := topic.Partitions.NumReplicas()
	switch {
	case replicas > 1 && config["unclean.leader.election.enable"] == 1:
		return "unclean.leader.election.enable is true"
	case config["flush.messages"] == 1:
		return ""
	case replicas < 2:
		return "it has one replica, and flush.messages is not 1"
	case config["min.insync.replicas"] == 1:
		return "min.insync.replicas is 1"
	}
	return ""
}

// extents returns the offsets that each partition holds. With an error, it returns those that it could learn.
func (b *backend) extents(ctx context.Context, topic string) (map[int32]span, error) {
	return await(uncached(ctx), func(ctx context.Context) (map[int32]span, error) {
		starts, noStarts := b.admin.ListStartOffsets(ctx, topic)
		ends, noEnds := b.admin.ListEndOffsets(ctx, topic)
		extents := map[int32]span{}
		for id, end := range ends[topic] {
			if start, ok := starts[topic][id]; ok && start.Err == nil && end.Err == nil {
				extents[id] = span{From: start.Offset, To: end.Offset}
			}
		}
		return extents, firstShardError(cmp.Or(noStarts, noEnds, starts.Error(), ends.Error()))
	})
}
