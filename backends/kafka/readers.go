package kafka

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-go/millrace/backends"
)

// consolePrefix begins the name of the group that kafka-console-consumer makes up. It only looks at a topic.
const consolePrefix = "console-consumer-"

// findReader returns one of the groups that reads the topic. If it finds none and could not look at every group, it returns an error.
//
// Millrace's own groups count by their offsets, because a subscription lasts until it is removed. Another client's group may
// have been abandoned, so it needs members. On a topic that is someone else's, offsets are enough for any group.
func (b *backend) findReader(ctx context.Context, topic backends.Resource, groups kadm.ListedGroups) (none kadm.ListedGroup, err error) {
	var classic, modern []string
	hasOffsets := map[string]bool{}
	for name, fetched := range b.admin.FetchManyOffsets(ctx, groups.Groups()...) {
		if strings.HasPrefix(name, consolePrefix) {
			continue
		}
		for _, offset := range fetched.Fetched[topic.Name] {
			if offset.Err == nil && offset.At >= 0 {
				if hasOffsets[name] = true; topic.Existing || strings.HasPrefix(offset.Metadata, notePrefix) {
					return groups[name], nil
				}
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
		case hasOffsets[name] && listed.State != "": // it has members of another protocol
			return listed, nil
		}
	}
	if len(classic) > 0 {
		described, failed := b.admin.DescribeGroups(ctx, classic...)
		for name, group := range described {
			// During a rebalance, no member has a partition.
			if len(group.AssignedPartitions()[topic.Name]) > 0 || hasOffsets[name] && len(group.Members) > 0 && group.State != "Stable" {
				return groups[name], nil
			}
		}
		err = cmp.Or(err, failed)
	}
	if len(modern) > 0 {
		described, failed := b.admin.DescribeConsumerGroups(ctx, modern...)
		for name, group := range described {
			if len(group.AssignedPartitions()[topic.Name]) > 0 {
				return groups[name], nil
			}
		}
		err = cmp.Or(err, failed)
	}
	return none, firstShardError(err)
}
