package saga

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// participant is an action in the service that carries it out.
type participant[C any] struct {
	Action[C]
	r  *router.Router
	db *instance.Instance
}

func (a Action[C]) participant(r *router.Router, isNil bool) (participant[C], bool) {
	db := instance.Of(r.Store())
	err := cmp.Or(a.check(db.Sealer), a.listReply(&db.Catalog))
	if isNil {
		err = errNilFunction
	}
	r.Declare(fmt.Sprintf("action %q", a.name), func() error { return err })
	return participant[C]{a, r, db}, err == nil
}

// A guard is the participant's locked record of one command. Its status is empty, done, refused or undone.
type guard[C any] struct {
	participant[C]
	tx   *sql.Tx
	row  tables.Saga
	done *doneCommand
	// wasSealed says that no error may quote done.
	wasSealed bool
}

// doneCommand is a command as the participant left it, encoded by its topic.
type doneCommand struct {
	Metadata message.Metadata `json:"metadata"`
	Payload  []byte           `json:"payload"`
}

// guarded lets fn change the guard of the command or undo that is being handled.
func (p participant[C]) guarded(ctx context.Context, tx *sql.Tx, fn func(*guard[C]) error) error {
	call, err := currentCall(ctx)
	if err != nil {
		return err
	}
	if to := envelope.Current(ctx).Metadata[envelope.SagaReplyTo]; !strings.HasPrefix(to, envelope.SagaTopicPrefix) || envelope.CheckName("", to) != nil {
		return middleware.Permanent(fmt.Errorf("the header %s is %q, which is not the topic of a saga", envelope.SagaReplyTo, envelope.Clip(to, 120)))
	}
	g, codec := &guard[C]{participant: p, tx: tx}, stateCodec[*doneCommand]{version: 1}
	g.row, err = tables.Sagas.LockOrAdd(ctx, p.db.On(tx), tables.SagaRef{Service: p.r.Admin().Service(), Saga: tables.SagaGuard(p.name), ID: call.Token})
	if err != nil {
		return err
	}
	sealer := rowSealer{sealer: p.db.Sealer, topic: p.sealedTopic(ctx)}
	g.wasSealed = seal.IsSealed(g.row.State)
	if err := sealer.open(ctx, &g.row); err != nil {
		return err
	}
	if g.done, _, err = codec.read(g.row, g.wasSealed); err != nil {
		return err
	}
	if err := fn(g); err != nil {
		return err
	}
	if err := codec.write(&g.row, g.done, nil); err != nil {
		return err
	}
	if err := sealer.close(ctx, &g.row); err != nil {
		return err
	}
	g.row.EndedAt = g.row.Now // a participant never learns that the saga has ended
	return tables.Sagas.Save(ctx, p.db.On(tx), g.row)
}

// briefly is [participant.guarded] in a short transaction of its own.
func (p participant[C]) briefly(ctx context.Context, fn func(context.Context, *guard[C]) error) error {
	return p.db.Blame(ctx, p.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		return p.guarded(ctx, tx.Std, func(g *guard[C]) error { return fn(ctx, g) })
	}), false)
}

// commandEnded records a success or a refusal, and replies. It returns any other result.
func (g *guard[C]) commandEnded(ctx context.Context, command C, result error) error {
	if result != nil {
		if g.row.Status == "" {
			g.row.Status = tables.StepRefused
		}
		return g.reply(ctx, g.tx, nil, result)
	}
	encoded, err := encode(g.do, command)
	if err != nil {
		return err
	}
	g.row.Status, g.done = tables.StepDone, &doneCommand{encoded.Metadata, encoded.Payload}
	return g.reply(ctx, g.tx, encoded.Copy(), nil)
}

// command returns the command as the participant left it, or sent if it has no record of a success.
func (g *guard[C]) command(sent C) (C, error) {
	if g.done == nil {
		return sent, nil
	}
	msg := message.NewMessage("", g.done.Payload)
	msg.Metadata = g.done.Metadata
	if g.wasSealed {
		msg.SetContext(seal.Opened(msg.Context()))
	}
	return g.do.Decode(msg)
}

// reply tells the saga of a success or a refusal, in msg if that is set. It returns any other result.
func (p participant[C]) reply(ctx context.Context, tx *sql.Tx, msg *message.Message, result error) error {
	if msg == nil {
		msg = message.NewMessage("", nil)
	}
	request := envelope.Current(ctx).Metadata
	msg.Metadata[envelope.SagaCall], msg.Metadata[envelope.SagaEvent] = request[envelope.SagaCall], envelope.SagaDone
	delete(msg.Metadata, envelope.Optional)
	if no, ok := errors.AsType[router.Refusal](result); ok {
		msg.Metadata[envelope.SagaEvent], msg.Metadata[envelope.SagaReason] = envelope.SagaRefused, no.Reason(p.db.DB)
	} else if result != nil {
		return result
	}
	return p.publishReply(ctx, tx, request[envelope.SagaReplyTo], msg)
}
