package rocketmq

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/millrace-go/millrace/backends"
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
	transient    bool
}

func (c *config) subscription(sub backends.Subscription) (subscription, error) {
	topic, group, err := c.names.Of(sub)
	return subscription{topic, group, sub.Transient}, err
}

func naming(limit int) backends.Naming {
	return backends.Naming{
		Derive: func(service, name string) string { return derive(strings.TrimPrefix(service+"|"+name, "|"), limit) },
		Legal:  func(name string) bool { return len(name) <= limit && strings.Trim(name, plainCharacters+"%|") == "" },
		Rule:   fmt.Sprintf("1 to %d characters of A-Z a-z 0-9 _ - %% |", limit),
	}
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
