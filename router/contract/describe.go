package contract

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/wire"
)

// A builder makes the document of the code as it is now.
type builder struct {
	*document
	service string
	// named has what each key stands for, because two names can give one key.
	named   map[string]string
	mistake error
}

func describe(service string, db *instance.Instance, published []Topic) (*document, error) {
	uses, err := usesOf(db, published)
	if err != nil {
		return nil, err
	}
	b := builder{service: service, named: map[string]string{}, document: &document{
		AsyncAPI: "3.0.0", Format: format, Info: map[string]any{"title": service, "version": "1"},
		Channels: map[string]*channel{}, Operations: map[string]*operation{},
	}}
	b.Components.Messages = map[string]*message{}
	for _, use := range uses {
		b.mistake = cmp.Or(b.mistake, checkUpcasters(use.Message))
		b.add(use)
	}
	return b.document, b.mistake
}

// usesOf returns one use for each message of each registration. Answers and replies come last, because they belong to the others.
func usesOf(db *instance.Instance, published []Topic) (split []catalog.Use, _ error) {
	uses := db.Catalog.Uses()
	for _, topic := range published {
		m := topic.Describe()
		if uses = append(uses, catalog.Use{Message: m, Role: catalog.Sends}); m.Answer != nil {
			uses = append(uses, catalog.Use{Message: *m.Answer, Role: catalog.ReceivesAnswer})
		}
	}
	if len(uses) == 0 {
		return nil, errors.New("there is nothing to check: register the handlers first, and pass the topics that the service publishes")
	}
	var all catalog.Catalog
	types := map[string][]reflect.Type{} // those of each topic that is no stream
	for _, use := range uses {
		if err := cmp.Or(use.Mistake, all.Add(use)); err != nil {
			return nil, err
		}
		if typ := catalog.Particular(use.Type); typ != nil && use.Role <= catalog.Receives && use.Event == "" && !slices.Contains(types[use.Topic], typ) {
			types[use.Topic] = append(types[use.Topic], typ)
		}
	}
	for _, use := range withTypes(uses) {
		use.Sealed = use.Sealed || db.Sealer.Seals(use.Topic)
		if use.Event != "" || use.Tags == nil || len(types[use.Topic]) < 2 {
			split = append(split, use)
			continue
		}
		for _, use.Event = range use.Tags { // each tag has a type of its own, as in a stream
			split = append(split, use)
		}
	}
	slices.SortStableFunc(split, func(a, b catalog.Use) int { return cmp.Compare(a.Role, b.Role) })
	return split, nil
}

// withTypes lets a use that takes any payload, such as a raw handler, stand for the types that other uses give its topic.
func withTypes(uses []catalog.Use) (typed []catalog.Use) {
	for _, use := range uses {
		before := len(typed)
		for _, other := range uses {
			if catalog.Particular(use.Type) == nil && catalog.Particular(other.Type) != nil && max(use.Role, other.Role) <= catalog.Receives &&
				use.Topic == other.Topic && (use.Event == "" || use.Event == other.Event) {
				typed = append(typed, catalog.Use{Message: other.Message, Role: use.Role, By: use.By, Tags: other.Tags})
			}
		}
		if len(typed) == before {
			typed = append(typed, use)
		}
	}
	return typed
}

