package saga

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/store"
)

// errNoTx is an outage because it is not the message's fault: the messages wait for the fixed program.
var errNoTx = middleware.Outage(errors.New("a saga needs the inbox's transaction: remove External, DedupWith or ReplaceChain from its options"))

// receive is the saga's own handler. Replies reach it through the transport. Timers and operators' requests are written into its queue.
func (sg *Saga[S]) receive(msg *message.Message) ([]*message.Message, error) {
	ctx, event := msg.Context(), msg.Metadata[envelope.SagaEvent]
	tx, ok := store.TxFrom(ctx)
	if !ok {
		return nil, errNoTx
	}
	call, err := envelope.ParseCall(msg.Metadata[envelope.SagaCall])
	if err != nil {
		return nil, middleware.Permanent(err)
	}
	switch event {
	case envelope.SagaDone, envelope.SagaRefused, envelope.SagaTimer, envelope.SagaRequested, envelope.SagaRetryUndo, envelope.SagaMarkUndone:
	default:
		return nil, middleware.Permanent(fmt.Errorf("the header %s is %q: a reply says done or refused", envelope.SagaEvent, envelope.Clip(event, 40)))
	}

	row, err := tables.Sagas.Lock(ctx, sg.db.On(tx), sg.ref(call.ID))
	switch {
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return nil, err
	case row.Progress.Token != call.Token && event == envelope.SagaDone && call.Undo == 0:
		return nil, middleware.Permanent(fmt.Errorf("step %q was done for an instance %q that has expired: check whether it must be undone by hand", call.Name, call.ID))
	case row.Progress.Token != call.Token, event == envelope.SagaTimer && row.Progress.Timers[call.Name].MessageID != msg.UUID,
		event == envelope.SagaRequested && (row.Progress.Request == nil || row.Progress.Request.MessageID != msg.UUID):
		return nil, nil // nothing waits for it
	}
	return nil, sg.change(ctx, tx, row, func(s *Instance[S]) error {
		switch at := s.step(call.Name); {
		case event == envelope.SagaRequested: // change has carried it out
			return nil
		case event == envelope.SagaTimer:
			return s.onTimer(ctx, call.Name)
		case at == nil:
			return middleware.Permanent(fmt.Errorf("the instance %q has no step %q", call.ID, call.Name))
		case call.Undo > 0:
			return s.onUndoEvent(ctx, at, event, call.Undo, msg)
		default:
			return s.onReply(ctx, at, event == envelope.SagaDone, msg)
		}
	})
}

func (s *Instance[S]) onTimer(ctx context.Context, name string) error {
	id, note := envelope.Current(ctx).UUID, "timer: "+name
	if s.progress.Timers[name].MessageID != id { // an operator's request has just cancelled it
		return nil
	}
	if asked := s.progress.Request; asked != nil && asked.MessageID == id {
		s.progress.Request, note = nil, note+", fired by "+asked.By
	}
	delete(s.progress.Timers, name)
	s.received(ctx, s.saga.topic(), note)
	if step, isDeadline := strings.CutPrefix(name, tables.DeadlinePrefix); isDeadline {
		s.onDeadline(s.step(step))
		return nil
	}
	fn := s.saga.timers[name]
	if fn == nil {
		return needsOtherProgram("the instance has the timer %q, and this program does not: deploy one that declares it", name)
	}
	return fn(ctx, s)
}
