package contract

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

// format counts the forms of x-millrace. Documents are committed, so each form must stay readable.
const format = 1

// A document is the part of AsyncAPI 3 that Millrace uses. Only its messages are read again: the rest follows from them.
type document struct {
	AsyncAPI   string                `yaml:"asyncapi"`
	Format     int                   `yaml:"x-millrace"`
	Info       map[string]any        `yaml:"info"`
	Servers    map[string]any        `yaml:"servers,omitempty"`
	Channels   map[string]*channel   `yaml:"channels"`
	Operations map[string]*operation `yaml:"operations"`
	Components struct {
		Messages map[string]*message `yaml:"messages"`
	} `yaml:"components"`

	text []byte // as it was read
}

type channel struct {
	Address     *string              `yaml:"address"` // nil if a header gives it
	Description string               `yaml:"description,omitempty"`
	Parameters  map[string]parameter `yaml:"parameters,omitempty"`
	Messages    map[string]ref       `yaml:"messages"`
}

type parameter struct {
	Description string `yaml:"description"`
}

type operation struct {
	Action   string `yaml:"action"`
	Channel  ref    `yaml:"channel"`
	Messages []ref  `yaml:"messages"`
	Reply    *reply `yaml:"reply,omitempty"`
}

type reply struct {
	Address  map[string]string `yaml:"address,omitempty"`
	Channel  ref               `yaml:"channel"`
	Messages []ref             `yaml:"messages"`
}

type ref struct {
	To string `yaml:"$ref"`
}

// A message is one version of a topic, of an event, of an answer or of a saga's state.
type message struct {
	Name        string        `yaml:"name"`
	Summary     string        `yaml:"summary,omitempty"`
	ContentType string        `yaml:"contentType,omitempty"`
	Facts       facts         `yaml:"x-millrace,omitempty"`
	Headers     *headers      `yaml:"headers,omitempty"`
	Payload     *codec.Schema `yaml:"payload,omitempty"`

	// upcast says that the code knows this version only through an upcaster.
	upcast bool
}

type facts struct {
	Topic       string               `yaml:"topic,omitempty"`
	Event       string               `yaml:"event,omitempty"`
	Version     int                  `yaml:"version,omitempty"`
	Answer      bool                 `yaml:"answer,omitempty"`
	State       bool                 `yaml:"state,omitempty"`
	Sent        bool                 `yaml:"sent,omitempty"`
	Sealed      bool                 `yaml:"sealed,omitempty"`
	CloudEvents *catalog.CloudEvents `yaml:"cloudEvents,omitempty"`
}

type headers struct {
	Type       string            `yaml:"type"`
	Properties map[string]header `yaml:"properties"`
}

type header struct {
	Type        string   `yaml:"type"`
	Description string   `yaml:"description,omitempty"`
	Enum        []string `yaml:"enum,omitempty,flow"`
}

// subject is the same for all versions of a message.
func (f facts) subject() string {
	switch {
	case f.State:
		return "the state of " + f.Topic
	case f.Answer:
		return "the answer to " + facts{Topic: f.Topic, Event: f.Event}.subject()
	case f.Event != "":
		return "event " + f.Event + " of " + f.Topic
	}
	return f.Topic
}

var notInKey = regexp.MustCompile(`[^\w.-]+`)

// keyOf returns a name that AsyncAPI allows.
func keyOf(parts ...string) string {
	return notInKey.ReplaceAllString(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "."), "_")
}

const edited = "the file is not as contract.Check writes it: finish a merge, take the quotes off a number, or restore it: %w"

func load(file string) (*document, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var mark struct {
		Format int `yaml:"x-millrace"`
	}
	d := &document{text: text}
	switch err := yaml.Unmarshal(text, &mark); {
	case errors.As(err, new(*yaml.TypeError)):
		return nil, fmt.Errorf(edited, err)
	case err != nil:
		return nil, yamlconf.SyntaxError(filepath.Base(file), text, err)
	case mark.Format > format:
		return nil, errors.New("a later release of Millrace wrote this document: upgrade")
	case mark.Format != format:
		return nil, errors.New("contract.Check did not write this document, because it lacks x-millrace: restore it, or name another file")
	}
	if err := yaml.Unmarshal(text, d); err != nil {
		return nil, fmt.Errorf(edited, err)
	}
	for key, m := range d.Components.Messages {
		if m == nil || m.Facts.Topic == "" { // such as a saga's signal, which no user can change
			delete(d.Components.Messages, key)
		} else if m.Payload, err = link(m.Payload); err != nil {
			return nil, fmt.Errorf("message %s: %w", key, err)
		}
	}
	return d, nil
}

// sorted returns the keys of the messages.
func (d *document) sorted() []string { return slices.Sorted(maps.Keys(d.Components.Messages)) }

func (d *document) marshal() ([]byte, error) {
	flat := *d
	flat.Components.Messages = map[string]*message{}
	for key, m := range d.Components.Messages {
		flat.Components.Messages[key] = new(*m)
		flat.Components.Messages[key].Payload = flatten(m.Payload, "#/components/messages/"+key+"/payload")
	}
	text := bytes.NewBufferString("# Millrace's contract.Check writes this file. It keeps your changes to info and servers.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(flat), encoder.Close())
	return text.Bytes(), err
}

// sameYAML does not mind what a formatter, or Git on Windows, has done to the file.
func sameYAML(a, b []byte) bool {
	var x, y any
	return yaml.Unmarshal(a, &x) == nil && yaml.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
