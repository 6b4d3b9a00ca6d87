package saga

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

// advance sends the next command or undo, unless the instance waits for a reply. It ends an instance that has nothing left to do.
func (s *Instance[S]) advance(ctx context.Context) error {
	if s.progress.Reason != "" {
		return s.goBack(ctx)
	}
	s.row.Status = tables.SagaRunning
	for i, at := range s.progress.Steps {
		switch at.Status {
		case tables.StepRunning:
			return nil
		case tables.StepWaiting:
			return s.send(ctx, &s.progress.Steps[i], tables.StepRunning)
		}
	}
	if len(s.progress.Steps) == 0 && !s.ending && !s.progress.Ended {
		return nil
	}
	return s.end(ctx, tables.SagaCompleted, s.saga.onCompleted)
}

func (s *Instance[S]) goBack(ctx context.Context) (err error) {
	for i, at := range slices.Backward(s.progress.Steps) {
		switch at.Status {
		case tables.StepRunning, tables.StepDone:
			if at.Wait {
				s.settle(&s.progress.Steps[i], tables.StepUndone)
				continue
			}
			err = s.send(ctx, &s.progress.Steps[i], tables.StepUndoing)
		case tables.StepUndoing, tables.StepStuck:
		default:
			continue
		}
		if s.row.Status, s.row.EndedAt = tables.SagaUndoing, (time.Time{}); s.progress.Current().Status == tables.StepStuck {
			s.row.Status = tables.SagaStuck
		}
		return err
	}
	return s.end(ctx, tables.SagaUndone, s.saga.onUndone)
}

// send publishes the step's command, or its undo, as the new status says.
func (s *Instance[S]) send(ctx context.Context, at *tables.SagaStep, status string) error {
	if s.progress.Erased {
		return s.erased("step " + at.Name + " was done too late: undo it by hand")
	}
	step, err := s.declared(at)
	if err != nil {
		return err
	}
	s.setTimer(tables.DeadlinePrefix+at.Name, step.deadline)
	if at.Status, at.Error = status, ""; at.Wait {
		return nil
	}
	undo, what := status == tables.StepUndoing, "command"
	if undo {
		at.Undos++
		what = "undo"
	}
	call := envelope.Call{ID: s.ID(), Token: s.progress.Token, Name: at.Name, Undo: at.Undos}
	opts := []outbox.Option{outbox.Metadata(envelope.SagaCall, call.String()), outbox.Metadata(envelope.SagaReplyTo, s.saga.topic())}
	if at.WasDone {
		opts = append(opts, outbox.Metadata(envelope.SagaWasDone, "1"))
	}
	topic, id, err := step.publish(ctx, s, undo, opts...)
	s.row.Note(topic, id, tables.NoteSent+what+" of "+at.Name)
	return err
}

// erased is the error for a message that needs the state of an erased instance.
func (s *Instance[S]) erased(what string) error {
	return middleware.Permanent(fmt.Errorf("the instance %q of saga %s has been erased, and %s", s.ID(), s.saga.name, what))
}

func (s *Instance[S]) declared(at *tables.SagaStep) (*step[S], error) {
	step := s.saga.step(at.Name)
	if step == nil || at.Wait != (step.publish == nil) {
		return nil, needsOtherProgram("the instance has the step %q, and this program does not: deploy one that declares it", at.Name)
	}
	return step, nil
}

// onReply takes the reply to a command.
func (s *Instance[S]) onReply(ctx context.Context, at *tables.SagaStep, done bool, reply *message.Message) error {
	note := func(text string) { s.received(ctx, s.saga.topic(), at.Name+" "+text) }
	switch {
	case at.Status == tables.StepRunning && done:
		step, err := s.declared(at)
		if err != nil {
			return err
		}
		note("is done")
		s.settle(at, tables.StepDone)
		if at.WasDone = true; step.onDone != nil {
			return step.onDone(ctx, s, reply)
		}
	case at.Status == tables.StepRunning:
		note(s.refused(reply))
		s.settle(at, tables.StepRefused)
		s.Undo(at.Name + " " + s.refused(reply))
	case done && !at.WasDone && (at.Undos > 0 || at.Status == tables.StepRefused):
		// The undos so far may have come before the command, and found nothing to undo.
		note("is done, but too late")
		s.settle(at, tables.StepDone)
		at.WasDone, at.Outdated = true, at.Undos
	default:
		note("has a reply that changes nothing")
	}
	return nil
}

// onUndoEvent takes what a participant or an operator says about the undo with this number.
func (s *Instance[S]) onUndoEvent(ctx context.Context, at *tables.SagaStep, event string, undo int, msg *message.Message) error {
	note := func(text string) { s.received(ctx, s.saga.topic(), "the undo of "+at.Name+" "+text) }
	awaited := (at.Status == tables.StepUndoing || at.Status == tables.StepStuck) && undo > at.Outdated
	latest := awaited && undo == at.Undos
	switch {
	case awaited && event == envelope.SagaDone:
		note("is done")
		s.settle(at, tables.StepUndone)
	case latest && event == envelope.SagaRefused:
		note(s.refused(msg))
		s.settle(at, tables.StepStuck)
		at.Error = "the undo " + s.refused(msg)
	case latest && event == envelope.SagaMarkUndone:
		note("was done by hand, says " + s.operator())
		s.settle(at, tables.StepUndone)
	case latest && event == envelope.SagaRetryUndo:
		note("is tried again by " + s.operator())
		return s.send(ctx, at, tables.StepUndoing)
	default:
		note("has a message that changes nothing")
	}
	return nil
}

func (s *Instance[S]) onDeadline(at *tables.SagaStep) {
	switch {
	case at.Wait:
		s.Undo(at.Name + " did not come in time")
	case at.Status == tables.StepRunning:
		s.Undo(at.Name + " had no reply in time")
	default:
		at.Status, at.Error = tables.StepStuck, "the undo had no reply in time"
	}
}

// settle ends the wait for a reply.
func (s *Instance[S]) settle(at *tables.SagaStep, status string) {
	at.Status, at.Error = status, ""
	s.CancelTimer(tables.DeadlinePrefix + at.Name)
}

// refused cleans the reason again, because the participant may have no redaction hook.
func (s *Instance[S]) refused(reply *message.Message) string {
	reason := s.saga.db.Redact.Text(reply.Metadata[envelope.SagaReason])
	return tables.NoteRefused + cmp.Or(envelope.Text(reason, maxReason), "no reason was given")
}
