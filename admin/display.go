package admin

import (
	"encoding/json"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// The functions here apply the store's masking. Whatever an Admin reads passes through them before it is
// returned, cut or searched, so a filter cannot be used to guess at hidden text.

// showError uses both hooks, because the error may have been stored before either was set.
func (a *Admin) showError(text string) string {
	text = a.db.Redact.Text(text)
	if !a.db.RawDisplay {
		text = mask.Secrets(text)
	}
	return a.db.Display.Text(text)
}

func (a *Admin) showAttempts(encoded []byte) []poison.Attempt {
	attempts := tables.DecodeAttempts[poison.Attempt](encoded)
	for i := range attempts {
		attempts[i].Error = a.showError(attempts[i].Error)
	}
	return attempts
}

func (a *Admin) showEntry(e tables.Entry) poison.Entry {
	return poison.Entry{
		ID: e.ID, State: poison.State(e.State), Handler: e.Handler, Topic: e.Topic, MessageID: e.MessageID, Key: e.Key, HoldsKey: e.Lane != 0,
		Reason: poison.Reason(e.Reason), Error: a.showError(e.Error), Size: e.Size, At: e.At, ResolvedAt: e.ResolvedAt,
	}
}

func (a *Admin) showAction(row tables.Action) Action {
	return Action{ID: row.ID, At: row.At, Actor: row.Actor, Action: row.Action, Target: a.showTarget(row.Target), Messages: row.Messages, MessageID: row.MessageID}
}

// showPayload reports whether the user's hook has hidden anything. Unlike a masked card, that cannot be put back.
func (a *Admin) showPayload(payload []byte) (shown Text, byHook bool) {
	text := string(payload)
	if !a.db.RawDisplay {
		text = mask.Payload(text)
	}
	hooked := a.db.Display.Text(text)
	return Text(hooked), hooked != text
}

func (a *Admin) showMessage(msg *message.Message) *Message {
	m := &Message{ID: Text(msg.UUID), Metadata: make(map[string]Text, len(msg.Metadata)), Sealed: seal.IsSealed(msg.Payload)}
	m.Payload, m.MaskedByHook = a.showPayload(msg.Payload)
	m.Masked = m.Payload != Text(msg.Payload)
	for name, value := range msg.Metadata {
		switch name {
		case envelope.Key, envelope.Tag, envelope.Causation, envelope.Correlation: // like ids, these are how an operator finds a message
		default:
			if !a.db.RawDisplay {
				value = mask.Named(name, value) // the name can tell a card from an order number, or a token from a word
			}
			value = a.db.Display.Text(value)
		}
		m.Metadata[name] = Text(value)
	}
	return m
}

// showTarget cleans the part of an error by which an operator has selected entries: see [Selection.String].
func (a *Admin) showTarget(target string) string {
	if before, text, found := strings.Cut(target, `error "`); found {
		return before + `error "` + a.showError(text)
	}
	return target
}

// showState returns a saga's state as one JSON string, if the hook has left it no longer JSON.
func (a *Admin) showState(state json.RawMessage) json.RawMessage {
	text, _ := a.showPayload(state)
	shown := []byte(text)
	if !json.Valid(shown) {
		shown, _ = json.Marshal(string(shown)) // a string always encodes
	}
	return shown
}