func (b *builder) add(use catalog.Use) {
	sagaTopic, answerTopic := envelope.SagaTopic(b.service, use.By), envelope.AnswerTopic(b.service)
	switch use.Role {
	case catalog.Sends:
		b.operation("send", use.Topic, keyOf("send", use.Topic, use.Event), b.message(use, use.Version))
	case catalog.Receives:
		switch name := keyOf("receive", use.By); {
		case use.Type == nil && use.Topic == sagaTopic:
			b.operation("receive", use.Topic, name, b.signal())
		case use.Type == nil && use.Topic == answerTopic:
			b.operation("receive", use.Topic, name, b.refusal())
		default:
			b.operation("receive", use.Topic, name, b.versions(use)...)
		}
	case catalog.ReceivesAnswer:
		answers := append(b.versions(use), b.refusal())
		b.operation("receive", answerTopic, "receive.answers", answers...)
		b.Operations[keyOf("send", use.Topic, use.Event)].Reply = b.reply(keyOf(answerTopic), answers)
	case catalog.SendsAnswer:
		key := b.key("answers_", "the answers to other services")
		if b.Channels[key] == nil {
			b.Channels[key] = &channel{
				Address: new(envelope.AnswerTopic("{service}")), Messages: map[string]ref{},
				Parameters: map[string]parameter{"service": {"The service that asked, from the header " + envelope.Request + "."}},
			}
		}
		answers := b.reply(key, []string{b.message(use, use.Version), b.refusal()})
		if op := b.Operations[keyOf("receive", use.By)]; op != nil {
			op.Reply = answers
		}
	case catalog.ReceivesReply:
		replies := append(b.versions(use), b.signal())
		b.operation("receive", sagaTopic, keyOf("receive", use.By), replies...)
		b.Channels[keyOf(sagaTopic)].Description = "The replies to saga " + use.By + ". " + repliesHold
		b.Operations[keyOf("send", use.Topic, use.Event)].Reply = b.reply(keyOf(sagaTopic), replies)
	case catalog.SendsReply:
		key := keyOf("replies", use.By)
		b.Channels[key] = &channel{Description: "The replies of action " + use.By + ". " + repliesHold, Messages: map[string]ref{}}
		for name, replies := range map[string][]string{use.By: {b.message(use, use.Version), b.signal()}, use.By + ".undo": {b.signal()}} {
			if op := b.Operations[keyOf("receive", name)]; op != nil {
				op.Reply = b.reply(key, replies)
				op.Reply.Address = map[string]string{"location": "$message.header#/" + envelope.SagaReplyTo}
			}
		}
	case catalog.KeepsState:
		// Only the last one counts, because Saga.Version follows saga.New.
		maps.DeleteFunc(b.Components.Messages, func(_ string, m *message) bool { return m.Facts.State && m.Facts.Topic == use.Topic })
		b.versions(use)
	}
}

const repliesHold = "The reply to a command that is done holds the command, as the participant left it."

func (b *builder) key(key, what string) string {
	if first := cmp.Or(b.named[key], what); first != what {
		b.mistake = cmp.Or(b.mistake, fmt.Errorf("%s and %s would both be %s in the document: rename one", first, what, key))
	}
	b.named[key] = what
	return key
}

func (b *builder) operation(action, topic, name string, messages ...string) {
	key := b.key(keyOf(topic), "topic "+topic)
	if b.Channels[key] == nil {
		b.Channels[key] = &channel{Address: &topic, Messages: map[string]ref{}}
	}
	for b.Operations[name] != nil && b.Operations[name].Channel.To != "#/channels/"+key {
		name += "_"
	}
	if b.Operations[name] == nil {
		b.Operations[name] = &operation{Action: action, Channel: ref{"#/channels/" + key}}
	}
	op := b.Operations[name]
	op.Messages = b.carry(key, op.Messages, messages)
}

func (b *builder) reply(channel string, messages []string) *reply {
	return &reply{Channel: ref{"#/channels/" + channel}, Messages: b.carry(channel, nil, messages)}
}

// carry adds messages to a channel, and to a list of references into it.
func (b *builder) carry(channel string, refs []ref, messages []string) []ref {
	for _, key := range messages {
		b.Channels[channel].Messages[key] = ref{"#/components/messages/" + key}
		refs = append(refs, ref{"#/channels/" + channel + "/messages/" + key})
	}
	slices.SortFunc(refs, func(a, b ref) int { return cmp.Compare(a.To, b.To) })
	return slices.Compact(refs)
}

func (b *builder) versions(use catalog.Use) (keys []string) {
	for version := oldest(use.Message); version <= use.Version; version++ {
		keys = append(keys, b.message(use, version))
	}
	return keys
}

func oldest(m catalog.Message) int { return m.Version - len(m.Upcasters) }

