package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/outbox"
)

// Prepare stores a message that nobody sees until [Topic.Settle] commits it. It is for work that
// cannot share a transaction with the outbox; where it can, [Topic.Publish] is simpler and cheaper.
// If no decision comes, the topic's checker is asked: see [Topic.Check].
func (t Topic[T]) Prepare(ctx context.Context, r *Router, value T, opts ...outbox.Option) (outbox.Prepared, error) {
	var p outbox.Prepared
	err := t.create(ctx, r, value, opts, func(ctx context.Context, msg *message.Message) (err error) {
		p, err = r.outbox.Prepare(ctx, t.name, msg)
		return err
	})
	return p, err
}

// Settle decides a prepared message. The first decision is final, and a contrary one is [outbox.ErrConflict].
func (t Topic[T]) Settle(ctx context.Context, r *Router, id string, decision outbox.Decision) error {
	return r.outbox.Settle(ctx, t.name, t.MessageID(id), decision)
}

// PrepareAndRun prepares a message, calls work, and settles the message as work decides. It returns work's error.
func (t Topic[T]) PrepareAndRun(ctx context.Context, r *Router, value T, work func(context.Context, outbox.Prepared) (outbox.Decision, error), opts ...outbox.Option) error {
	return t.create(ctx, r, value, opts, func(ctx context.Context, msg *message.Message) error {
		return r.outbox.PrepareAndRun(ctx, t.name, msg, work)
	})
}

// Check registers the function that finds out whether the work behind a prepared message happened.
// An error counts as [outbox.Unknown]. Register it in every process that runs the router.
func (t Topic[T]) Check(r *Router, check func(ctx context.Context, p outbox.Prepared, value T) (outbox.Decision, error)) {
	t.addChecker(r, check == nil, func(ctx context.Context, p outbox.Prepared, msg *message.Message) (outbox.Decision, error) {
		value, err := t.Decode(msg)
		if err != nil {
			return outbox.Unknown, err
		}
		return check(ctx, p, value)
	})
}

// CheckBarrier is [Topic.Check] for work that is a transaction behind a barrier in another database.
func (t Topic[T]) CheckBarrier(r *Router, barrier *outbox.Barrier) {
	t.addChecker(r, barrier == nil, barrier.Check)
}

func (t Topic[T]) addChecker(r *Router, isNil bool, checker outbox.Checker) {
	r.Declare(fmt.Sprintf("the checker of %q", t.name), func() (err error) {
		if isNil {
			err = errors.New("it is nil")
		} else if r.checkers[t.name][t.event] != nil {
			err = errors.New("the topic has one already")
		}
		if r.checkers[t.name] == nil {
			r.checkers[t.name] = eventCheckers{}
		}
		r.checkers[t.name][t.event] = checker
		return cmp.Or(t.check(), err, r.useTopic(t.name, t.sealed, t.event), t.listSent(r, ""))
	})
}

// eventCheckers holds the checkers of one topic, by event. The one under "" takes all other messages.
type eventCheckers map[string]outbox.Checker

func (checkers eventCheckers) check(ctx context.Context, p outbox.Prepared, msg *message.Message) (outbox.Decision, error) {
	event := msg.Metadata[envelope.Tag]
	for _, name := range []string{event, ""} {
		if checker := checkers[name]; checker != nil {
			return checker(ctx, p, msg)
		}
	}
	return outbox.Unknown, fmt.Errorf("this process has no checker for event %q", envelope.Clip(event, 120))
}
