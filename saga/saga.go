// Package saga runs a business process that spans several messages or services.
//
// A [Saga] keeps typed state for each of its instances in one row. Each message locks that row, and changes it
// in the handler's transaction together with what it publishes. Declare the message that begins an instance
// with [Start]. Then list its steps with [Step], which undoes them after a refusal or silence.
// Or write the process yourself, with [On] and [Saga.OnTimer].
//
// Every process that runs a saga must declare all of it, before [router.Router.Run], which reports any mistake.
package saga

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/wire"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Saga declares a process whose instances each have a state of type S, which is stored as JSON.
// [router.Router.Run] refuses an S that would lose values in that form, such as one with an unexported field.
type Saga[S any] struct {
	r             *router.Router
	db            *instance.Instance
	service, name string
	nameInCode    string // differs from name after a rename
	opts          []router.HandlerOption
	// topics are those that it takes or sends on. The first is its own.
	topics []string
	// takes has the label of each topic or event that it has a handler for, and answers those that it answers.
	takes   []string
	answers map[string]func(S) (*message.Message, error)

	state                 stateCodec[S]
	steps                 []*step[S]
	timers                map[string]func(context.Context, *Instance[S]) error
	onCompleted, onUndone func(context.Context, *Instance[S]) error
}

// New declares a saga. Its name is durable, like a handler's: the instances go by it, and so does the
// handler that takes their replies and timers. The options apply to all of the saga's handlers.
// To rename the saga, pass [router.Formerly].
func New[S any](r *router.Router, name string, opts ...router.HandlerOption) *Saga[S] {
	sg := &Saga[S]{
		r: r, db: instance.Of(r.Store()), service: r.Admin().Service(), name: router.StoredName(name, opts...), nameInCode: name, opts: opts,
		state: stateCodec[S]{version: 1}, timers: map[string]func(context.Context, *Instance[S]) error{},
	}
	sg.topics, sg.answers = []string{sg.topic()}, map[string]func(S) (*message.Message, error){}
	sg.declare(codec.Check[S])
	sg.declare(sg.listState)
	r.HandleRaw(name, sg.topic(), sg.receive, append(slices.Clip(opts), router.AllowKeyless())...) // replies and timers may come in any order
	return sg
}

func (sg *Saga[S]) topic() string { return envelope.SagaTopic(sg.service, sg.name) }

func (sg *Saga[S]) declare(change func() error) {
	sg.r.Declare(fmt.Sprintf("saga %q", sg.name), change)
}

var errNilFunction = errors.New("a function is nil")

// Start makes a topic's messages begin instances. The function id says which instance a message belongs to, and fn fills in its state.
// If several topics can start the saga, the first message begins the instance, and the others run on it.
//
// An instance takes one message of the topic. Another with the same id is dropped if its value is equal, and is otherwise poison.
// The id is free again once the instance has ended and expired.
func Start[S, T any](sg *Saga[S], topic router.Topic[T], id func(T) string, fn func(ctx context.Context, s *Instance[S], value T) error, opts ...router.HandlerOption) {
	name := handlerName(sg, topic)
	handle(sg, topic, id, fn == nil, opts, func(ctx context.Context, tx *sql.Tx, ref tables.SagaRef, value T) error {
		row, err := tables.Sagas.LockOrAdd(ctx, sg.db.On(tx), ref)
		if err != nil {
			return err
		}
		return sg.change(ctx, tx, row, func(s *Instance[S]) error {
			sum := digest(ctx, topic, value)
			earlier, again := s.progress.Starts[name]
			if again && earlier != sum && earlier != jsonDigest(value) || !again && s.progress.Ended {
				return middleware.Permanent(fmt.Errorf("the id %q is in use: another message started an instance of saga %s with it, which is %s", ref.ID, sg.name, row.Status))
			}
			if again {
				s.received(ctx, topic.Name(), "dropped: it repeats the start")
				return nil
			}
			s.progress.Starts[name] = sum
			s.received(ctx, topic.Name(), "start")
			if err := fn(ctx, s, value); err != nil || s.missed == "" || s.moved || row.Status == "" {
				return err
			}
			return middleware.Permanent(s.tooLate(s.missed, "Deal with it by hand and discard it"))
		})
	})
}

// digest tells a repeated start from another use of its id. The value is encoded again, so the sender's spacing and order of fields do not count.
func digest[T any](ctx context.Context, topic router.Topic[T], value T) string {
	msg, err := encode(topic, value)
	if err != nil {
		return shortSum(envelope.Current(ctx).Payload) // the type can only be read
	}
	return shortSum(wire.Data(msg.Metadata, msg.Payload))
}

// jsonDigest is what the first release stored, whatever the topic's codec was.
func jsonDigest[T any](value T) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return ""
	}
	return shortSum(encoded)
}

func shortSum(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:16])
}

// encode makes a message with an id of its own, which a topic may require.
func encode[T any](topic router.Topic[T], value T) (*message.Message, error) {
	return topic.Message(value, outbox.ID(envelope.NewID()))
}

