package poison

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
)

// Failure is a message on its way into the store.
type Failure struct {
	// Handler is empty for a message that was never sent.
	Handler, Topic string
	Message        *message.Message
	// Reason defaults to [Failed].
	Reason   Reason
	Error    string
	Attempts []Attempt

	// SkipPoison lets an ordered handler go on with the key's later messages.
	SkipPoison bool
	// Compensate schedules the handler's compensation, which the router runs.
	Compensate bool
}

// Add stores a message of any size, waiting out a database outage until ctx ends. A second copy of
// a message that is already open adds no entry.
//
// Pass the message's own context: if it came from the handler's SQL queue, it leaves that queue in
// the same transaction.
func (s *Store) Add(ctx context.Context, f Failure) error {
	if err := envelope.CheckName("topic", f.Topic); err != nil {
		return err
	}
	if f.Handler != "" {
		if err := envelope.CheckName("handler", f.Handler); err != nil {
			return err
		}
	}
	if f.Reason = Reason(envelope.Clip(string(f.Reason), 20)); envelope.CheckName("reason", string(f.Reason)) != nil {
		f.Reason = Failed // the message must be stored, whatever reason a broker gives
	}
	if f.Reason == Conflict || f.Reason == Keyless { // the handler has not failed, so there is nothing to undo or to wait for
		f.SkipPoison, f.Compensate = true, false
	}
	f.Attempts = slices.Clone(f.Attempts)
	for i := range f.Attempts {
		f.Attempts[i].Error = s.db.Redact.Text(f.Attempts[i].Error)
	}
	return poisonstore.Add(ctx, s.db.DB, queue.From(ctx), poisonstore.Failure{
		Entry:   tables.Entry{Service: s.service, Handler: f.Handler, Topic: f.Topic, Reason: string(f.Reason), Error: f.Error},
		Message: f.Message, Attempts: tables.EncodeAttempts(f.Attempts), FreeKey: f.SkipPoison, Compensate: f.Compensate,
	})
}
