// Package entries selects, groups and shows poison entries.
package entries

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/messages"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// Detail is a poison entry with its message.
type Detail struct {
	poison.Entry
	Attempts []poison.Attempt `json:"attempts"`
	// Message is as it arrived.
	Message *base.Message `json:"message"`
	// Corrected is the payload that a replay used instead, if any.
	Corrected *base.Text `json:"corrected,omitempty"`
	// ReplacedBy is the entry that the message got when it failed again after a replay, and Replaces is the link back.
	ReplacedBy int64 `json:"replaced_by,omitempty"`
	Replaces   int64 `json:"replaces,omitempty"`
	// Job is the one that replayed or discarded the entry, if any.
	Job int64 `json:"job,omitempty"`
	// Erased says that only the message's id is left: see [Admin.Erase].
	Erased bool `json:"erased,omitempty"`
	// Unsealed says that the payloads are the plaintext of sealed ones.
	Unsealed bool `json:"unsealed,omitempty"`
}

// Detail returns one poison entry, open or not.
func (a Admin) Detail(ctx context.Context, id int64) (Detail, error) { return a.detail(ctx, id, false) }

// Unseal is [Admin.Detail] with the plaintext of the entry's sealed payloads, once the audit log has recorded who took it.
// The plaintext is masked like any payload. Only a router's Admin has keys. If a payload does not open, the error is [ErrRefused].
func (a Admin) Unseal(ctx context.Context, id int64) (Detail, error) { return a.detail(ctx, id, true) }

// storedEntry is an entry with nothing hidden.
type storedEntry struct {
	tables.Entry
	tables.Body
}

func (e storedEntry) erased() bool { return e.State != tables.Open && e.Error == tables.ErasedText }

const erasedPayload = "the payload of entry %d has been erased"

func (a Admin) entry(ctx context.Context, id int64, unseal bool) (e storedEntry, err error) {
	if e.Entry, e.Body, err = poisonstore.Read(ctx, a.DB.Pool(), a.Config.Service, id); err != nil || !unseal {
		return e, base.Classify(err)
	} else if e.erased() {
		return e, base.NotFound(erasedPayload, id)
	}
	if e.Message.Payload, err = a.plaintext(ctx, e.Topic, e.Message.Payload); err == nil {
		e.Corrected, err = a.plaintext(ctx, e.Topic, e.Corrected)
	}
	if err != nil {
		return e, base.Refuse("unseal entry %d: %w", id, err)
	}
	return e, a.disclose(ctx, &base.Record{Action: "unseal", Target: fmt.Sprint("entry ", id)}, e.Ref())
}

// disclose records that an operator takes payloads. Without that record, they are not given.
func (a Admin) disclose(ctx context.Context, r *base.Record, taken ...base.Touched) error {
	if err := a.RecordOnly(ctx, r, taken...); err != nil {
		return fmt.Errorf("record the %s in the audit log, which needs the right to insert into it: %w", r.Action, err)
	}
	return nil
}

func (a Admin) detail(ctx context.Context, id int64, unseal bool) (Detail, error) {
	e, err := a.entry(ctx, id, unseal)
	if err != nil {
		return Detail{}, err
	}
	links, err := tables.Poison.Lineage(ctx, a.DB.Pool(), e.ID)
	d := Detail{
		Entry: a.ShowEntry(e.Entry), Attempts: append([]poison.Attempt{}, a.ShowAttempts(e.Attempts)...), Message: a.ShowMessage(e.Message),
		ReplacedBy: links.ReplacedBy, Replaces: links.Replaces, Job: links.Job, Erased: e.erased(), Unsealed: unseal,
	}
	if e.Corrected != nil {
		corrected, _ := a.ShowPayload(e.Corrected)
		d.Corrected = &corrected
	}
	return d, err
}

func (a Admin) plaintext(ctx context.Context, topic string, payload []byte) ([]byte, error) {
	if !seal.IsSealed(payload) {
		return payload, nil
	}
	plain, err := a.DB.Sealer.Open(ctx, topic, payload)
	return append([]byte{}, plain...), err // an empty correction is still a correction
}

// Export yields the selected entries whole, oldest first and one in memory at a time. It stops at the first error.
// The audit log records the entries, a hundred at a time, before they are yielded.
func (a Admin) Export(ctx context.Context, s Selection) iter.Seq2[Detail, error] {
	return func(yield func(Detail, error) bool) {
		r := base.Record{Action: "export"}
		for batch, err := range base.Chunks(Selected(ctx, a.Scope, s), 100) {
			if err == nil {
				r.Target = Target(s, batch[0])
				err = a.disclose(ctx, &r, base.Convert(batch, func(e poison.Entry) base.Touched { return base.Touched{Topic: e.Topic, ID: e.MessageID} })...)
			}
			if err != nil {
				yield(Detail{}, err)
				return
			}
			for _, brief := range batch { // one that is not found has just expired
				if e, err := a.Detail(ctx, brief.ID); !errors.Is(err, base.ErrNotFound) && (!yield(e, err) || err != nil) {
					return
				}
			}
		}
	}
}

