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
	// topic is that of the command. It is empty in a [Wait].
	topic string
	// publish sends the command or its undo, and returns the topic and the message's id. It is nil in a [Wait].
	publish func(ctx context.Context, s *Instance[S], undo bool, opts ...outbox.Option) (topic, id string, _ error)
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
	err := cmp.Or(action.check(sg.db.Sealer), action.listStep(&sg.db.Catalog, sg.name))
	if command == nil {
		err = fmt.Errorf("step %s: %w", action.name, errNilFunction)
	}
	sg.add(err, &step[S]{
		name: action.name, deadline: deadline, topic: action.do.Name(),
		publish: func(ctx context.Context, s *Instance[S], undo bool, opts ...outbox.Option) (string, string, error) {
			topic, id := action.do, envelope.NewID()
			if undo {
				topic = action.undo
			}
			return topic.Name(), topic.MessageID(id), topic.Publish(ctx, sg.r, s.Tx, command(s.State), append(opts, outbox.ID(id))...)
		},
	})
}

// Wait adds a step that sends nothing, and waits for something outside the saga, such as a customer's payment.
// Call [Instance.Finish] when that has happened, usually from [On]. If the deadline passes first, the earlier steps are undone.
func Wait[S any](sg *Saga[S], name string, deadline time.Duration) {
	sg.add(envelope.CheckName("step", name), &step[S]{name: name, deadline: deadline})
}

func (sg *Saga[S]) add(mistake error, step *step[S]) {
	sg.declare(func() error {
		switch {
		case mistake != nil:
			return mistake
		case step.deadline <= 0:
			return fmt.Errorf("step %s: the deadline is %s: it must be positive", step.name, step.deadline)
		case sg.step(step.name) != nil:
			return fmt.Errorf("step %s is declared twice: give each step a name of its own", step.name)
		}
		sg.steps, sg.topics = append(sg.steps, step), append(sg.topics, step.topic)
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

// Skip leaves a step out for this instance. A [Step] has its action's name. If the step has begun, it is too late: see [On].
func (s *Instance[S]) Skip(step string) {
	switch at := s.step(step); {
	case at == nil && s.saga.step(step) == nil:
		s.mistake = fmt.Errorf("saga %s has no step %q to skip", s.saga.name, step)
	case at == nil, at.Status == tables.StepSkipped:
	case at.Status == tables.StepWaiting:
		at.Status, s.moved = tables.StepSkipped, true
	default:
		s.missed = "step " + step + " has begun"
	}
}

// Finish says that what a [Wait] step waits for has happened. If the instance has not reached the step yet, it will not stop there.
// If the step is done or skipped, or the instance is being undone, it is too late: see [On].
func (s *Instance[S]) Finish(step string) {
	switch at := s.step(step); {
	case at == nil && s.saga.step(step) == nil, at != nil && !at.Wait:
		s.mistake = fmt.Errorf("saga %s has no step %q to finish: declare it with Wait", s.saga.name, step)
	case at == nil: // the instance is older than the step
	case s.progress.Reason != "":
		s.missed = "the instance is being undone"
	case at.Status == tables.StepDone || at.Status == tables.StepSkipped:
		s.missed = "step " + step + " is " + at.Status + " already"
	default:
		s.settle(at, tables.StepDone)
		s.moved = true
	}
}

func (s *Instance[S]) step(name string) *tables.SagaStep {
	if i := slices.IndexFunc(s.progress.Steps, func(at tables.SagaStep) bool { return at.Name == name }); i >= 0 {
		return &s.progress.Steps[i]
	}
	return nil
}
