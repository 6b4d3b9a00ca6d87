package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Detail is a poison entry with its message.
type Detail struct {
	poison.Entry
	Attempts []poison.Attempt `json:"attempts"`
	// Message is as it arrived.
	Message *Message `json:"message"`
	// Corrected is the payload that a replay used instead, if any.
	Corrected *Text `json:"corrected,omitempty"`
	// ReplacedBy is the entry that the message got when it failed again after a replay, and Replaces is the link back.
	ReplacedBy int64 `json:"replaced_by,omitempty"`
	Replaces   int64 `json:"replaces,omitempty"`
	// Job is the one that replayed or discarded the entry, if any.
	Job int64 `json:"job,omitempty"`
	// Erased says that only the message's id is left: see [Admin.Erase].
	Erased bool `json:"erased,omitempty"`
}

// Detail returns one poison entry, open or not.
func (a *Admin) Detail(ctx context.Context, id int64) (Detail, error) {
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

func (a *Admin) entry(ctx context.Context, id int64) (e storedEntry, err error) {
	e.Entry, e.Body, err = poisonstore.Read(ctx, a.db.Pool(), a.cfg.Service, id)
	return e, classify(err)
}

// unerased is [Admin.entry] for a caller that needs the payload.
func (a *Admin) unerased(ctx context.Context, id int64) (storedEntry, error) {
	e, err := a.entry(ctx, id)
	if err == nil && e.erased() {
		err = notFound("the payload of entry %d has been erased", id)
	}
	return e, err
}

func (a *Admin) showDetail(ctx context.Context, e storedEntry) (Detail, error) {
	links, err := tables.Poison.Lineage(ctx, a.db.Pool(), e.ID)
	d := Detail{
		Entry: a.showEntry(e.Entry), Attempts: append([]poison.Attempt{}, a.showAttempts(e.Attempts)...), Message: a.showMessage(e.Message),
		ReplacedBy: links.ReplacedBy, Replaces: links.Replaces, Job: links.Job, Erased: e.erased(),
	}
	if e.Corrected != nil {
		corrected, _ := a.showPayload(e.Corrected)
		d.Corrected = &corrected
	}
	return d, err
}

// Unseal is [Admin.Detail] with the plaintext of the entry's sealed payloads, once the audit log has recorded who took it.
// The plaintext is masked like any payload. Only a router's Admin has keys. If a payload does not open, the error is [ErrRefused].
func (a *Admin) Unseal(ctx context.Context, id int64) (Detail, error) {
	e, err := a.unerased(ctx, id)
	if err != nil {
		return Detail{}, err
	}
	if e.Message.Payload, err = a.plaintext(ctx, e.Topic, e.Message.Payload); err == nil {
		e.Corrected, err = a.plaintext(ctx, e.Topic, e.Corrected)
	}
	if err != nil {
		return Detail{}, refuse("unseal entry %d: %w", id, err)
	}
	if err := a.recordOnly(ctx, &record{action: "unseal", target: fmt.Sprint("entry ", id)}, e.Ref()); err != nil {
		return Detail{}, fmt.Errorf("record the unsealing in the audit log: %w", err)
	}
	return a.showDetail(ctx, e)
}

func (a *Admin) plaintext(ctx context.Context, topic string, payload []byte) ([]byte, error) {
	if !seal.IsSealed(payload) {
		return payload, nil
	}
	plain, err := a.db.Sealer.Open(ctx, topic, payload)
	return append([]byte{}, plain...), err // an empty correction is still a correction
}

// Export yields the selected entries whole, oldest first and one in memory at a time. It stops at the first error.
func (a *Admin) Export(ctx context.Context, s Selection) iter.Seq2[Detail, error] {
	return func(yield func(Detail, error) bool) {
		for brief, err := range a.selected(ctx, s) {
			var e Detail
			if err == nil {
				if e, err = a.Detail(ctx, brief.ID); errors.Is(err, ErrNotFound) {
					continue // it has just expired
				}
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// ReplayCorrected replays one entry with another payload. The entry keeps both.
// The mask of one of the entry's cards becomes that card again. For any other mask, or if the program's own hook
// hides a part of the entry's payload, the error is [ErrRefused].
// On a sealed topic, pass the plaintext: it is stored sealed, or refused if there is no key.
func (a *Admin) ReplayCorrected(ctx context.Context, id int64, payload []byte) error {
	e, err := a.entry(ctx, id)
	if err != nil {
		return err
	}
	plain, err := a.plaintext(ctx, e.Topic, e.Message.Payload) // a damaged one can still be replaced
	if seal.LacksKey(err) && a.db.Display != nil {
		return refuse("find out whether the payload of entry %d is masked: %w", id, err)
	}
	// A hook can hide text in any way, even by leaving it out, so no such correction is known to be whole.
	if _, byHook := a.showPayload(plain); byHook {
		return refuse("a redaction hook hides part of this payload, so a correction would lose that part: " +
			"replay it as it is, or correct it with `millrace poison replay --payload`")
	}
	if payload, err = poisonstore.Correction(ctx, a.db, e.Entry, e.Message.Payload, payload); err != nil {
		return classify(err)
	}
	if len(payload) > a.cfg.MaxPayload {
		return refuse("%w: the payload is %d bytes and the limit is %d", envelope.ErrInvalid, len(payload), a.cfg.MaxPayload)
	}
	r := record{action: "replay_corrected", target: fmt.Sprint("entry ", id)}
	return a.change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]touched, error) {
		return []touched{e.Ref()}, poisonstore.Replay(ctx, tx, a.cfg.Service, id, payload)
	})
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
func (a *Admin) Download(ctx context.Context, ref PayloadRef) (*Message, error) {
	read, r := a.messagePayload, record{action: "download", target: fmt.Sprintf("message %q", ref.ID)}
	if ref.Entry != 0 {
		read, r.target = a.entryPayload, fmt.Sprint("entry ", ref.Entry)
	}
	if ref.Corrected {
		r.target += ", corrected"
	}
	msg, taken, err := read(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := a.recordOnly(ctx, &r, taken); err != nil {
		return nil, fmt.Errorf("record the download in the audit log, which needs the right to insert into it: %w", err)
	}
	return msg, nil
}

func (a *Admin) entryPayload(ctx context.Context, ref PayloadRef) (*Message, touched, error) {
	e, err := a.unerased(ctx, ref.Entry)
	switch {
	case err != nil:
		return nil, touched{}, err
	case ref.Corrected && e.Corrected == nil:
		return nil, touched{}, notFound("entry %d has no corrected payload", ref.Entry)
	case ref.Corrected:
		e.Message.Payload = e.Corrected
	}
	return a.showMessage(e.Message), e.Ref(), nil
}

func (a *Admin) messagePayload(ctx context.Context, ref PayloadRef) (*Message, touched, error) {
	if ref.Corrected {
		return nil, touched{}, refuse("only a poison entry has a corrected payload: name the entry")
	}
	logs, err := a.Trace(ctx, ref.ID)
	if err != nil {
		return nil, touched{}, err
	}
	for _, log := range logs {
		if log.Topic == ref.Topic && log.Message != nil {
			return log.Message, touched{Topic: log.Topic, ID: log.ID}, nil
		}
	}
	return nil, touched{}, notFound("no copy of that message is left")
}
