package base

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// The functions here apply the store's masking. Whatever an Admin reads passes through them before it is
// returned, cut or searched, so a filter cannot be used to guess at hidden text.

// ShowError uses both hooks, because the error may have been stored before either was set.
func (a *Scope) ShowError(text string) string {
	text = a.DB.Redact.Text(text)
	if !a.DB.RawDisplay {
		text = mask.Secrets(text)
	}
	return a.DB.Display.Text(text)
}

// ShowAttempts decodes attempts, and masks their errors.
func (a *Scope) ShowAttempts(encoded []byte) []poison.Attempt {
	attempts := tables.DecodeAttempts[poison.Attempt](encoded)
	for i := range attempts {
		attempts[i].Error = a.ShowError(attempts[i].Error)
	}
	return attempts
}

// ShowEntry masks the entry's error.
func (a *Scope) ShowEntry(e tables.Entry) poison.Entry {
	e.Error = a.ShowError(e.Error)
	return poison.EntryOf(e)
}

// ShowPayload reports whether the user's hook has hidden anything. Unlike a masked card, that cannot be put back.
func (a *Scope) ShowPayload(payload []byte) (shown Text, byHook bool) {
	text := string(payload)
	if !a.DB.RawDisplay {
		text = mask.Payload(text)
	}
	hooked := a.DB.Display.Text(text)
	return Text(hooked), hooked != text
}

// ShowMessage masks the payload and the metadata.
func (a *Scope) ShowMessage(msg *message.Message) *Message {
	m := &Message{ID: Text(msg.UUID), Metadata: make(map[string]Text, len(msg.Metadata)), Sealed: seal.IsSealed(msg.Payload), call: msg.Metadata[envelope.SagaCall]}
	m.Payload, m.MaskedByHook = a.ShowPayload(msg.Payload)
	m.Masked = m.Payload != Text(msg.Payload)
	for name, value := range msg.Metadata {
		switch name {
		case envelope.Key, envelope.Tag, envelope.Causation, envelope.Correlation: // like ids, these are how an operator finds a message
		default:
			if !a.DB.RawDisplay {
				value = mask.Named(name, value) // the name can tell a card from an order number, or a token from a word
			}
			value = a.DB.Display.Text(value)
		}
		m.Metadata[name] = Text(value)
	}
	return m
}

// ShowTarget cleans the part of an error by which an operator has selected entries: see [Selection.String].
func (a *Scope) ShowTarget(target string) string {
	for _, filter := range []string{`error "`, `words "`} {
		if before, text, found := strings.Cut(target, filter); found {
			return before + filter + a.ShowError(text)
		}
	}
	return target
}

// ShowState returns a saga's state as one JSON string, if the hook has left it no longer JSON.
func (a *Scope) ShowState(state json.RawMessage) json.RawMessage {
	text, _ := a.ShowPayload(state)
	shown := []byte(text)
	if !json.Valid(shown) {
		shown, _ = json.Marshal(string(shown)) // a string always encodes
	}
	return shown
}

// Message is a whole message.
type Message struct {
	ID       Text            `json:"id"`
	Metadata map[string]Text `json:"metadata"`
	Payload  Text            `json:"payload"`
	// Masked says that a part of Payload is hidden.
	Masked bool `json:"masked,omitempty"`
	// MaskedByHook says that the program's own hook has hidden a part, so that [Admin.ReplayCorrected] refuses.
	MaskedByHook bool `json:"-"`
	// Sealed says that Payload is ciphertext. See [Admin.Unseal].
	Sealed bool `json:"sealed,omitempty"`

	call string
}

// CallOf returns the saga's call that a message has, or the zero one. Its token is masked in the metadata.
func CallOf(m *Message) envelope.Call {
	call, _ := envelope.ParseCall(m.call)
	return call
}

// Text is bytes that are usually text. In JSON it is a string if it is UTF-8, and otherwise
// {"base64": "…"}, so that no byte is lost.
type Text string

type binary struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements [json.Marshaler].
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(binary{[]byte(t)})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Text) UnmarshalJSON(data []byte) error {
	var b binary
	if json.Unmarshal(data, &b) != nil {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(b.Base64)
	return nil
}
