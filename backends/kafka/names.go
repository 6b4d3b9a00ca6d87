package kafka

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-go/millrace/backends"
)

// escapedPrefix starts the name of a topic whose own name Kafka does not allow.
const escapedPrefix = "millrace--"

var (
	escaper    = strings.NewReplacer("-", "--", ":", "-c")
	legalTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
	legalGroup = regexp.MustCompile(`^[^\p{C}]{1,249}$`)
)

// topicName is one to one, and leaves ordinary names as they are, so that other clients find them.
func topicName(topic string) string {
	if strings.Contains(topic, ":") || topic == "." || topic == ".." ||
		strings.HasPrefix(topic, "__") || strings.HasPrefix(topic, escapedPrefix) {
		return escapedPrefix + escaper.Replace(topic)
	}
	return topic
}

// A target is a subscription in Kafka's terms.
type target struct {
	topic, group backends.Resource
	transient    bool
}

func (t target) String() string {
	return fmt.Sprintf("group %q on topic %q", t.group.Name, t.topic.Name)
}

// explain says what failed, and takes a denial for the lack of what a consumer needs.
func (t target) explain(action string, err error) error {
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		err = lacks("Read", "group", t.group.Name, err)
	}
	return explain(action+" "+t.String(), lacks("Read", "topic", t.topic.Name, err))
}

func newNames(cfg backends.Settings) (backends.Names, error) {
	return cfg.Names(backends.Naming{
		Derive: func(_, topic string) string { return topicName(topic) }, Rule: "1 to 249 characters of A-Z a-z 0-9 . _ -",
		Legal: func(name string) bool {
			return legalTopic.MatchString(name) && name != "." && name != ".." && name != backupTopic
		},
	}, backends.Naming{
		Derive: func(service, handler string) string { return service + "/" + handler }, Rule: "1 to 249 printable characters", Legal: legalGroup.MatchString,
	})
}
