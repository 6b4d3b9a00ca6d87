package router

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

var (
	// ErrIDUsed means that an earlier request had the same id and another value. Nothing was published.
	ErrIDUsed = errors.New("the id belongs to an earlier request with another value")
	// ErrNoRequest means that the service has no request with the id, or that an operator has erased it.
	ErrNoRequest = errors.New("no such request")
)

// answersHandler is the name of the handler that [Router.ReceiveAnswers] registers.
const answersHandler = "answers"

// ReceiveAnswers lets the service call [Request.Ask]. It registers the handler "answers" on the topic "answers.SERVICE",
// which stores each answer where every instance finds it. Call it once in each process of the service, before [Router.Run].
func (r *Router) ReceiveAnswers() {
	r.HandleRaw(answersHandler, envelope.AnswerTopic(r.cfg.Service), withoutOutput(r.recordAnswer))
}

func (r *Router) receivesAnswers() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.handlerNamed(answersHandler)
	return h != nil && h.topic == envelope.AnswerTopic(r.cfg.Service)
}

func (r *Router) recordAnswer(ctx context.Context, _ *message.Message) error {
	answer := envelope.Current(ctx) // still sealed
	asker, err := envelope.ParseAsker(answer.Metadata[envelope.Request])
	if err != nil {
		return middleware.Permanent(err)
	}
	asker.Service = r.cfg.Service
	tx, _ := store.TxFrom(ctx)
	switch row, err := tables.Answers.Get(ctx, r.db().On(tx), asker); {
	case errors.Is(err, sql.ErrNoRows): // it has expired
		return nil
	case err != nil:
		return err
	case row.Sealed && !seal.IsSealed(answer.Payload):
		return middleware.Permanent(fmt.Errorf("the answer is plaintext, and its request on %s was sealed", asker.Topic))
	}
	defer r.db().NudgeWaiters()
	return tables.Answers.Record(ctx, r.db().On(tx), asker, answer)
}

// Ask publishes a request, and waits for its answer until ctx ends. It holds no connection while it waits.
//
// The id is that of the message, such as an Idempotency-Key. A repeat, in any instance, publishes nothing and gets the same answer.
// A repeat with another value gets [ErrIDUsed].
//
// If the handler says no, the error is a [Refusal]. After any error but that, [ErrIDUsed] and [outbox.ErrInvalid], the outcome is
// not known yet: the request may still take effect, also if it is poison now. Ask again with the same id, or call [Request.Wait].
func (q Request[Q, A]) Ask(ctx context.Context, r *Router, id string, value Q, opts ...outbox.Option) (answer A, err error) {
	if err := instance.CheckMayWait(ctx); err != nil {
		return answer, fmt.Errorf("ask on %s: %w", q.topic.name, err)
	}
	// A repeat can wait for the application's transaction, so it must not have a connection that renews leases.
	permit := func(ctx context.Context) (func(), error) { return r.db().Connections.Acquire(ctx, "") }
	err = q.create(ctx, r, id, value, opts, func(ctx context.Context, s submission) error {
		return r.db().TxUnder(ctx, permit, func(ctx context.Context, tx *sqldb.Tx) error {
			tx.Wake(tables.OutboxQueue(r.cfg.Service))
			_, err := s.write(ctx, r, tx.Std)
			return err
		})
	})
	if err != nil {
		return answer, err
	}
	return q.Wait(ctx, r, id)
}

// Submit is the first half of [Request.Ask], in the caller's transaction. Commit that, and then call [Request.Wait].
// For a repeat it publishes nothing and returns false, so that the caller can leave out its own writes too.
// Unlike [Topic.Publish], it waits for another open transaction that has submitted the same id.
func (q Request[Q, A]) Submit(ctx context.Context, r *Router, tx outbox.QueryTx, id string, value Q, opts ...outbox.Option) (isNew bool, err error) {
	if tx == nil || tx == outbox.QueryTx((*sql.Tx)(nil)) {
		return false, errors.New("submit: the transaction is nil")
	}
	if err := r.db().CheckTx(ctx, tx); err != nil {
		return false, fmt.Errorf("ask on %s: %w", q.topic.name, err)
	}
	err = q.create(ctx, r, id, value, opts, func(ctx context.Context, s submission) (err error) {
		isNew, err = s.write(ctx, r, tx)
		return err
	})
	return isNew, err
}

// A submission is a request that is sealed, and ready to be written.
type submission struct {
	envelope.Asker
	msg     *message.Message
	content *digest.Content
	digest  string
}

