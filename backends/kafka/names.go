package kafka

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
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

func groupName(service, handler string) string { return service + "/" + handler }

// A target is a subscription in Kafka's terms.
type target struct{ topic, group backends.Resource }

func (t target) String() string {
	return fmt.Sprintf("group %q on topic %q", t.group.Name, t.topic.Name)
}

// names gives each topic and each handler a name in Kafka that no other has.
type names struct {
	service        string
	topics, groups namespace
}

type namespace struct {
	kind       string
	derive     func(string) string
	configured map[string]backends.Resource
	owners     map[string]string // by the name in Kafka
}

func newNames(cfg backends.Settings) (names, error) {
	n := names{
		service: cfg.Service,
		topics:  namespace{kind: "topic", derive: topicName},
		groups:  namespace{kind: "handler", derive: func(handler string) string { return groupName(cfg.Service, handler) }},
	}
	var badService error
	if cfg.Service != "" {
		badService = envelope.CheckName("service", cfg.Service)
	}
	return n, errors.Join(badService,
		n.topics.configure(cfg.Topics, "1 to 249 characters of A-Z a-z 0-9 . _ -", func(name string) bool {
			return legalTopic.MatchString(name) && name != "." && name != ".." && name != backupTopic
		}),
		n.groups.configure(cfg.Groups, "1 to 249 printable characters", legalGroup.MatchString))
}

func (s *namespace) configure(resources map[string]backends.Resource, rule string, legal func(string) bool) error {
	s.configured, s.owners = maps.Clone(resources), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		resource, err := s.resolve(name)
		if err != nil {
			return err
		}
		if !legal(resource.Name) {
			return fmt.Errorf("%s %q cannot have the name %q in Kafka: use %s", s.kind, name, envelope.Clip(resource.Name, 260), rule)
		}
		s.owners[resource.Name] = name
	}
	return nil
}

func (s *namespace) resolve(name string) (backends.Resource, error) {
	resource := s.configured[name]
	if resource.Name == "" {
		resource.Name = s.derive(name)
	}
	if owner, taken := s.owners[resource.Name]; taken && owner != name {
		return resource, fmt.Errorf("%ss %q and %q both have the name %q in Kafka: give each its own", s.kind, owner, name, resource.Name)
	}
	return resource, envelope.CheckName(s.kind, name)
}

func (n *names) target(sub backends.Subscription) (target, error) {
	topic, badTopic := n.topics.resolve(sub.Topic)
	group, badGroup := backends.Resource{Name: groupName(sub.Service, sub.Handler)}, envelope.CheckName("handler", sub.Handler)
	if sub.Service == n.service {
		group, badGroup = n.groups.resolve(sub.Handler)
	}
	return target{topic, group}, refusal(errors.Join(badTopic, badGroup, envelope.CheckName("service", sub.Service)))
}
