package backends

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/internal/envelope"
)

// Check refuses a subscription whose service, topic or handler has no valid name.
func (s Subscription) Check() error {
	return Refusal(cmp.Or(envelope.CheckName("service", s.Service), envelope.CheckName("topic", s.Topic), envelope.CheckName("handler", s.Handler)))
}

// A Naming is a broker's rule for the names of topics, or of consumer groups.
type Naming struct {
	// Derive returns the default name, and must be one to one. For a topic, the service is empty.
	Derive func(service, name string) string
	// Legal checks a name from the config, and Rule says what it allows.
	Legal func(string) bool
	Rule  string
}

// Names gives each topic and each handler a name in the broker that no other has.
type Names struct {
	service        string
	topics, groups namespace
}

type namespace struct {
	Naming
	kind       string
	configured map[string]Resource
	owners     map[string]string // by the name in the broker
}

// Names checks the names that the settings have.
func (s Settings) Names(topics, groups Naming) (Names, error) {
	n := Names{s.Service, namespace{Naming: topics, kind: "topic"}, namespace{Naming: groups, kind: "handler"}}
	err := cmp.Or(envelope.CheckName("service", cmp.Or(s.Service, "none")), n.topics.configure("", s.Topics), n.groups.configure(s.Service, s.Groups))
	return n, err
}

func (s *namespace) configure(service string, resources map[string]Resource) error {
	s.configured, s.owners = maps.Clone(resources), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		resource, err := s.resolve(service, name, true)
		if err != nil {
			return err
		}
		if !s.Legal(resource.Name) {
			return fmt.Errorf("%s %q cannot have the name %q in the broker: use %s", s.kind, name, envelope.Clip(resource.Name, 260), s.Rule)
		}
		s.owners[resource.Name] = name
	}
	return nil
}

// resolve applies the config only to what is our own, and not to another service's handler.
func (s *namespace) resolve(service, name string, own bool) (resource Resource, _ error) {
	if own {
		resource = s.configured[name]
	}
	if resource.Name == "" {
		resource.Name = s.Derive(service, name)
	}
	if owner, taken := s.owners[resource.Name]; taken && (owner != name || !own) {
		return resource, fmt.Errorf("the %ss %q and %q both have the name %q in the broker: give each its own", s.kind, owner, name, resource.Name)
	}
	return resource, envelope.CheckName(s.kind, name)
}

// Topic returns a topic in the broker's terms. Its error matches ErrRefused.
func (n Names) Topic(name string) (Resource, error) {
	topic, err := n.topics.resolve("", name, true)
	return topic, Refusal(err)
}

// Of returns a subscription's topic and group in the broker's terms. Its error matches ErrRefused.
func (n Names) Of(sub Subscription) (topic, group Resource, _ error) {
	topic, badTopic := n.Topic(sub.Topic)
	group, badGroup := n.groups.resolve(sub.Service, sub.Handler, sub.Service == n.service)
	return topic, group, cmp.Or(sub.Check(), badTopic, Refusal(badGroup))
}
