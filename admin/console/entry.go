package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/poison"
)

type entry struct {
	admin.Detail
	// Draft is a correction that was refused, and Problem the reason. Line is the draft's line at fault, if one is.
	Draft, Problem, Line string
}

// Can says which actions the entry allows. One for a prepared message is settled, not replayed or discarded.
func (e entry) Can() admin.Choices {
	open, prepared := e.State == poison.Open, e.Reason == poison.Unresolved
	return admin.Choices{Settle: open && prepared, Resolve: open && !prepared}
}

func (v *visit) readEntry() (admin.Detail, error) {
	id, err := v.number("entry")
	if err != nil {
		return admin.Detail{}, err
	}
	return v.admin.Detail(v.r.Context(), id)
}

func (v *visit) showEntry(e entry, status int) error {
	return v.show("entry", page{Title: fmt.Sprint("Poison entry ", e.ID), Here: link("entry", nil, "entry", e.ID), Data: e, status: status})
}

func (v *visit) entry() error {
	e, err := v.readEntry()
	if err != nil {
		return err
	}
	return v.showEntry(entry{Detail: e}, http.StatusOK)
}

// unseal is a POST, so that no link or prefetch shows the plaintext.
func (v *visit) unseal() error {
	id, err := v.number("entry")
	if err != nil {
		return err
	}
	e, err := v.admin.As(v.operator).Unseal(v.r.Context(), id)
	if err != nil {
		return err
	}
	return v.showEntry(entry{Detail: e}, http.StatusOK)
}

// correct serves both Replay buttons of an entry, so that neither can lose an edit. With no edit it asks about a plain replay.
func (v *visit) correct() error {
	e, err := v.readEntry()
	if err == nil && e.Message.Sealed { // the draft is compared with the plaintext, and a refusal shows that again
		e, err = v.admin.As(v.operator).Unseal(v.r.Context(), e.ID)
	}
	if err != nil {
		return err
	}
	if !v.r.PostForm.Has("payload") {
		return problem{http.StatusBadRequest, "the form has no payload"}
	}
	// A browser sends every line break as CRLF.
	draft, here := strings.ReplaceAll(v.r.PostForm.Get("payload"), "\r\n", "\n"), link("entry", nil, "entry", e.ID)
	if draft == bodyOf(e.Message.Payload).Text {
		return v.redirect(link("confirm", nil, "do", "replay", "entry", e.ID, "back", here))
	}
	syntax, broken := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(draft), new(json.RawMessage)))
	if broken && json.Valid([]byte(e.Message.Payload)) {
		number, column, line := locate(draft, int(syntax.Offset)-1)
		why := fmt.Sprintf("The original is JSON and this is not. Line %d, column %d: %s", number, column, syntax)
		return v.showEntry(entry{e, draft, why, line}, http.StatusBadRequest)
	}
	if err := v.admin.As(v.operator).ReplayCorrected(v.r.Context(), e.ID, []byte(draft)); err != nil {
		return v.showEntry(entry{Detail: e, Draft: draft, Problem: mask.Secrets(err.Error())}, statusOf(err))
	}
	return v.announce(here, notice{Tone: "good", Text: "Replayed message " + e.MessageID + " with the corrected payload."})
}

// locate returns the line that has a byte of text, and the byte's place. Both numbers count from 1.
func locate(text string, offset int) (number, column int, line string) {
	before := text[:max(0, offset)]
	start := strings.LastIndexByte(before, '\n') + 1
	line, _, _ = strings.Cut(text[start:], "\n")
	return strings.Count(before, "\n") + 1, utf8.RuneCountInString(before[start:]) + 1, line
}

// download gives the bytes of an entry's payload, or of a message's. They are exact unless a part is masked.
func (v *visit) download() error {
	id, err := v.number("entry")
	if err != nil {
		return err
	}
	ref := admin.PayloadRef{Entry: id, Corrected: v.get("corrected") != "", Topic: v.get("topic"), ID: v.get("id")}
	msg, err := v.admin.As(v.operator).Download(v.r.Context(), ref)
	if err != nil {
		return err
	}
	var suffix string
	if ref.Corrected {
		suffix = "-corrected"
	}
	if msg.Masked {
		suffix += "-masked"
	}
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": fileName(msg, suffix)}))
	_, _ = v.w.Write([]byte(msg.Payload)) // the browser has left
	return nil
}

var notInFileNames = regexp.MustCompile(`[^\pL\pN_-]+`)

func fileName(msg *admin.Message, suffix string) string {
	name := cmp.Or(strings.Trim(notInFileNames.ReplaceAllString(envelope.Clip(string(msg.ID), 100), "-"), "-"), "payload") + suffix
	switch {
	case !utf8.ValidString(string(msg.Payload)):
		return name + ".bin"
	case json.Valid([]byte(msg.Payload)):
		return name + ".json"
	}
	return name + ".txt"
}
