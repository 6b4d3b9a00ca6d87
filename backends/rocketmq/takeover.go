package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/backends"
)

// retryPrefix begins the name of the topic in which a broker keeps what a group's consumers have failed on.
const retryPrefix = "%RETRY%"

// checkRetries refuses an existing group whose old consumers have left messages to retry, which nobody would read.
// It says nothing if it cannot find out, as when the user may not read that topic.
func (b *backend) checkRetries(ctx context.Context, group string) error {
	topic := retryPrefix + group
	route, _ := b.routes.get(ctx, topic)
	for _, q := range route.readQueues(topic) {
		members, err := b.client.Members(ctx, q.Addr, group)
		if err != nil || slices.ContainsFunc(members, func(id string) bool { return !strings.HasPrefix(id, memberPrefix) }) {
			continue // an old consumer is still there to read them
		}
		offset, err := b.client.Offset(ctx, q, group)
		if err != nil {
			continue
		}
		if left, err := b.countFrom(ctx, q, offset); err == nil && left > 0 {
			return fmt.Errorf("%w: the group %q has %d messages to retry in the topic %q, which Millrace does not read: "+
				"run its old consumer until they are done, or skip them with mqadmin resetOffsetByTime", backends.ErrRefused, group, left, topic)
		}
	}
	return nil
}
