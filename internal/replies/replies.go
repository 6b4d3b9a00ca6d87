// Package replies is how a handler answers the sender of its message, which is a saga or a caller that waits.
// A reply is an ordinary message, which the handler publishes in the transaction of its work.
package replies

import (
	"cmp"
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// MaxReason bounds a reason, in bytes.
const MaxReason = 500

// Refusal is exported by package router.
type Refusal string

func (r Refusal) Error() string { return "refused: " + string(r) }

// IsRefusal reports whether err is a [Refusal], or wraps one.
func IsRefusal(err error) bool { return errors.As(err, new(Refusal)) }

// Reason returns the text as it may be stored and sent.
func (r Refusal) Reason(db *sqldb.DB) string {
	return envelope.Text(db.Redact.Text(string(r)), MaxReason)
}

// Refusable calls fn, and rolls its writes back if it refuses.
func Refusable(ctx context.Context, tx sqldb.Querier, fn func() error) error {
	if err := tx.Do(ctx, sqldb.Q("SAVEPOINT refusable")); err != nil {
		return err
	}
	result := fn()
	if IsRefusal(result) {
		return cmp.Or(tx.Do(ctx, sqldb.Q("ROLLBACK TO SAVEPOINT refusable")), result)
	}
	return result
}

// Seal seals a reply with the key of the topic that it answers, which its receiver must have. So no config need know the topic
// that the reply goes to. Publish it under the returned context.
func Seal(ctx context.Context, sealer *seal.Sealer, answered, to string, reply *message.Message) (_ context.Context, err error) {
	reply.Payload, err = sealer.Seal(ctx, answered, to, reply.Payload)
	delete(reply.Metadata, envelope.MustSeal)
	return seal.AlreadySealed(ctx), err
}

// An Asker waits for the answer to a message.
type Asker struct {
	envelope.Asker
	// Sealed says that the message came sealed.
	Sealed bool
}

// AskerOf returns who waits for the message that is being handled, or nil.
func AskerOf(ctx context.Context) (*Asker, error) {
	msg := envelope.Current(ctx)
	if msg == nil || msg.Metadata[envelope.Request] == "" {
		return nil, nil
	}
	m := msg.Metadata
	asker, err := envelope.ParseAsker(m[envelope.Request])
	if err != nil {
		return nil, fault.Permanent.Mark(err)
	}
	if asker.ID != msg.UUID && asker.ID != m[envelope.ReplacedID] && msg.UUID != m[envelope.OwnID] {
		return nil, nil // a handler has passed on the metadata of another message
	}
	return &Asker{asker, seal.IsSealed(msg.Payload)}, nil
}

// Refusing returns the answer that says no. The reason is its payload, so that it can be sealed.
func Refusing(db *sqldb.DB, no Refusal) *message.Message {
	msg := message.NewMessage("", []byte(no.Reason(db)))
	msg.Metadata[envelope.Refused] = "1"
	return msg
}

// Answer makes msg the answer, and calls publish with its topic.
func (a Asker) Answer(ctx context.Context, sealer *seal.Sealer, msg *message.Message, publish func(ctx context.Context, topic string) error) (err error) {
	to := envelope.AnswerTopic(a.Service)
	// Two handlers can answer. The first answer stands.
	msg.UUID, msg.Metadata[envelope.Request], msg.Metadata[envelope.CopiesDiffer] = envelope.AnswerID(a.Topic, a.ID), a.String(), "1"
	if a.Sealed || sealer.Seals(a.Topic) {
		if ctx, err = Seal(ctx, sealer, a.Topic, to, msg); err != nil {
			return err
		}
	}
	if err = publish(ctx, to); errors.Is(err, envelope.ErrInvalid) {
		return fault.Permanent.Mark(err)
	}
	return err
}

type recordKey struct{}

// WithRecord lets [Record] find the inbox record of an external handler's message, if that is a request.
func WithRecord(ctx context.Context, record *tables.Record) context.Context {
	if msg := envelope.Current(ctx); msg == nil || msg.Metadata[envelope.Request] == "" {
		return ctx
	}
	return context.WithValue(ctx, recordKey{}, record)
}

// Record marks the request as done in the transaction of its answer. A run after a crash could otherwise do what that answer has refused.
func Record(ctx context.Context, tx sqldb.Querier) (err error) {
	if record, ok := ctx.Value(recordKey{}).(*tables.Record); ok {
		_, err = tables.Inbox.Insert(ctx, tx, *record)
	}
	return err
}
