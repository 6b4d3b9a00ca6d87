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
	"github.com/millrace-go/millrace/outbox"
)

// step is a declared step, without the type of its command.
type step[S any] struct {
	name     string
	deadline time.Duration
	// publish sends the command or its undo, and returns the topic.
	publish func(ctx context.Context, s *Instance[S], undo bool, opts ...outbox.Option) (string, error)
	onDone  func(ctx context.Context, s *Instance[S], reply *message.Message) error
}

// Step adds a step after those that the saga has. An instance sends the step's command when the step before is done,
// and waits for the reply until the deadline has passed.
//
// If the participant refuses, the earlier steps are undone, last first. If it is silent, this step is undone too, because it may
// have happened. An undo has the same deadline. If it is refused or late, the instance is stuck until the reply comes or an operator acts.
//
// The function command makes the command from the state, and is called again for the undo.
func Step[S, C any](sg *Saga[S], action Action[C], deadline time.Duration, command func(S) C) {
	sg.declare(func() error {
		switch err := action.check(); {
		case err != nil:
			return err
		case command == nil:
			return fmt.Errorf("step %s: %w", action.name, errNilFunction)
		case deadline <= 0:
			return fmt.Errorf("step %s: the deadline is %s: it must be positive", action.name, deadline)
		case sg.step(action.name) != nil:
			return fmt.Errorf("step %s is declared twice: give each step an action with a name of its own", action.name)
		}
		sg.steps = append(sg.steps, &step[S]{
			name: action.name, deadline: deadline,
			publish: func(ctx context.Context, s *Instance[S], undo bool, opts ...outbox.Option) (string, error) {
				topic := action.do
				if undo {
					topic = action.undo
				}
				return topic.Name(), topic.Publish(ctx, sg.r, s.Tx, command(s.State), opts...)
			},
		})
		return nil
	})
}

// OnDone runs fn when a step is done in time, before the next begins. It gets the command as the participant left it,
// so it can keep a result in the state. Declare the [Step] first.
func OnDone[S, C any](sg *Saga[S], action Action[C], fn func(ctx context.Context, s *Instance[S], done C) error) {
	sg.declare(func() error {
		step := sg.step(action.name)
		if step == nil {
			return fmt.Errorf("OnDone: there is no step %q: declare it first", action.name)
		}
		return setOnce("OnDone of step "+action.name, &step.onDone, step.onDone != nil, func(ctx context.Context, s *Instance[S], reply *message.Message) error {
			done, err := action.do.Decode(reply)
			if err != nil {
				return err
			}
			return fn(ctx, s, done)
		}, fn == nil)
	})
}

func (sg *Saga[S]) step(name string) *step[S] {
	if i := slices.IndexFunc(sg.steps, func(s *step[S]) bool { return s.name == name }); i >= 0 {
		return sg.steps[i]
	}
	return nil
}

// Skip leaves a step out for this instance. The step has its action's name. Skip does nothing if the step has begun.
func (s *Instance[S]) Skip(step string) {
	switch at := s.step(step); {
	case at != nil && at.Status == tables.StepWaiting:
		at.Status = tables.StepSkipped
	case at == nil && s.saga.step(step) == nil:
		s.mistake = fmt.Errorf("saga %s has no step %q to skip", s.saga.name, step)
	}
}

func (s *Instance[S]) step(name string) *tables.SagaStep {
	if i := slices.IndexFunc(s.progress.Steps, func(at tables.SagaStep) bool { return at.Name == name }); i >= 0 {
		return &s.progress.Steps[i]
	}
	return nil
}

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

// deadlinePrefix begins the name of a step's timer. No declared timer has a space in its name.
const deadlinePrefix = "deadline of "

// send publishes the step's command, or its undo, as the new status says.
func (s *Instance[S]) send(ctx context.Context, at *tables.SagaStep, status string) error {
	step, err := s.declared(at)
	if err != nil {
		return err
	}
	undo, what := status == tables.StepUndoing, "command"
	if at.Status, at.Error = status, ""; undo {
		at.Undos++
		what = "undo"
	}
	id, call := envelope.NewID(), envelope.Call{ID: s.ID(), Token: s.progress.Token, Name: at.Name, Undo: at.Undos}
	opts := []outbox.Option{outbox.ID(id), outbox.Metadata(envelope.SagaCall, call.String()), outbox.Metadata(envelope.SagaReplyTo, s.saga.topic())}
	if at.WasDone {
		opts = append(opts, outbox.Metadata(envelope.SagaWasDone, "1"))
	}
	topic, err := step.publish(ctx, s, undo, opts...)
	s.note(topic, id, "sent the "+what+" of "+at.Name)
	s.setTimer(deadlinePrefix+at.Name, step.deadline)
	return err
}

func (s *Instance[S]) declared(at *tables.SagaStep) (*step[S], error) {
	step := s.saga.step(at.Name)
	if step == nil {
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
		note(refused(reply))
		s.settle(at, tables.StepRefused)
		s.Undo(at.Name + " " + refused(reply))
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
		note(refused(msg))
		s.settle(at, tables.StepStuck)
		at.Error = "the undo " + refused(msg)
	case latest && event == envelope.SagaMarkUndone:
		note("was done by hand")
		s.settle(at, tables.StepUndone)
	case latest && event == envelope.SagaRetryUndo:
		note("is tried again by an operator")
		return s.send(ctx, at, tables.StepUndoing)
	default:
		note("has a message that changes nothing")
	}
	return nil
}

func (s *Instance[S]) onDeadline(at *tables.SagaStep) {
	if at.Status == tables.StepRunning {
		s.Undo(at.Name + " had no reply in time")
	} else {
		at.Status, at.Error = tables.StepStuck, "the undo had no reply in time"
	}
}

// settle ends the wait for a reply.
func (s *Instance[S]) settle(at *tables.SagaStep, status string) {
	at.Status, at.Error = status, ""
	s.CancelTimer(deadlinePrefix + at.Name)
}

func refused(reply *message.Message) string {
	return "was refused: " + cmp.Or(envelope.Text(reply.Metadata[envelope.SagaReason], maxReason), "no reason was given")
}
