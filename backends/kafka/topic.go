package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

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

// A layout is how to create a topic. Its settings and wishes have the form key=value.
type layout struct {
	partitions int
	// fewestReplicas keeps a cluster that is still starting from being taken for a small one.
	fewestReplicas int
	settings       []string
	// wishes are left out, from the first on, while the cluster's policy refuses the topic.
	wishes []string
}

// ensureTopic creates the topic if it is missing. Its error may be that the brokers do not know the new topic yet.
func (b *backend) ensureTopic(ctx context.Context, topic backends.Resource, l layout) (kadm.TopicDetail, error) {
	detail, err := b.describeTopic(ctx, topic.Name)
	if !isMissing(err) {
		return detail, err
	}
	if topic.Existing {
		return detail, backends.Refusal(errors.New("the topic is marked as existing, but Kafka does not have it"))
	}
	if err := b.createTopic(ctx, topic.Name, l); err != nil {
		return detail, fmt.Errorf("create the topic %q: %w", topic.Name, err)
	}
	return b.describeTopic(ctx, topic.Name)
}

// createTopic asks for 3 replicas, and then for fewer. It cannot count the brokers, because Kafka lists only those that are up.
func (b *backend) createTopic(ctx context.Context, name string, l layout) error {
	replicas, wishes := cmp.Or(b.cfg.Replicas, defaultReplicas), append([]string{"unclean.leader.election.enable=false"}, l.wishes...)
	for {
		configs := map[string]*string{"min.insync.replicas": new(strconv.Itoa(min(replicas, 2)))}
		for _, setting := range slices.Concat(l.settings, wishes) {
			key, value, _ := strings.Cut(setting, "=")
			configs[key] = &value
		}
		created, err := b.admin.CreateTopic(ctx, int32(l.partitions), int16(replicas), configs, name)
		switch {
		case err == nil || errors.Is(err, kerr.TopicAlreadyExists):
			return nil
		case errors.Is(err, kerr.InvalidReplicationFactor) && b.cfg.Replicas == 0:
			if replicas--; replicas < max(l.fewestReplicas, 1) {
				return fmt.Errorf("%s If the cluster has shrunk for good, set transport.replicas", created.ErrMessage)
			}
		case errors.Is(err, kerr.PolicyViolation) && len(wishes) > 0:
			wishes = wishes[1:]
		case errors.Is(err, kerr.InvalidTopicException):
			return backends.Refusal(fmt.Errorf("%s: Kafka does not tell '.' from '_', so give the topic another name in the config", created.ErrMessage))
		case isAny(err, kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.InvalidConfig, kerr.PolicyViolation):
			return backends.Refusal(fmt.Errorf("%w: %s", err, created.ErrMessage))
		default:
			return lacks("Create", "topic", name, err)
		}
	}
}

// mayRead finds a missing permission before a consumer does, which could only log it.
func mayRead(topic kadm.TopicDetail) error {
	if allowed := topic.AuthorizedOperations; len(allowed) > 0 && !slices.Contains(allowed, kadm.OpRead) {
		return kerr.TopicAuthorizationFailed
	}
	return nil
}

// A topicConfig has a topic's settings, with the broker's defaults.
type topicConfig map[string]string

func (c topicConfig) number(key string) int64 {
	n, _ := strconv.ParseInt(c[key], 10, 64) // 0 stands for a setting that is not known
	return n
}

func (c topicConfig) cleans(policy string) bool { return strings.Contains(c["cleanup.policy"], policy) }

func (b *backend) topicConfig(ctx context.Context, name string) (topicConfig, error) {
	described, err := askAny(ctx, func(ctx context.Context) (kadm.ResourceConfigs, error) {
		return b.admin.DescribeTopicConfigs(ctx, name)
	})
	if err != nil {
		return nil, firstShardError(err)
	}
	topic, err := described.On(name, nil)
	config := topicConfig{}
	for _, setting := range topic.Configs {
		config[setting.Key] = setting.MaybeValue()
	}
	return config, cmp.Or(err, topic.Err)
}

// An extent is the offsets that a partition holds, from From up to To, and the epoch of its leader.
type extent struct {
	From, To int64
	epoch    int32
}

// extents returns the extent of each partition. With an error, it returns those that it could learn.
func (b *backend) extents(ctx context.Context, topic string) (map[int32]extent, error) {
	return await(uncached(ctx), func(ctx context.Context) (map[int32]extent, error) {
		starts, noStarts := b.admin.ListStartOffsets(ctx, topic)
		ends, noEnds := b.admin.ListEndOffsets(ctx, topic)
		extents := map[int32]extent{}
		for id, end := range ends[topic] {
			if start, ok := starts[topic][id]; ok && start.Err == nil && end.Err == nil {
				extents[id] = extent{start.Offset, end.Offset, end.LeaderEpoch}
			}
		}
		return extents, firstShardError(cmp.Or(noStarts, noEnds, starts.Error(), ends.Error()))
	})
}
