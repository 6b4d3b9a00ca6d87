package admin

import (
	"encoding/json"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/poison"
)

// The functions here apply the store's redaction hooks. Whatever an Admin reads passes through them before it is
// returned, cut or searched, so a filter cannot be used to guess at hidden text.

// showError uses both hooks, because the error may have been stored before either was set.
func (a *Admin) showError(text string) string {
	return a.db.Display.Text(a.db.Redact.Text(text))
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

// showPayload reports whether the hook has hidden anything.
func (a *Admin) showPayload(payload Text) (shown Text, masked bool) {
	shown = Text(a.db.Display.Text(string(payload)))
	return shown, shown != payload
}

func (a *Admin) showMessage(m *Message) {
	m.Sealed = seal.IsSealed([]byte(m.Payload))
	m.Payload, m.Masked = a.showPayload(m.Payload)
	for name, value := range m.Metadata {
		switch name {
		case envelope.Key, envelope.Tag, envelope.Causation, envelope.Correlation: // like ids, these are how an operator finds a message
		default:
			m.Metadata[name] = Text(a.db.Display.Text(string(value)))
		}
	}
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
	shown := []byte(a.db.Display.Text(string(state)))
	if !json.Valid(shown) {
		shown, _ = json.Marshal(string(shown)) // a string always encodes
	}
	return shown
}

// checkCorrection refuses a correction that may have been made from a masked copy of the original.
// A hook can hide text in any way, even by leaving it out, so no correction of a masked payload is known to be whole.
func (a *Admin) checkCorrection(original, corrected Text) error {
	if _, masked := a.showPayload(original); masked {
		return refuse("part of this payload is masked here, so a correction would lose that part: " +
			"replay it as it is, or correct it with a config that has no redact.display")
	}
	// The copy may come from another program, which does mask.
	for _, mark := range []string{mask.Card, mask.Failed} {
		if strings.Count(string(corrected), mark) > strings.Count(string(original), mark) {
			return refuse("the correction contains %q, so it was made from a masked copy: start from the whole payload", mark)
		}
	}
	return nil
}
