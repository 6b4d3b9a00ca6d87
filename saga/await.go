package saga

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/replies"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// maxAskers bounds the requests that wait in one row.
const maxAskers = 100

// Await waits until an instance has ended, or ctx ends, and returns its last state. The instance need not have started yet.
// If it was undone, the error is a [router.Refusal] with the reason. One that is stuck has not ended.
//
// Await holds no connection while it waits. It works in any process that declares the saga: for another service, see [Answer].
func (sg *Saga[S]) Await(ctx context.Context, id string) (state S, err error) {
	if id == "" || len(id) > envelope.MaxID {
		return state, fmt.Errorf("wait for saga %s: the id has %d bytes: it must have 1 to %d", sg.name, len(id), envelope.MaxID)
	}
	var row tables.Saga
	err = sg.db.Await(ctx, tables.SagaInstances{Service: sg.service, Saga: sg.name}, id, func(ctx context.Context, s sqldb.Querier) (done bool, err error) {
		if row, err = tables.Sagas.Get(ctx, s, sg.ref(id)); errors.Is(err, sql.ErrNoRows) {
			return false, nil
		}
		return !row.EndedAt.IsZero(), err
	})
	if err == nil {
		state, err = sg.lastState(ctx, row)
	}
	switch {
	case err != nil:
		return state, fmt.Errorf("wait for instance %q of saga %s: %w", id, sg.name, err)
	case row.Status != tables.SagaCompleted:
		return state, router.Refusal(row.Progress.Reason)
	}
	return state, nil
}

func (sg *Saga[S]) lastState(ctx context.Context, row tables.Saga) (state S, err error) {
	if row.Progress.Erased {
		return state, errors.New("an operator has erased it")
	}
	wasSealed := seal.IsSealed(row.State)
	if err = sg.rowSealer(ctx, wasSealed).open(ctx, &row); err == nil {
		state, _, err = sg.state.read(row, wasSealed)
	}
	return state, err
}

// Answer makes the end of an instance the answer to a request, so that any service can wait for it with [router.Request.Ask].
// Declare [Start] or [On] for the request's topic first. If the instance completes, fn makes the answer from its state.
// If it is undone, the caller gets a [router.Refusal] with the reason.
func Answer[S, Q, A any](sg *Saga[S], request router.Request[Q, A], fn func(S) A) {
	topic, answers := request.Topics()
	sg.declare(func() error {
		if err := answers.Validate(); err != nil {
			return fmt.Errorf("the answer to %s: %w", label(topic), err)
		}
		if !slices.Contains(sg.takes, label(topic)) {
			return fmt.Errorf("the saga answers %s, which it does not take: declare Start or On first", label(topic))
		}
		known := sg.answers[label(topic)]
		err := setOnce("the answer to "+label(topic), &known, known != nil, func(state S) (*message.Message, error) { return answers.Message(fn(state)) }, fn == nil)
		sg.answers[label(topic)] = known
		return cmp.Or(err, sg.db.Catalog.Add(catalog.Use{Message: *request.Describe().Answer, Role: catalog.SendsAnswer, By: handlerName(sg, topic)}))
	})
}

// answer notes who waits for the message that is being handled. Once the instance has ended, it answers all who wait.
func (s *Instance[S]) answer(ctx context.Context) error {
	if err := s.noteAsker(ctx); err != nil || s.row.EndedAt.IsZero() {
		return err
	}
	s.saga.db.NudgeWaiters()
	for _, stored := range s.progress.Askers {
		asker, err := envelope.ParseAsker(stored.Request)
		if err != nil {
			return middleware.Permanent(err)
		}
		msg, err := s.outcome(stored.Kind)
		if err != nil {
			return err
		}
		err = replies.Asker{Asker: asker, Sealed: stored.Sealed}.Answer(ctx, s.saga.db.Sealer, msg, func(ctx context.Context, topic string) error {
			s.row.Note(topic, msg.UUID, tables.NoteSent+"answer")
			return s.saga.r.Outbox().Add(ctx, s.Tx, topic, msg)
		})
		if err != nil {
			return err
		}
	}
	s.progress.Askers = nil
	return nil
}

func (s *Instance[S]) noteAsker(ctx context.Context) error {
	if len(s.saga.answers) == 0 {
		return nil
	}
	asker, err := replies.AskerOf(ctx)
	if asker == nil {
		return err
	}
	kind := asker.Topic + "." + envelope.Current(ctx).Metadata[envelope.Tag]
	if s.saga.answers[kind] == nil {
		kind = asker.Topic
	}
	switch {
	case s.saga.answers[kind] == nil: // another handler answers it
	case len(s.progress.Askers) >= maxAskers && s.row.EndedAt.IsZero():
		return middleware.Permanent(fmt.Errorf("%d requests wait for the instance %q already: replay this one when that has ended", maxAskers, s.ID()))
	default:
		s.progress.Askers = append(s.progress.Askers, tables.SagaAsker{Request: asker.String(), Kind: kind, Sealed: asker.Sealed})
	}
	return nil
}

func (s *Instance[S]) outcome(kind string) (*message.Message, error) {
	switch answer := s.saga.answers[kind]; {
	case s.row.Status != tables.SagaCompleted:
		return replies.Refusing(s.saga.db.DB, router.Refusal(s.Reason())), nil
	case s.dropped:
		return replies.Refusing(s.saga.db.DB, "the saga had ended already"), nil
	case s.progress.Erased:
		return nil, s.erased("a request waits for its answer")
	case answer == nil:
		return nil, needsOtherProgram("the instance owes an answer to %s, and this program has none: deploy one that declares it", kind)
	default:
		msg, err := answer(s.State)
		return msg, middleware.Permanent(err)
	}
}
