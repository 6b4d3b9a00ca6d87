// Package entries selects, groups and shows poison entries.
package entries

import (
	"context"
	"errors"
	"fmt"
	"iter"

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
}

// Detail returns one poison entry, open or not.
func (a Admin) Detail(ctx context.Context, id int64) (Detail, error) {
	e, err := a.entry(ctx, id)
	if err != nil {
		return Detail{}, err
	}
	return a.showDetail(ctx, e)
}

// storedEntry is an entry with nothing hidden.
type storedEntry struct {
	tables.Entry
	tables.Body
}

func (e storedEntry) erased() bool { return e.State != tables.Open && e.Error == tables.ErasedText }

func (a Admin) entry(ctx context.Context, id int64) (e storedEntry, err error) {
	e.Entry, e.Body, err = poisonstore.Read(ctx, a.DB.Pool(), a.Config.Service, id)
	return e, base.Classify(err)
}

// unerased is [Admin.entry] for a caller that needs the payload.
func (a Admin) unerased(ctx context.Context, id int64) (storedEntry, error) {
	e, err := a.entry(ctx, id)
	if err == nil && e.erased() {
		err = base.NotFound("the payload of entry %d has been erased", id)
	}
	return e, err
}

func (a Admin) showDetail(ctx context.Context, e storedEntry) (Detail, error) {
	links, err := tables.Poison.Lineage(ctx, a.DB.Pool(), e.ID)
	d := Detail{
		Entry: a.ShowEntry(e.Entry), Attempts: append([]poison.Attempt{}, a.ShowAttempts(e.Attempts)...), Message: a.ShowMessage(e.Message),
		ReplacedBy: links.ReplacedBy, Replaces: links.Replaces, Job: links.Job, Erased: e.erased(),
	}
	if e.Corrected != nil {
		corrected, _ := a.ShowPayload(e.Corrected)
		d.Corrected = &corrected
	}
	return d, err
}

// Unseal is [Admin.Detail] with the plaintext of the entry's sealed payloads, once the audit log has recorded who took it.
// The plaintext is masked like any payload. Only a router's Admin has keys. If a payload does not open, the error is [ErrRefused].
func (a Admin) Unseal(ctx context.Context, id int64) (Detail, error) {
	e, err := a.unerased(ctx, id)
	if err != nil {
		return Detail{}, err
	}
	if e.Message.Payload, err = a.plaintext(ctx, e.Topic, e.Message.Payload); err == nil {
		e.Corrected, err = a.plaintext(ctx, e.Topic, e.Corrected)
	}
	if err != nil {
		return Detail{}, base.Refuse("unseal entry %d: %w", id, err)
	}
	if err := a.RecordOnly(ctx, &base.Record{Action: "unseal", Target: fmt.Sprint("entry ", id)}, e.Ref()); err != nil {
		return Detail{}, fmt.Errorf("record the unsealing in the audit log: %w", err)
	}
	return a.showDetail(ctx, e)
}

func (a Admin) plaintext(ctx context.Context, topic string, payload []byte) ([]byte, error) {
	if !seal.IsSealed(payload) {
		return payload, nil
	}
	plain, err := a.DB.Sealer.Open(ctx, topic, payload)
	return append([]byte{}, plain...), err // an empty correction is still a correction
}

// Export yields the selected entries whole, oldest first and one in memory at a time. It stops at the first error.
func (a Admin) Export(ctx context.Context, s Selection) iter.Seq2[Detail, error] {
	return func(yield func(Detail, error) bool) {
		for brief, err := range Selected(ctx, a.Scope, s) {
			var e Detail
			if err == nil {
				if e, err = a.Detail(ctx, brief.ID); errors.Is(err, base.ErrNotFound) {
					continue // it has just expired
				}
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// PayloadRef names a stored payload: that of a poison entry if Entry is set, and otherwise that of a message.
type PayloadRef struct {
	Entry int64
	// Corrected chooses the payload that the entry was replayed with.
	Corrected bool
	Topic, ID string
}

// Download returns the message with that payload, once the audit log has recorded who took it.
// The payload is masked as everywhere else.
func (a Admin) Download(ctx context.Context, ref PayloadRef) (*base.Message, error) {
	read, r := a.messagePayload, base.Record{Action: "download", Target: fmt.Sprintf("message %q", ref.ID)}
	if ref.Entry != 0 {
		read, r.Target = a.entryPayload, fmt.Sprint("entry ", ref.Entry)
	}
	if ref.Corrected {
		r.Target += ", corrected"
	}
	msg, taken, err := read(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := a.RecordOnly(ctx, &r, taken); err != nil {
		return nil, fmt.Errorf("record the download in the audit log, which needs the right to insert into it: %w", err)
	}
	return msg, nil
}

func (a Admin) entryPayload(ctx context.Context, ref PayloadRef) (*base.Message, base.Touched, error) {
	e, err := a.unerased(ctx, ref.Entry)
	switch {
	case err != nil:
		return nil, base.Touched{}, err
	case ref.Corrected && e.Corrected == nil:
		return nil, base.Touched{}, base.NotFound("entry %d has no corrected payload", ref.Entry)
	case ref.Corrected:
		e.Message.Payload = e.Corrected
	}
	return a.ShowMessage(e.Message), e.Ref(), nil
}

func (a Admin) messagePayload(ctx context.Context, ref PayloadRef) (*base.Message, base.Touched, error) {
	if ref.Corrected {
		return nil, base.Touched{}, base.Refuse("only a poison entry has a corrected payload: name the entry")
	}
	logs, err := messages.Admin(a).Trace(ctx, ref.ID)
	if err != nil {
		return nil, base.Touched{}, err
	}
	for _, log := range logs {
		if log.Topic == ref.Topic && log.Message != nil {
			return log.Message, base.Touched{Topic: log.Topic, ID: log.ID}, nil
		}
	}
	return nil, base.Touched{}, base.NotFound("no copy of that message is left")
}

// Correction returns what is to be stored for an entry's corrected payload, or refuses it.
func Correction(ctx context.Context, scope *base.Scope, id int64, payload []byte) ([]byte, error) {
	a := Admin{scope}
	e, err := a.entry(ctx, id)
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
