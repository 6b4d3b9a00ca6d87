package admin

import (
	"context"
	"fmt"
)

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
