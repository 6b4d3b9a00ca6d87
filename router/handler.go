package router

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/store"
)

type handler struct {
	name, topic string
	fn          message.HandlerFunc
	cfg         HandlerConfig
	engine      *queue.Handler
	receiver    *heal.Receiver // nil unless the handler is healed
	// needsTx says that fn needs a transaction, even if the inbox does not open one.
	needsTx bool
	batch   bool
	// txLimit is how long its transaction may stay open, or zero if it has no timeout.
	txLimit   time.Duration
	poisonLog *mask.Line
	// events are the types that the handler of a stream knows.
	events []string
	types  []catalog.Message
	// raw says that the topic was given by name. Otherwise sealed says whether the code seals it.
	raw, sealed bool

	// Set by options.
	external, ordered, skipPoison bool
	ignoreUnknown                 bool
	allowKeyless, copiesDiffer    bool
	beside                        []string
	renamed                       string // the name in the code, if name is an earlier one
	tags                          []string
	groupCommit                   int
	isolation                     sql.IsolationLevel
	publishTo                     string
	deriveID, preferID            func(*message.Message) (string, error)
	classify                      func(error) error
	deduper                       middleware.Deduper
	sink                          middleware.PoisonSink
	middlewares                   []message.HandlerMiddleware
	replace                       func(Chain) []message.HandlerMiddleware
	compensations                 []compensation
}

var errNilHandler = errors.New("its function is nil")

// Handle registers a transactional handler. Its writes in tx, the messages it publishes in tx and
// the record that it ran commit together, so each message takes effect once. It must neither commit
// nor roll back, and must return every error that tx gives it.
//
// The name is the handler's durable identity within the service: its queue, inbox and poison go by it. To change it, use [Formerly].
// [Router.Run] reports mistakes in registration.
func (t Topic[T]) Handle(r *Router, name string, fn func(ctx context.Context, tx *sql.Tx, value T) error, opts ...HandlerOption) {
	h := &handler{name: name, topic: t.name, needsTx: true}
	t.add(r, h, fn == nil, opts, func(ctx context.Context, value T) error {
		return r.inTx(ctx, h, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, tx, value) })
	})
}

// inTx runs fn in the inbox's transaction, or in a new one if the inbox has been replaced by something that opens none.
func (r *Router) inTx(ctx context.Context, h *handler, fn func(context.Context, *sql.Tx) error) error {
	if tx, ok := store.TxFrom(ctx); ok {
		return fn(ctx, tx)
	}
	return queue.From(ctx).RunWork(ctx, r.db(), tables.HandlerQueue(r.cfg.Service, h.name), sqldb.Work{
		Isolation: h.isolation, Limit: h.txLimit,
		Run: func(ctx context.Context, tx *sql.Tx, _ func()) error { return fn(ctx, tx) },
	})
}

// HandleExternal registers a handler whose effects lie outside the database. It holds no transaction,
// and a crash can make it run again: pass [Info.IdempotencyKey] to whatever it calls.
func (t Topic[T]) HandleExternal(r *Router, name string, fn func(ctx context.Context, value T) error, opts ...HandlerOption) {
	t.add(r, &handler{name: name, topic: t.name, external: true}, fn == nil, opts, fn)
}

func (t Topic[T]) add(r *Router, h *handler, isNil bool, opts []HandlerOption, fn func(context.Context, T) error) {
	if !isNil {
		h.fn = withoutOutput(t.decoding(fn))
	}
	h.copiesDiffer, h.sealed, h.types = t.copiesDiffer, t.sealed, []catalog.Message{t.Describe()}
	if t.isEvent {
		h.events, h.ignoreUnknown = []string{t.event}, true
	}
	r.add(h, opts, cmp.Or(t.check(), r.db().Sealer.CheckRename(t.name, t.renamed)))
}

func (t Topic[T]) decoding(fn func(context.Context, T) error) func(context.Context, *message.Message) error {
	return func(ctx context.Context, msg *message.Message) error {
		value, err := t.Decode(msg)
		if err != nil {
			return err
		}
		return fn(ctx, value)
	}
}

func withoutOutput(fn func(context.Context, *message.Message) error) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) { return nil, fn(msg.Context(), msg) }
}

