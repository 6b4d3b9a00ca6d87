package rocketmq

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	maxTopicName    = 127
	maxGroupName    = 120
	plainCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
)

var (
	escapes     = strings.NewReplacer(".", "%2E", ":", "%3A")
	systemNames = regexp.MustCompile(`^(rmq_sys_|RMQ_SYS_|CID_RMQ_SYS_)|^(TBW102|SCHEDULE_TOPIC_XXXX|SELF_TEST_TOPIC|OFFSET_MOVED_EVENT|BenchmarkTest|TRANS_CHECK_MAX_TIME_TOPIC)$`)
)

// subscription is a subscription under its names in RocketMQ.
type subscription struct {
	topic, group backends.Resource
}

func (c *config) subscription(sub backends.Subscription) (subscription, error) {
	err := cmp.Or(envelope.CheckName("service", sub.Service), envelope.CheckName("topic", sub.Topic), envelope.CheckName("handler", sub.Handler))
	if err != nil {
		return subscription{}, fmt.Errorf("%w: %w", backends.ErrRefused, err)
	}
	group := c.group(sub.Service, sub.Handler)
	for handler, other := range c.Groups {
		if other.Name == group.Name && (handler != sub.Handler || c.Service != sub.Service) {
			return subscription{}, fmt.Errorf("%w: the handlers %q and %q both have the group %q", backends.ErrRefused, handler, sub.Handler, group.Name)
		}
	}
	return subscription{c.topic(sub.Topic), group}, nil
}

func (c *config) topic(name string) backends.Resource {
	topic := c.Topics[name]
	topic.Name = cmp.Or(topic.Name, derive(name, maxTopicName))
	return topic
}

func (c *config) group(service, handler string) (group backends.Resource) {
	if service == c.Service {
		group = c.Groups[handler]
	}
	group.Name = cmp.Or(group.Name, derive(service+"|"+handler, maxGroupName))
	return group
}

// derive is one to one, because Millrace's names have no % and no |.
func derive(name string, limit int) string {
	name = escapes.Replace(name)
	if systemNames.MatchString(name) {
		name = fmt.Sprintf("%%%X%s", name[0], name[1:])
	}
	if len(name) > limit {
		sum := sha256.Sum256([]byte(name))
		suffix := fmt.Sprintf("%%%%%x", sum[:16])
		name = name[:limit-len(suffix)] + suffix
	}
	return name
}