// PayloadRef names a stored payload: that of a poison entry if Entry is set, and otherwise that of a message.
type PayloadRef struct {
	Entry int64
	// Corrected chooses the payload that the entry was replayed with.
	Corrected bool
	// Unseal asks for the plaintext of an entry's payload, as [Admin.Unseal] does.
	Unseal    bool
	Topic, ID string
}

// Download returns the message with that payload, once the audit log has recorded who took it.
// The payload is masked as everywhere else.
func (a Admin) Download(ctx context.Context, ref PayloadRef) (*base.Message, error) {
	give := func(msg *base.Message, target string, taken base.Touched) (*base.Message, error) {
		if err := a.disclose(ctx, &base.Record{Action: "download", Target: target}, taken); err != nil {
			return nil, err
		}
		return msg, nil
	}
	if ref.Entry == 0 {
		if ref.Corrected || ref.Unseal {
			return nil, base.Refuse("only a poison entry has a corrected payload, or can be unsealed: name the entry")
		}
		logs, err := messages.Admin(a).Trace(ctx, ref.ID)
		if i := slices.IndexFunc(logs, func(l messages.Log) bool { return l.Topic == ref.Topic && l.Message != nil }); i >= 0 {
			return give(logs[i].Message, fmt.Sprintf("message %q", ref.ID), base.Touched{Topic: ref.Topic, ID: logs[i].ID})
		}
		return nil, cmp.Or(err, base.NotFound("no copy of that message is left"))
	}
	e, err := a.entry(ctx, ref.Entry, ref.Unseal)
	target := fmt.Sprint("entry ", ref.Entry)
	switch {
	case err != nil || e.erased():
		return nil, cmp.Or(err, base.NotFound(erasedPayload, ref.Entry))
	case ref.Corrected && e.Corrected == nil:
		return nil, base.NotFound("entry %d has no corrected payload", ref.Entry)
	case ref.Corrected:
		e.Message.Payload, target = e.Corrected, target+", corrected"
	}
	return give(a.ShowMessage(e.Message), target, e.Ref())
}

// Correction returns what is to be stored for an entry's corrected payload, or refuses it.
func Correction(ctx context.Context, scope *base.Scope, id int64, payload []byte) ([]byte, error) {
	a := Admin{scope}
	e, err := a.entry(ctx, id, false)
	if err != nil {
		return nil, err
	}
	plain, err := a.plaintext(ctx, e.Topic, e.Message.Payload) // a damaged one can still be replaced
	if seal.LacksKey(err) && a.DB.Display != nil {
		return nil, base.Refuse("find out whether the payload of entry %d is masked: %w", id, err)
	}
	// A hook can hide text in any way, even by leaving it out, so no such correction is known to be whole.
	if _, byHook := a.ShowPayload(plain); byHook {
		return nil, base.Refuse("a redaction hook hides part of this payload, so a correction would lose that part: " +
			"replay it as it is, or correct it with `millrace poison replay --payload`")
	}
	if payload, err = poisonstore.Correction(ctx, a.DB, e.Entry, e.Message.Payload, payload); err != nil {
		return nil, base.Classify(err)
	}
	if len(payload) > a.Config.MaxPayload {
		return nil, base.Refuse("%w: the payload is %d bytes and the limit is %d", envelope.ErrInvalid, len(payload), a.Config.MaxPayload)
	}
	return payload, nil
}

// Indented lays out JSON with a value on each line. It returns other text as it is, and reports false.
func Indented(text string) (string, bool) {
	var indented bytes.Buffer
	// Deep nesting would grow without bound.
	if strings.Count(text, "[")+strings.Count(text, "{") >= 1000 || json.Indent(&indented, []byte(text), "", "  ") != nil {
		return text, false
	}
	return indented.String(), true
}

// Difference returns the lines that a correction removes and adds, marked "- " and "+ ", each after the unchanged line before it.
func Difference(original, corrected string) (lines []string) {
	original, _ = Indented(original)
	corrected, _ = Indented(corrected)
	old, next := strings.Split(original, "\n"), strings.Split(corrected, "\n")
	surplus := map[string]int{} // how much more often a line is in the rest of next than in the rest of old
	for _, line := range next {
		surplus[line]++
	}
	for _, line := range old {
		surplus[line]--
	}
	var before []string
	for len(old)+len(next) > 0 {
		switch {
		case len(old) > 0 && len(next) > 0 && old[0] == next[0]:
			before, old, next = []string{"  " + old[0]}, old[1:], next[1:]
		case len(next) == 0 || len(old) > 0 && (surplus[old[0]] < 0 || surplus[next[0]] <= 0):
			surplus[old[0]]++
			lines, before, old = append(append(lines, before...), "- "+old[0]), nil, old[1:]
		default:
			surplus[next[0]]--
			lines, before, next = append(append(lines, before...), "+ "+next[0]), nil, next[1:]
		}
	}
	return lines
}
