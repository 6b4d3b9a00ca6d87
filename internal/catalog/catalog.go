// Package catalog lists what a service sends and receives, with the Go types. The router refuses two types for one message by it,
// and package contract writes it down.
package catalog

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/millrace-go/millrace/internal/envelope"
)

// A Message describes a topic, or one event of a stream.
type Message struct {
	Topic, Event string
	// Type is nil if the topic was given only by name.
	Type        reflect.Type
	Version     int
	Upcasters   []func([]byte) ([]byte, error)
	ContentType string
	// JSON says that the codec is Millrace's own.
	JSON, Sealed bool
	CloudEvents  *CloudEvents
	// Answer is set for a request. It has the request's topic and event.
	Answer *Message
	// Mistake says why the topic cannot be used.
	Mistake error
}

// CloudEvents has the attributes that all events of a topic share.
type CloudEvents struct {
	Source     string `yaml:"source,omitempty"`
	Type       string `yaml:"type"`
	Structured bool   `yaml:"structured,omitempty"`
}

// A Role is what a service does with a message.
type Role int

// Answers are those of requests. The last three roles are those of sagas: a reply holds the command, so its message is the command's.
const (
	Sends Role = iota
	Receives
	SendsAnswer
	ReceivesAnswer
	SendsReply
	ReceivesReply
	KeepsState
)

// A Use is one place where a service meets a message.
type Use struct {
	Message
	Role Role
	// By names the handler or the saga, if there is one.
	By string
	// Tags is set if the use is only for these.
	Tags []string
}

// A Catalog is safe for concurrent use. Its zero value is empty.
type Catalog struct {
	mu    sync.RWMutex
	uses  []Use
	types map[slot]reflect.Type
}

// A slot has one type. Each tag and each version may have its own.
type slot struct {
	topic, tag string
	version    int
	answer     bool
}

// Add records a use. It fails if the message has another type already.
func (c *Catalog) Add(use Use) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.uses = append(c.uses, use)
	typ, tags := Particular(use.Type), use.Tags
	if typ == nil || use.Role > ReceivesAnswer {
		return nil
	}
	if use.Event != "" || tags == nil {
		tags = []string{use.Event}
	}
	if c.types == nil {
		c.types = map[slot]reflect.Type{}
	}
	for _, tag := range tags {
		at := slot{use.Topic, tag, use.Version, use.Role > Receives}
		if err := c.check(at, typ); err != nil {
			return err
		}
		c.types[at] = typ
	}
	return nil
}

// Check fails if a message that is about to be published is registered with another type.
// A handler of a whole stream may have a type of its own for what the events share.
func (c *Catalog) Check(topic, event, tag string, version int, typ reflect.Type) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if _, found := c.types[slot{topic, tag, version, false}]; !found {
		tag = event
	}
	return c.check(slot{topic, tag, version, false}, Particular(typ))
}

func (c *Catalog) check(at slot, typ reflect.Type) error {
	first := c.types[at]
	if first == nil || typ == nil || first == typ {
		return nil
	}
	if at.tag != "" {
		at.topic += " with tag " + envelope.Clip(at.tag, 120)
	}
	if at.answer {
		return fmt.Errorf("the answer to %s has two types in this router, %v and %v: share one Request variable", at.topic, first, typ)
	}
	return fmt.Errorf("topic %s has two types in this router, %v and %v: share one Topic variable, or make the types events of a stream", at.topic, first, typ)
}

// Uses returns all that was added, in order.
func (c *Catalog) Uses() []Use {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.uses)
}

// Particular returns a type without its pointer, or nil for one that holds any payload.
func Particular(typ reflect.Type) reflect.Type {
	switch typ {
	case nil, reflect.TypeFor[[]byte](), reflect.TypeFor[json.RawMessage](), reflect.TypeFor[any](), reflect.TypeFor[map[string]any]():
		return nil
	}
	if typ.Kind() == reflect.Pointer {
		return typ.Elem()
	}
	return typ
}
