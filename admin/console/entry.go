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
	"github.com/millrace-go/millrace/internal/admin/entries"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/poison"
)

type entry struct {
	admin.Detail
	// Draft is a correction that was posted, if Editing is set. Problem says why it was refused, and Line is its line at fault.
	Draft, Problem, Line string
	Editing              bool
}

// Can says which actions the entry allows. One for a prepared message is settled, not replayed or discarded.
func (e entry) Can() admin.Choices {
	open, prepared := e.State == poison.Open, e.Reason == poison.Unresolved
	return admin.Choices{Settle: open && prepared, Resolve: open && !prepared}
}

// Download gives what the page shows. So it posts if the page has the plaintext.
func (e entry) Download(corrected string) []button {
	return []button{{"Download", "", link("payload", nil, "entry", e.ID, "corrected", corrected), e.Unsealed}}
}

func (e entry) page(status int) page {
	return page{template: "entry", Title: fmt.Sprint("Poison entry ", e.ID), Here: link("entry", nil, "entry", e.ID), Data: e, status: status}
}

func (v *visit) entry() (page, error) {
	e, err := v.admin.Detail(v.ctx, v.number.entry)
	return entry{Detail: e}.page(http.StatusOK), err
}

// unseal is a POST, so that no link or prefetch shows the plaintext.
func (v *visit) unseal() (page, error) {
	e, err := v.admin.As(v.operator).Unseal(v.ctx, v.number.entry)
	return entry{Detail: e}.page(http.StatusOK), err
}

// correct serves both Replay buttons of an entry, so that neither can lose an edit. With no edit it asks about a plain replay.
// Otherwise it shows the difference, and the answer to that comes here too.
func (v *visit) correct() (page, error) {
	e, err := v.admin.Detail(v.ctx, v.number.entry)
	if err == nil && e.Message.Sealed { // the draft is compared with the plaintext, and a refusal shows that again
		e, err = v.admin.As(v.operator).Unseal(v.ctx, e.ID)
	}
	if err != nil {
		return page{}, err
	}
	if !v.r.PostForm.Has("payload") {
		return page{}, problem{http.StatusBadRequest, "the form has no payload"}
	}
	// A browser sends every line break as CRLF.
	draft, here := strings.ReplaceAll(v.r.PostForm.Get("payload"), "\r\n", "\n"), link("entry", nil, "entry", e.ID)
	original := bodyOf(e.Message.Payload).Text
	if draft == original {
		return page{redirect: link("confirm", nil, "do", "replay", "entry", e.ID, "back", here)}, nil
	}
	syntax, broken := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(draft), new(json.RawMessage)))
	if broken && json.Valid([]byte(e.Message.Payload)) {
		number, column, line := locate(draft, int(syntax.Offset)-1)
		why := fmt.Sprintf("The original is JSON and this is not. Line %d, column %d: %s", number, column, syntax)
		return entry{e, draft, why, line, true}.page(http.StatusBadRequest), nil
	}
	edited := entry{Detail: e, Draft: draft, Editing: true}
	next := page{template: "correct", Title: "Replay with this correction?", Here: here, Data: correction{edited, entries.Difference(original, draft)}}
	switch v.get("answer") {
	case "edit":
		next = edited.page(http.StatusOK)
	case "replay":
		v.r.Form.Set("back", here)
		next, err = v.startJob(actions["replay"], append([]byte{}, draft...))
	default:
		_, err = v.admin.Replay(v.ctx, admin.Selection{IDs: []int64{e.ID}}, admin.Bulk{DryRun: true, Correction: append([]byte{}, draft...)})
	}
	if err != nil {
		edited.Problem = mask.Secrets(err.Error())
		return edited.page(statusOf(err)), nil
	}
	return next, nil
}

type correction struct {
	entry
	Difference []string
}

// locate returns the line that has a byte of text, and the byte's place. Both numbers count from 1.
func locate(text string, offset int) (number, column int, line string) {
	before := text[:max(0, offset)]
	start := strings.LastIndexByte(before, '\n') + 1
	line, _, _ = strings.Cut(text[start:], "\n")
	return strings.Count(before, "\n") + 1, utf8.RuneCountInString(before[start:]) + 1, line
}

// download gives the bytes of an entry's payload, or of a message's. They are exact unless a part is masked. A POST unseals them.
func (v *visit) download() (page, error) {
	ref := admin.PayloadRef{Entry: v.number.entry, Corrected: v.get("corrected") != "", Unseal: v.r.Method == http.MethodPost, Topic: v.get("topic"), ID: v.get("id")}
	msg, err := v.admin.As(v.operator).Download(v.ctx, ref)
	if err != nil {
		return page{}, err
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
	return page{}, nil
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
