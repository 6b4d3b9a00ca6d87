package saga

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/replies"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// maxReason bounds a reason, in bytes.
const maxReason = replies.MaxReason

// An Action is a command of type C and its undo. It is a plain value, meant for a package-level variable that both sides
// share: a saga makes it a [Step], and a participant carries it out with [Action.Handle].
type Action[C any] struct {
	name     string
	do, undo router.Topic[C]
}

// NewAction returns the action whose commands travel on do, and their undos on undo.
// The name is durable: it is that of the step, and of the participant's handler.
func NewAction[C any](name string, do, undo router.Topic[C]) Action[C] {
	return Action[C]{name, do, undo}
}

// Formerly renames the action. Pass the name that it first had, and keep the call for good: running instances and
// the participant's handlers stay under that name.
func (a Action[C]) Formerly(name string) Action[C] {
	a.name = name
	return a
}

// Name returns the action's name.
func (a Action[C]) Name() string { return a.name }

func (a Action[C]) check(sealer *seal.Sealer) error {
	err := cmp.Or(envelope.CheckName("action", a.name), a.do.Validate(), a.undo.Validate())
	if err == nil && label(a.do) == label(a.undo) {
		return fmt.Errorf("action %s has %s for both its command and its undo: use two topics, or two events", a.name, label(a.do))
	}
	if err != nil {
		return err
	}
	return a.declareSealing(sealer)
}

// Refuse returns the error with which a participant says no. It survives wrapping. The message is not tried again,
// the function's writes are rolled back, and the saga gets the reason.
// After a refused command the saga undoes its earlier steps. After a refused undo it is stuck, and waits for an operator.
func Refuse(reason string) error { return router.Refusal(reason) }

// IdempotencyKey is the same for a command and its undos, and for no other command. Call it in a participant's function,
// and pass it to the provider. The key from package middleware is wrong here: the undo is another message, and would get another key.
func IdempotencyKey(ctx context.Context) string {
	call, err := currentCall(ctx)
	if err != nil {
		return ""
	}
	return call.Token + "/" + call.Name
}

// Handle makes the service the action's participant, with two transactional handlers: NAME and NAME.undo.
// They reply to the saga in the transaction of the work. Any error but [Refuse] is tried again, as in every handler.
//
// A guard stands before both functions. Undo runs only if do has succeeded, and only until it succeeds itself.
// Do never runs after the undo has arrived. It may write results into the command: undo and [OnDone] get the command as do left it.
func (a Action[C]) Handle(r *router.Router, do func(ctx context.Context, tx *sql.Tx, command *C) error, undo func(ctx context.Context, tx *sql.Tx, command C) error, opts ...router.HandlerOption) {
	p, ok := a.participant(r, do == nil || undo == nil)
	if !ok {
		return
	}
	a.do.Handle(r, a.name, func(ctx context.Context, tx *sql.Tx, command C) error {
		return p.guarded(ctx, tx, func(g *guard[C]) error {
			if g.row.Status != "" {
				return nil
			}
			result := replies.Refusable(ctx, p.db.On(tx), func() error { return do(ctx, tx, &command) })
			return g.commandEnded(ctx, command, result)
		})
	}, opts...)
	a.undo.Handle(r, a.name+".undo", func(ctx context.Context, tx *sql.Tx, command C) error {
		return p.guarded(ctx, tx, func(g *guard[C]) (result error) {
			switch {
			case g.row.Status == tables.StepDone:
				done, err := g.command(command)
				if err != nil {
					return err
				}
				result = replies.Refusable(ctx, p.db.On(tx), func() error { return undo(ctx, tx, done) })
			case g.row.Status == "" && envelope.Current(ctx).Metadata[envelope.SagaWasDone] != "":
				result = Refuse("the participant's record of the command has expired, so it must be undone by hand")
			}
			if result == nil {
				g.row.Status = tables.StepUndone
			}
			return p.reply(ctx, tx, nil, result)
		})
	}, opts...)
}

// HandleExternal is [Action.Handle] for effects outside the database. Its functions hold no transaction, and may run more than once:
// pass [IdempotencyKey] to whatever they call.
//
// A failed call may have had its effect. So undo can run although do has not, and must then succeed.
// If do was still running when the undo arrived, undo runs again afterwards.
func (a Action[C]) HandleExternal(r *router.Router, do func(ctx context.Context, command *C) error, undo func(ctx context.Context, command C) error, opts ...router.HandlerOption) {
	p, ok := a.participant(r, do == nil || undo == nil)
	if !ok {
		return
	}
	a.do.HandleExternal(r, a.name, func(ctx context.Context, command C) error {
		var status string
		switch err := p.briefly(ctx, func(_ context.Context, g *guard[C]) error { status = g.row.Status; return nil }); {
		case err != nil:
			return err
		case status == tables.StepUndone: // an earlier run may have taken effect after the undo, and then failed
			return undo(ctx, command)
		case status != "":
			return nil
		}
		result := do(ctx, &command)
		if result != nil && !replies.IsRefusal(result) {
			return p.failed(ctx, command, result)
		}
		// If the undo has come meanwhile, the saga takes this reply for a late success, and sends another undo.
		return p.briefly(ctx, func(ctx context.Context, g *guard[C]) error { return g.commandEnded(ctx, command, result) })
	}, opts...)
	a.undo.HandleExternal(r, a.name+".undo", func(ctx context.Context, command C) error {
		err := p.briefly(ctx, func(_ context.Context, g *guard[C]) (err error) {
			g.row.Status = tables.StepUndone
			command, err = g.command(command)
			return err
		})
		if err != nil {
			return err
		}
		result := undo(ctx, command)
		if result != nil && !replies.IsRefusal(result) {
			return result
		}
		return p.briefly(ctx, func(ctx context.Context, g *guard[C]) error { return p.reply(ctx, g.tx, nil, result) })
	}, opts...)
}

// failed returns the failure of an external command, unless its undo has come meanwhile. Then it replies as for a
// late success, to get another undo: the call may have had its effect after the first, and may have no attempt left.
func (p participant[C]) failed(ctx context.Context, command C, failure error) error {
	var replied bool
	err := p.briefly(context.WithoutCancel(ctx), func(ctx context.Context, g *guard[C]) error { // the failure may be a timeout
		if replied = g.row.Status == tables.StepUndone; !replied {
			return nil
		}
		return g.commandEnded(ctx, command, nil)
	})
	if err != nil || !replied {
		return failure
	}
	return nil
}

func currentCall(ctx context.Context) (envelope.Call, error) {
	var header string
	if msg := envelope.Current(ctx); msg != nil {
		header = msg.Metadata[envelope.SagaCall]
	}
	call, err := envelope.ParseCall(header)
	return call, middleware.Permanent(err)
}