// message adds one version, and returns its key.
func (b *builder) message(use catalog.Use, version int) string {
	if version == use.Version && len(use.Upcasters) > 0 && use.Role != catalog.Receives {
		for older := oldest(use.Message); older < version; older++ { // a publisher, too, must show that it has the upcasters
			b.message(use, older)
		}
	}
	m := messageOf(use.Message, version)
	m.Facts.Sent = !m.upcast && use.Role != catalog.Receives && use.Role != catalog.ReceivesReply && use.Role != catalog.ReceivesAnswer
	name := use.Event
	switch use.Role {
	case catalog.SendsAnswer, catalog.ReceivesAnswer:
		m.Name, m.Facts.Answer, name = m.Name+".answer", true, keyOf(use.Event, "answer")
		if m.Headers != nil { // an answer has no tag
			delete(m.Headers.Properties, envelope.Tag)
		}
	case catalog.KeepsState:
		m.Name, m.Summary, m.Headers = use.By, "The state of saga "+use.By+". It is stored, and never sent.", nil
		m.Facts.State, m.Facts.Sent, m.Facts.Sealed, name = true, false, false, "state"
	}
	key := b.key(keyOf(use.Topic, name, fmt.Sprint("v", version)), m.Facts.subject())
	first := b.Components.Messages[key]
	if first == nil {
		b.Components.Messages[key] = m
		return key
	}
	sent := m.Facts.Sent || first.Facts.Sent
	if first.upcast || first.Payload == nil && m.Payload != nil && !m.upcast {
		*first = *m
	}
	first.Facts.Sent = sent
	return key
}

func messageOf(c catalog.Message, version int) *message {
	m := &message{
		Name: cmp.Or(c.Event, c.Topic), ContentType: c.ContentType, upcast: version < c.Version,
		Facts: facts{Topic: c.Topic, Event: c.Event, Version: version, Sealed: c.Sealed, CloudEvents: c.CloudEvents},
	}
	switch {
	case m.upcast:
		m.ContentType = ""
		if from, _ := codec.UpcastTypes(c.Upcasters[version-oldest(c)]); from != nil {
			m.ContentType, m.Payload = "application/json", codec.SchemaOf(from)
		}
	case c.JSON:
		m.Payload = codec.SchemaOf(c.Type)
	case wire.Encoding(c.ContentType) == wire.Protobuf:
		m.Payload = protobufSchema(c.Type)
	}

	fixed := map[string]header{}
	if c.Event != "" {
		fixed[envelope.Tag] = header{Type: "string", Enum: []string{c.Event}}
	}
	if version > 1 {
		fixed[envelope.Version] = header{Type: "string", Enum: []string{strconv.Itoa(version)}}
	}
	if len(fixed) > 0 {
		m.Headers = &headers{"object", fixed}
	}
	switch {
	case c.Sealed:
		m.Summary = "The payload is sealed. This describes its plaintext."
	case c.CloudEvents != nil:
		m.Summary = "A CloudEvent. This describes its data."
	}
	return m
}

func (b *builder) signal() string {
	const key = "saga.signal"
	b.Components.Messages[key] = &message{
		Name: key, Summary: "A refusal, or the reply to an undo. It has no payload.",
		Headers: &headers{"object", map[string]header{
			envelope.SagaCall:   {Type: "string", Description: "As in the command or the undo."},
			envelope.SagaEvent:  {Type: "string", Enum: []string{envelope.SagaDone, envelope.SagaRefused}},
			envelope.SagaReason: {Type: "string", Description: "Why the participant refused."},
		}},
	}
	return key
}

func (b *builder) refusal() string {
	const key = "request.refusal"
	b.Components.Messages[key] = &message{
		Name: key, Summary: "The answer that says no. Its payload is the reason.", Payload: text,
		Headers: &headers{"object", map[string]header{
			envelope.Request: {Type: "string", Description: "As in the request."},
			envelope.Refused: {Type: "string", Enum: []string{"1"}},
		}},
	}
	return key
}