// On runs fn for a topic's messages, on the instance that id names.
//
// A message that comes before the start waits for it. Once it is a minute old, it uses attempts, until it is poison.
//
// A message is too late if the instance has ended, or if fn calls [Instance.Finish] or [Instance.Skip] when that can have no effect any more.
// It is then poison, unless the handler has [Handler.AfterEnd] or [Handler.DropAfterEnd].
func On[S, T any](sg *Saga[S], topic router.Topic[T], id func(T) string, fn func(ctx context.Context, s *Instance[S], value T) error, opts ...router.HandlerOption) *Handler[S, T] {
	h := &Handler[S, T]{saga: sg}
	handle(sg, topic, id, fn == nil, opts, func(ctx context.Context, tx *sql.Tx, ref tables.SagaRef, value T) error {
		row, err := tables.Sagas.Lock(ctx, sg.db.On(tx), ref)
		if errors.Is(err, sql.ErrNoRows) {
			return sg.notStarted(ctx, ref.ID)
		} else if err != nil {
			return err
		}
		return sg.change(ctx, tx, row, func(s *Instance[S]) error {
			if s.progress.Ended {
				return h.ended(ctx, s, topic.Name(), value)
			}
			s.received(ctx, topic.Name(), "handled")
			if err := fn(ctx, s, value); err != nil {
				return err
			}
			return h.missedStep(s)
		})
	})
	return h
}

// notStarted lets a young message wait at no cost, because its start is most likely just behind it.
func (sg *Saga[S]) notStarted(ctx context.Context, id string) error {
	err := fmt.Errorf("saga %s has no instance %q: it has not started yet, or it has expired", sg.name, id)
	if age := sg.db.Time().Sub(envelope.Published(envelope.Current(ctx))).Abs(); age < time.Minute {
		return middleware.NotNow(err, max(age/2, 100*time.Millisecond))
	}
	return err
}

func handlerName[S, T any](sg *Saga[S], topic router.Topic[T]) string {
	return sg.name + "." + label(topic)
}

// label names a topic, or one event of it.
func label[T any](topic router.Topic[T]) string {
	if event := topic.Event(); event != "" {
		return topic.Name() + "." + event
	}
	return topic.Name()
}

func handle[S, T any](sg *Saga[S], topic router.Topic[T], id func(T) string, isNil bool, opts []router.HandlerOption, fn func(context.Context, *sql.Tx, tables.SagaRef, T) error) {
	if isNil || id == nil {
		sg.declare(func() error { return fmt.Errorf("topic %s: %w", topic.Name(), errNilFunction) })
		return
	}
	sg.declare(func() error {
		sg.topics, sg.takes = append(sg.topics, topic.Name()), append(sg.takes, label(topic))
		return nil
	})
	if sg.nameInCode != sg.name {
		opts = slices.Insert(slices.Clip(opts), 0, router.Formerly(handlerName(sg, topic)))
	}
	topic.Handle(sg.r, sg.nameInCode+"."+label(topic), func(ctx context.Context, tx *sql.Tx, value T) error {
		ref := sg.ref(id(value))
		if ref.ID == "" || len(ref.ID) > envelope.MaxID {
			return middleware.Permanent(fmt.Errorf("the message gives saga %s an id of %d bytes: it must have 1 to %d", sg.name, len(ref.ID), envelope.MaxID))
		}
		return fn(ctx, tx, ref, value)
	}, slices.Concat(sg.opts, opts)...)
}

func (sg *Saga[S]) ref(id string) tables.SagaRef {
	return tables.SagaRef{Service: sg.service, Saga: sg.name, ID: id}
}

// OnTimer declares a timer, and runs fn when it fires. See [Instance.SetTimer]. The name is spelled like a handler's.
func (sg *Saga[S]) OnTimer(name string, fn func(ctx context.Context, s *Instance[S]) error) {
	sg.declare(func() error {
		known := sg.timers[name]
		err := cmp.Or(envelope.CheckName("timer", name), setOnce("timer "+name, &known, known != nil, fn, fn == nil))
		sg.timers[name] = known
		return err
	})
}

// OnCompleted runs fn once for an instance, in the transaction that finishes its last step or calls [Instance.End].
func (sg *Saga[S]) OnCompleted(fn func(ctx context.Context, s *Instance[S]) error) {
	sg.declare(func() error { return setOnce("OnCompleted", &sg.onCompleted, sg.onCompleted != nil, fn, fn == nil) })
}

// OnUndone runs fn once for an instance, in the transaction that finishes its last undo. [Instance.Reason] says why it was undone.
func (sg *Saga[S]) OnUndone(fn func(ctx context.Context, s *Instance[S]) error) {
	sg.declare(func() error { return setOnce("OnUndone", &sg.onUndone, sg.onUndone != nil, fn, fn == nil) })
}

func setOnce[F any](what string, field *F, isSet bool, fn F, isNil bool) error {
	switch {
	case isNil:
		return fmt.Errorf("%s: %w", what, errNilFunction)
	case isSet:
		return fmt.Errorf("%s is declared twice", what)
	}
	*field = fn
	return nil
}
