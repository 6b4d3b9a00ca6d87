package admin

import (
	"encoding/json"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/poison"
)

// The functions here apply the store's masking. Whatever an Admin reads passes through them before it is
// returned, cut or searched, so a filter cannot be used to guess at hidden text.

// showError uses both hooks, because the error may have been stored before either was set.
func (a *Admin) showError(text string) string {
	return a.showText(a.db.Redact.Text(text))
}

func (a *Admin) showText(text string) string {
	if !a.db.RawDisplay {
		text = mask.Secrets(text)
	}
	return a.db.Display.Text(text)
}

func (a *Admin) showAttempts(attempts []poison.Attempt) {
	for i := range attempts {
		attempts[i].Error = a.showError(attempts[i].Error)
	}
}

func (a *Admin) showFailures(f *Failures) {
	a.showAttempts(f.Attempts)
	for i := range f.Poison {
		f.Poison[i].Error = a.showError(f.Poison[i].Error)
	}
}

// showPayload reports whether the user's hook has hidden anything. Unlike a masked card, that cannot be put back.
func (a *Admin) showPayload(payload Text) (shown Text, byHook bool) {
	text := string(payload)
	if !a.db.RawDisplay {
		text = mask.Payload(text)
	}
	hooked := a.db.Display.Text(text)
	return Text(hooked), hooked != text
}

func (a *Admin) showMessage(m *Message) {
	m.Sealed = seal.IsSealed([]byte(m.Payload))
	stored := m.Payload
	m.Payload, m.MaskedByHook = a.showPayload(stored)
	m.Masked = m.Payload != stored
	for name, value := range m.Metadata {
		switch name {
		case envelope.Key, envelope.Tag, envelope.Causation, envelope.Correlation: // like ids, these are how an operator finds a message
		default:
			m.Metadata[name] = Text(a.showHeader(name, string(value)))
		}
	}
}

// showHeader masks a value with its name before it, because the name can tell a card from an order number, or a token from a word.
func (a *Admin) showHeader(name, value string) string {
	if !a.db.RawDisplay {
		value = mask.Named(name, value)
	}
	return a.db.Display.Text(value)
}

func (a *Admin) showDetail(d *Detail) {
	d.Error = a.showError(d.Error)
	a.showAttempts(d.Attempts)
	if a.showMessage(d.Message); d.Corrected != nil {
		*d.Corrected, _ = a.showPayload(*d.Corrected)
	}
}

func (a *Admin) showLog(l *Log) {
	if l.Message != nil {
		a.showMessage(l.Message)
	}
	for i := range l.Corrections {
		l.Corrections[i].Payload, _ = a.showPayload(l.Corrections[i].Payload)
	}
	a.showFailures(&l.Failures)
	for i := range l.Handlers {
		a.showFailures(&l.Handlers[i].Failures)
	}
	for i := range l.Actions {
		l.Actions[i].Target = a.showTarget(l.Actions[i].Target)
	}
}

// showTarget cleans the part of an error by which an operator has selected entries: see [Selection.String].
func (a *Admin) showTarget(target string) string {
	if before, text, found := strings.Cut(target, `error "`); found {
		return before + `error "` + a.showError(text)
	}
	return target
}

// showStatus leaves out sagas and schedules, which are cleaned where they are read.
func (a *Admin) showStatus(s *Status) {
	texts := []*string{&s.BrokerError, &s.Outbox.LastError}
	for i := range s.Topics {
		texts = append(texts, &s.Topics[i].LastError)
	}
	for i := range s.Handlers {
		h := &s.Handlers[i]
		if texts = append(texts, &h.LastError, &h.SubscribeError); h.Breaker != nil {
			texts = append(texts, &h.Breaker.Error)
		}
		if h.Backfill != nil {
			texts = append(texts, &h.Backfill.Error)
		}
	}
	for _, text := range texts {
		*text = a.showError(*text)
	}
}

// showState returns a saga's state as one JSON string, if the hook has left it no longer JSON.
func (a *Admin) showState(state json.RawMessage) json.RawMessage {
	text, _ := a.showPayload(Text(state))
	shown := []byte(text)
	if !json.Valid(shown) {
		shown, _ = json.Marshal(string(shown)) // a string always encodes
	}
	return shown
}

// checkCorrection refuses to correct a payload of which the user's hook hides a part.
// A hook can hide text in any way, even by leaving it out, so no such correction is known to be whole.
func (a *Admin) checkCorrection(original Text) error {
	if _, byHook := a.showPayload(original); byHook {
		return refuse("a redaction hook hides part of this payload, so a correction would lose that part: " +
			"replay it as it is, or correct it with `millrace poison replay --payload`")
	}
	return nil
}