// HandleRaw registers a Watermill handler. It is transactional, and finds its transaction with
// [store.TxFrom], unless it is [External]. The messages it returns go to the topic named by [PublishTo].
func (r *Router) HandleRaw(name, topic string, fn message.HandlerFunc, opts ...HandlerOption) {
	h := &handler{name: name, topic: topic, raw: true}
	if fn != nil {
		h.fn = func(msg *message.Message) ([]*message.Message, error) {
			own := msg.Copy() // an early Ack must not settle a message whose transaction may yet fail
			own.SetContext(msg.Context())
			return fn(own)
		}
	}
	r.add(h, opts, envelope.CheckName("topic", topic))
}

func (r *Router) add(h *handler, opts []HandlerOption, topicErr error) {
	for _, opt := range opts {
		opt(h)
	}
	r.Declare(fmt.Sprintf("handler %q", h.name), func() error {
		if err := cmp.Or(envelope.CheckName("handler", h.name), topicErr, h.check()); err != nil {
			return err
		}
		if slices.ContainsFunc(r.handlers, h.sharesName) {
			return errors.New("the name is taken: give each handler of a service its own")
		}
		if h.ignoreUnknown {
			h.tags = slices.Sorted(slices.Values(h.events)) // sorted, because a change of tags is recorded
		}
		if h.topic == envelope.SagaTopic(r.cfg.Service, h.name) {
			h.tags = nil // a saga's options go to all its handlers, but its replies and timers must never be filtered
		}
		err := r.list(h)
		if err != nil {
			return err
		}
		if h.cfg, err = r.configOf(h); err != nil {
			return err
		}
		if err := h.checkBatch(); err != nil {
			return err
		}
		h.deriveID, h.preferID = r.unsealForID(h.topic, h.deriveID), r.unsealForID(h.topic, h.preferID)
		r.handlers = append(r.handlers, h)
		if h.raw && !h.sealed {
			return nil
		}
		return r.useTopic(h.topic, h.sealed, h.events...)
	})
}

func (h *handler) sharesName(other *handler) bool {
	return h.name == other.name || h.name == other.renamed || h.renamed != "" && (h.renamed == other.name || h.renamed == other.renamed)
}

func (r *Router) handlerNamed(name string) *handler {
	for _, h := range r.handlers {
		if h.name == name {
			return h
		}
	}
	return nil
}

// check refuses options that cannot work together.
func (h *handler) check() error {
	for _, tag := range h.tags {
		if err := envelope.CheckName("tag", tag); err != nil {
			return err
		}
	}
	for _, c := range h.compensations {
		if c.topic != h.topic {
			return fmt.Errorf("its compensation is for topic %s: use the handler's own topic", c.topic)
		}
		if c.event != "" && h.events != nil && !slices.Contains(h.events, c.event) {
			return fmt.Errorf("it has a compensation for event %s, which it does not take", c.event)
		}
	}
	switch {
	case h.fn == nil:
		return errNilHandler
	case h.events != nil && h.tags != nil:
		return errors.New("the events of a stream travel as tags: remove Tags")
	case h.events == nil && h.ignoreUnknown:
		return errors.New("IgnoreUnknown is for the handler of a stream")
	case h.renamed != "" && h.renamed == h.name:
		return errors.New("its name in Formerly must be the earlier one")
	case h.renamed != "" && envelope.CheckName("handler", h.renamed) != nil:
		return envelope.CheckName("handler", h.renamed)
	case h.skipPoison && !h.ordered:
		return errors.New("SkipPoison needs Ordered: an unordered handler holds no key")
	case h.sink != nil && h.ordered && !h.skipPoison:
		return errors.New("only the poison store can hold a key: add SkipPoison, or remove PoisonTo")
	case h.sink != nil && h.compensations != nil:
		return errors.New("compensation starts from the poison store: remove PoisonTo")
	case h.deduper != nil && h.groupCommit != 0:
		return errors.New("GroupCommit needs the SQL inbox: remove DedupWith")
	case h.deduper != nil && slices.ContainsFunc(h.types, func(m catalog.Message) bool { return m.Answer != nil }):
		return errors.New("an answer commits with its record in the SQL inbox: remove DedupWith")
	case h.publishTo != "":
		return envelope.CheckName("topic", h.publishTo)
	}
	return nil
}

func (h *handler) mistake(err error) error { return fmt.Errorf("handler %q: %w", h.name, err) }