// create refuses a request that would never be answered. It calls write once it has the keys, so that no transaction of Millrace's waits for them.
func (q Request[Q, A]) create(ctx context.Context, r *Router, id string, value Q, opts []outbox.Option, write func(context.Context, submission) error) error {
	s := submission{Asker: envelope.Asker{Service: r.cfg.Service, Topic: q.topic.name, ID: q.topic.MessageID(id)}}
	opts = append(slices.Clip(opts), outbox.ID(id), outbox.Metadata(envelope.Request, s.String()))
	switch err := q.check(); {
	case err != nil:
		return fmt.Errorf("%w: %w", outbox.ErrInvalid, err)
	case id == "" || len(id) > envelope.MaxID:
		return fmt.Errorf("%w: the id of a request on %s has %d bytes: it must have 1 to %d", outbox.ErrInvalid, s.Topic, len(id), envelope.MaxID)
	case !r.receivesAnswers():
		return fmt.Errorf("a request on %s would get no answer: call Router.ReceiveAnswers before Run", s.Topic)
	}
	return q.topic.create(ctx, r, value, opts, func(ctx context.Context, msg *message.Message) (err error) {
		if msg.Metadata[envelope.Optional] != "" || msg.Metadata[envelope.Debounce] != "" {
			return fmt.Errorf("%w: a request on %s must not be dropped, or it gets no answer: remove Optional or Debounce", outbox.ErrInvalid, s.Topic)
		}
		s.msg, s.content = msg, digest.Of(msg, digest.Opened{Sealer: r.db().Sealer, Plain: msg.Payload})
		if err = r.db().Sealer.Outgoing(ctx, s.Topic, msg); err == nil {
			s.digest, err = s.content.Digest(ctx)
		}
		if err == nil {
			err = write(seal.AlreadySealed(ctx), s)
		}
		if err != nil {
			return fmt.Errorf("request %q: %w", id, err)
		}
		return nil
	})
}

func (s submission) write(ctx context.Context, r *Router, tx outbox.QueryTx) (isNew bool, err error) {
	isNew, earlier, err := tables.Answers.Expect(ctx, r.db().On(tx), s.Asker, s.msg, s.digest)
	if err != nil {
		return false, err
	}
	if !isNew {
		if err = s.content.Compare(ctx, earlier); errors.As(err, new(envelope.Conflict)) {
			err = ErrIDUsed
		}
		return false, err
	}
	if err := r.outbox.Add(ctx, tx, s.Topic, s.msg); errors.Is(err, outbox.ErrInvalid) { // tx is still usable, and may commit
		return false, cmp.Or(tables.Answers.Forget(ctx, r.db().On(tx), s.Asker), err)
	} else if err != nil {
		return false, err
	}
	return true, nil
}

// Wait is the second half of [Request.Ask], and works in any instance of the service that asked.
// It returns [ErrNoRequest] at once unless the request has been committed.
func (q Request[Q, A]) Wait(ctx context.Context, r *Router, id string) (answer A, err error) {
	var row tables.Answer
	asker := envelope.Asker{Service: r.cfg.Service, Topic: q.topic.name, ID: q.topic.MessageID(id)}
	err = r.db().Await(ctx, tables.Requests{Service: asker.Service, Topic: asker.Topic}, asker.ID, func(ctx context.Context, s sqldb.Querier) (done bool, err error) {
		row, err = tables.Answers.Get(ctx, s, asker)
		return row.State != tables.AnswerAwaited, err
	})
	switch {
	case errors.Is(err, sql.ErrNoRows):
		err = fmt.Errorf("%w: it has expired or was never made, or its transaction has not committed yet", ErrNoRequest)
	case row.State == tables.AnswerErased:
		err = fmt.Errorf("%w: an operator has erased it", ErrNoRequest)
	case err == nil:
		if answer, err = q.open(ctx, r, row.Message); err == nil || errors.As(err, new(Refusal)) {
			return answer, err
		}
	}
	return answer, fmt.Errorf("wait for the answer to %q on %s: %w", envelope.Clip(id, envelope.MaxID), asker.Topic, err)
}

func (q Request[Q, A]) open(ctx context.Context, r *Router, msg *message.Message) (answer A, err error) {
	if err := envelope.Intact(msg); err != nil {
		return answer, err
	}
	if seal.IsSealed(msg.Payload) {
		if msg, err = r.db().Sealer.Unsealed(ctx, envelope.AnswerTopic(r.cfg.Service), msg); err != nil {
			return answer, err
		}
	}
	if msg.Metadata[envelope.Refused] != "" {
		return answer, Refusal(msg.Payload)
	}
	return q.answer.Decode(msg)
}
