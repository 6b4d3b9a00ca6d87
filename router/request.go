package router

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/replies"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/middleware"
)

// A Request is a topic of Q whose publisher waits for an answer of type A. It is a plain value, meant for a package-level
// variable that both sides share: one calls [Request.Ask], and the other [Request.Handle].
type Request[Q, A any] struct {
	topic  Topic[Q]
	answer Topic[A] // only its encoding is used
}

// NewRequest returns the request that travels on a topic. Its answers are JSON, and are sealed if the topic is.
func NewRequest[A, Q any](topic Topic[Q]) Request[Q, A] {
	return Request[Q, A]{topic, NewTopic[A](topic.name)}
}

// WithCodec is [Topic.WithCodec] for the answers.
func (q Request[Q, A]) WithCodec(codec Codec[A]) Request[Q, A] {
	q.answer = q.answer.WithCodec(codec)
	return q
}

// WithVersion is [Topic.WithVersion] for the answers.
func (q Request[Q, A]) WithVersion(version int, upcasters ...Upcaster) Request[Q, A] {
	q.answer = q.answer.WithVersion(version, upcasters...)
	return q
}

// Topics is for a package that builds on the router, as package saga does. The second topic only encodes the answers.
func (q Request[Q, A]) Topics() (Topic[Q], Topic[A]) { return q.topic, q.answer }

// A Refusal is the error with which a handler says no to a request, and that the caller then gets. Its text is the reason.
// It survives wrapping. The message is not tried again, and the handler's writes are rolled back.
type Refusal = replies.Refusal

// Handle is [Topic.Handle] for a function that answers. The answer, or a [Refusal], commits with its work.
// Any other error is tried again, as in every handler, and the caller goes on waiting.
// If the message was published without [Request.Ask], the answer is dropped, and a refusal makes it poison.
func (q Request[Q, A]) Handle(r *Router, name string, fn func(ctx context.Context, tx *sql.Tx, value Q) (A, error), opts ...HandlerOption) {
	if !q.mayHandle(r, name, fn == nil) {
		return
	}
	q.topic.Handle(r, name, func(ctx context.Context, tx *sql.Tx, value Q) error {
		return q.respond(ctx, r, func() (answer A, err error) {
			err = replies.Refusable(ctx, r.db().On(tx), func() error {
				answer, err = fn(ctx, tx, value)
				return err
			})
			return answer, err
		}, func(ctx context.Context, topic string, msg *message.Message) error {
			return r.outbox.Add(ctx, tx, topic, msg)
		})
	}, append(slices.Clip(opts), q.answering)...)
}

// HandleExternal is [Topic.HandleExternal] for a function that answers. A crash can repeat it, but not once its answer is stored.
func (q Request[Q, A]) HandleExternal(r *Router, name string, fn func(ctx context.Context, value Q) (A, error), opts ...HandlerOption) {
	if !q.mayHandle(r, name, fn == nil) {
		return
	}
	q.topic.HandleExternal(r, name, func(ctx context.Context, value Q) error {
		return q.respond(ctx, r, func() (A, error) { return fn(ctx, value) }, func(ctx context.Context, topic string, msg *message.Message) error {
			ctx = context.WithoutCancel(ctx) // the effect has happened, even if it took all the time
			return r.db().Blame(ctx, r.db().Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
				if err := replies.Record(ctx, tx.Querier); err != nil {
					return err
				}
				return r.outbox.Add(ctx, tx.Std, topic, msg)
			}), false)
		})
	}, append(slices.Clip(opts), q.answering)...)
}

func (q Request[Q, A]) mayHandle(r *Router, name string, isNil bool) bool {
	err := q.check()
	if isNil {
		err = errNilHandler
	}
	r.Declare(fmt.Sprintf("handler %q", name), func() error { return err })
	return err == nil
}

func (q Request[Q, A]) check() error {
	if err := q.topic.check(); err != nil {
		return err
	}
	if err := q.answer.check(); err != nil {
		return fmt.Errorf("the answer: %w", err)
	}
	return nil
}

// respond calls work, and publishes what comes of it for the caller that waits.
func (q Request[Q, A]) respond(ctx context.Context, r *Router, work func() (A, error), publish func(context.Context, string, *message.Message) error) error {
	asker, err := replies.AskerOf(ctx)
	if err != nil {
		return err
	}
	answer, err := work()
	no, refused := errors.AsType[Refusal](err)
	var msg *message.Message
	switch {
	case refused && asker == nil:
		return middleware.Permanent(fmt.Errorf("the message was not published as a request, so nobody else would learn that it was %w", no))
	case refused:
		msg = replies.Refusing(r.db().DB, no)
	case err != nil || asker == nil:
		return err
	default:
		if msg, err = q.answer.Message(answer); err != nil {
			return middleware.Permanent(fmt.Errorf("the answer: %w", err))
		}
	}
	if key := envelope.Current(ctx).Metadata[envelope.Key]; key != "" { // so that an erasure of the key finds it
		msg.Metadata[envelope.Key] = key
	}
	return asker.Answer(ctx, r.db().Sealer, msg, func(ctx context.Context, topic string) error { return publish(ctx, topic, msg) })
}
