package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/timing"
)

const directTries = 4

// Route says which way a message went.
type Route string

// The routes. A message that could go neither way has none.
const (
	// Direct means that the transport confirmed the message.
	Direct Route = "direct"
	// ViaOutbox means that the message is in the outbox, and a forwarder will send it.
	ViaOutbox Route = "outbox"
)

// Outcome is what became of a message given to a [ConfirmPublisher].
type Outcome struct {
	Topic   string
	Message *message.Message
	Route   Route
	// Tries is how often the transport was tried.
	Tries int
	// Err is set if the message could go neither way.
	Err error
}

// ConfirmPublisherConfig describes a [ConfirmPublisher]. The zero value works.
type ConfirmPublisherConfig struct {
	// Timeout bounds each of up to four tries. Default 2s.
	Timeout time.Duration
	// Outbox, if set, takes what the transport does not. Pass an outbox.Outbox that is being forwarded.
	Outbox message.Publisher
	// Probe is how often a degraded publisher checks whether the transport is back. Default 10s.
	Probe time.Duration
	// OnOutcome, if set, is told what became of each message.
	OnOutcome func(Outcome)
	// Logger hears of degrading and recovery. Default [slog.Default].
	Logger *slog.Logger
}

// ConfirmPublisher publishes with no transaction: it waits for the transport's confirm, and retries.
// With an outbox it degrades: once the transport is unavailable it writes there instead, and
// returns to direct sends when a probe succeeds. A retry can deliver a message twice, with one id.
// Unlike the router's Send, it records no direct send in the history.
type ConfirmPublisher struct {
	backend  backends.Backend
	cfg      ConfirmPublisherConfig
	degraded atomic.Bool

	mu     sync.Mutex // orders starting a probe against Close
	open   context.Context
	close  context.CancelFunc
	probes sync.WaitGroup
}

// NewConfirmPublisher wraps a backend, or any Watermill publisher that waits for confirms.
func NewConfirmPublisher(publisher message.Publisher, cfg ConfirmPublisherConfig) (*ConfirmPublisher, error) {
	if publisher == nil || cfg.Timeout < 0 || cfg.Probe < 0 {
		return nil, errors.New("confirm: the publisher is required, and Timeout and Probe must not be negative")
	}
	cfg.Timeout, cfg.Probe = cmp.Or(cfg.Timeout, 2*time.Second), cmp.Or(cfg.Probe, queue.DefaultDegradedProbe)
	cfg.Logger = mask.Logger(cfg.Logger)
	backend, ok := publisher.(backends.Backend)
	if !ok {
		backend = backends.Wrap(publisher, nil)
	}
	p := &ConfirmPublisher{backend: backend, cfg: cfg}
	p.open, p.close = context.WithCancel(context.Background())
	return p, nil
}

// Send publishes one message and says which way it went. It fails only if every way fails.
// A message without an id is given one. A keyed or delayed message goes by the outbox, if there is one.
// So does one of a sealed topic, which is refused if there is none.
func (p *ConfirmPublisher) Send(ctx context.Context, topic string, msg *message.Message) (Route, error) {
	o := Outcome{Topic: topic, Message: envelope.Stamp(ctx, msg)}
	ways := p.ways(msg)
	for i, way := range ways {
		wayCtx, cancel := ctx, func() {}
		if deadline, ok := ctx.Deadline(); ok && i < len(ways)-1 { // leave the other way its share
			wayCtx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		}
		err := way(wayCtx, &o)
		cancel()
		if err == nil {
			o.Err = nil
			break
		}
		o.Err = errors.Join(o.Err, err)
	}
	if p.cfg.OnOutcome != nil {
		p.cfg.OnOutcome(o)
	}
	return o.Route, o.Err
}

// A way is one route for a message. It notes in the outcome what it did.
type way func(context.Context, *Outcome) error

func (p *ConfirmPublisher) ways(msg *message.Message) []way {
	switch {
	case p.cfg.Outbox == nil:
		return []way{p.direct}
	case envelope.NeedsOutbox(msg), envelope.NeedsSealing(msg):
		return []way{p.viaOutbox}
	case p.Degraded():
		return []way{p.viaOutbox, p.direct}
	default:
		return []way{p.direct, p.viaOutbox}
	}
}

var errDelayed = fmt.Errorf("%w: a delay or a debounce needs the outbox: set ConfirmPublisherConfig.Outbox", envelope.ErrInvalid)

func (p *ConfirmPublisher) direct(ctx context.Context, o *Outcome) error {
	if envelope.AsksToWait(o.Message.Metadata) {
		return errDelayed
	}
	if err := cmp.Or(envelope.CheckID(o.Message), envelope.CheckSealed(o.Message), envelope.FixDeadline(o.Message.Metadata, time.Now)); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil { // says nothing about the transport
		return err
	}
	for pauses := timing.Backoff(); ; {
		o.Tries++
		try, cancel := context.WithTimeout(ctx, p.cfg.Timeout)
		err := p.backend.Send(try, []backends.Outgoing{{Topic: o.Topic, Message: o.Message}})[0]
		cancel()
		if envelope.CountsAsSent(o.Message, err) {
			o.Route = Direct
			return nil
		}
		final := errors.Is(err, backends.ErrUnroutable) || errors.Is(err, backends.ErrRefused)
		// The outbox waits better for one topic: while a queue is full, each retry is a duplicate for the other subscribers.
		final = final || p.cfg.Outbox != nil && (errors.Is(err, backends.ErrFull) || errors.Is(err, backends.ErrDenied))
		if final || o.Tries == directTries || timing.Sleep(ctx, pauses.NextBackOff()) != nil {
			if !final && !errors.Is(err, backends.ErrFull) && !errors.Is(ctx.Err(), context.Canceled) {
				p.degrade(err)
			}
			return fmt.Errorf("send to %s: %w", o.Topic, err)
		}
	}
}

func (p *ConfirmPublisher) viaOutbox(ctx context.Context, o *Outcome) error {
	msg := o.Message.Copy()
	msg.SetContext(ctx)
	if err := p.cfg.Outbox.Publish(o.Topic, msg); err != nil {
		return fmt.Errorf("write to the outbox: %w", err)
	}
	o.Route = ViaOutbox
	return nil
}

// Publish implements [message.Publisher]. It sends each message under its own context, and stops at the first failure.
func (p *ConfirmPublisher) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		if _, err := p.Send(msg.Context(), topic, msg); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the wrapped publisher.
func (p *ConfirmPublisher) Close() error {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.probes.Wait()
	return p.backend.Close()
}
