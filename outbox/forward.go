package outbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/poison"
)

const (
	sendTimeout = 30 * time.Second
	// stopGrace lets a batch that is under way get its answers, so that a deploy sends nothing twice.
	stopGrace = 3 * time.Second
)

// Sender is the part of a [backends.Backend] that the forwarder needs.
type Sender interface {
	Send(ctx context.Context, batch []backends.Outgoing) []error
}

// ForwardConfig tunes [Outbox.Forward]. The zero value works.
type ForwardConfig struct {
	// Batch and BatchBytes bound one send. Defaults 1000 and 8 MiB.
	Batch, BatchBytes int
	// Senders is how many batches are under way at once, not counting messages whose answers are late. Default 3.
	Senders int
	// Lease is how long a silent instance keeps its batches. Default 15s.
	Lease time.Duration
	// UnroutableFor is how long a message waits for a subscriber before it is poison. Default 1h.
	UnroutableFor time.Duration
	// Refusals is how often the transport may refuse a message before it is poison. Default 5.
	Refusals int
}

type forwarder struct {
	*Outbox
	ForwardConfig
	to       Sender
	stream   backends.Stream // nil if the sender answers only for a whole batch
	late     sync.WaitGroup  // the sends, and what settles their late answers
	lateRoom *semaphore.Weighted
	down     atomic.Bool // the last answers all said that the transport is unavailable
	consumer *queue.Consumer
	full     fullTopics
	warn     rate.Sometimes
}

// Forward sends committed messages until ctx ends, and then returns nil. Any number of instances
// may run it. It waits out outages, keeps each key's order, moves what was sent to the history,
// and puts what can never be sent in the poison store.
//
// After a crash another instance sends the batch again, so a message can arrive twice. Without a router, call Store.Clean on a timer to expire the history.
// A topic or a broker that stops answering delays only its own messages, unless the backend is wrapped in a type of your own.
func (o *Outbox) Forward(ctx context.Context, to Sender, cfg ForwardConfig) error {
	if min(cfg.Batch, cfg.BatchBytes, cfg.Senders, cfg.Refusals) < 0 || min(cfg.Lease, cfg.UnroutableFor) < 0 {
		return errors.New("no field of ForwardConfig may be negative")
	}
	cfg.Batch, cfg.BatchBytes, cfg.Senders = cmp.Or(cfg.Batch, 1000), cmp.Or(cfg.BatchBytes, queue.DefaultForwardBatchBytes), cmp.Or(cfg.Senders, 3)
	cfg.UnroutableFor, cfg.Refusals = cmp.Or(cfg.UnroutableFor, queue.DefaultUnroutableFor), cmp.Or(cfg.Refusals, 5)
	if err := o.db.CheckWork(ctx, false); err != nil {
		return err
	}
	defer o.db.Join(o.cfg.Service, o.queue)()
	f := &forwarder{Outbox: o, ForwardConfig: cfg, to: to, full: fullTopics{topics: map[string]*fullTopic{}}, warn: rate.Sometimes{Interval: 30 * time.Second}}
	batches := cfg.Senders
	if f.stream, f.lateRoom = backends.StreamOf(to), semaphore.NewWeighted(int64(cfg.BatchBytes)); f.stream != nil {
		batches = 2*cfg.Senders + 1 // until a sick topic is noticed, each sender can give it a batch, and lateRoom one more
	}
	// Ordered keeps a key from having two messages unconfirmed, so a failed send cannot be overtaken.
	f.consumer = queue.NewConsumer(o.db, queue.Config{
		Queue: o.queue, Ordered: true, Series: true, Turns: true, Move: f.mover(), Log: logOf(to), History: o.cfg.Service, Lease: cfg.Lease,
		Batch: cfg.Batch, BatchBytes: cfg.BatchBytes, Limit: cfg.Batch * batches, Bytes: cfg.BatchBytes * batches,
	})
	defer o.poisonLog.Flush()
	defer f.consumer.Close()

	work, cancel := timing.Grace(ctx, stopGrace)
	defer cancel()
	var senders sync.WaitGroup
	for range cfg.Senders {
		senders.Go(func() { f.run(ctx, work) })
	}
	senders.Wait()
	f.late.Wait()
	return nil
}

// logOf returns what numbers the messages. Only a router has that, because only a router can send them again.
func logOf(to Sender) *heal.Log {
	if numbering, ok := to.(interface{ Log() *heal.Log }); ok {
		return numbering.Log()
	}
	return nil
}

func (f *forwarder) run(ctx, work context.Context) {
	pauses := timing.Backoff()
	for {
		batch, err := f.consumer.Next(ctx)
		if err != nil {
			return
		}
		if f.forwardSeries(work, batch); !f.down.Load() {
			pauses.Reset()
		} else {
			_ = timing.Sleep(ctx, pauses.NextBackOff())
		}
	}
}

// forwardSeries sends the batch, and then the next message of each key whose last one was sent, until no series has more.
func (f *forwarder) forwardSeries(ctx context.Context, batch []*queue.Delivery) {
	for len(batch) > 0 && ctx.Err() == nil {
		batch = f.settle(ctx, f.await(ctx, f.launch(ctx, batch)))
	}
}

// settle finishes the messages that were sent, and postpones or poisons the others. It returns the next messages of their keys.
// Settling fails only when ctx has ended, and then closing the consumer gives the rest back.
func (f *forwarder) settle(ctx context.Context, answers []answer) (next []*queue.Delivery) {
	var sent []*queue.Delivery
	waiting := map[tables.Postponement][]*queue.Delivery{}
	for _, a := range answers {
		d, err := a.Delivery, a.err
		if envelope.CountsAsSent(d.Message, err) {
			sent = append(sent, d)
			continue
		}
		f.warn.Do(func() { f.db.Log().Warn("messages wait in the outbox", "topic", d.Topic, "error", err) })
		if p, wait := f.failed(ctx, d, err); wait {
			waiting[p] = append(waiting[p], d)
		}
	}
	_ = f.consumer.Finish(ctx, sent)
	for p, deliveries := range waiting {
		_ = f.consumer.Postpone(ctx, p, deliveries...)
	}
	if len(answers) > 0 {
		f.down.Store(len(waiting[unavailable])+len(waiting[interrupted]) == len(answers))
	}
	for _, a := range answers {
		if follower := a.Next(); follower != nil { // a failure has ended its series
			next = append(next, follower)
		}
	}
	return next
}

var (
	// unavailable sends a row to the back of the line, in case the transport's trouble is with it alone.
	unavailable = tables.Postponement{Reason: "unavailable"}
	// interrupted also restarts a wait for a subscriber, who cannot subscribe during an outage.
	interrupted = tables.Postponement{Reason: unavailable.Reason, Attempts: "[]"}
)

// failed says how an unsent message waits, or makes it poison.
func (f *forwarder) failed(ctx context.Context, d *queue.Delivery, err error) (p tables.Postponement, wait bool) {
	// The pause is a multiple of step, so that many rows share one pause and one UPDATE.
	const step = 250 * time.Millisecond
	p.After = min(max(d.Waited/2, step), 10*time.Second).Truncate(step)

	attempts := tables.DecodeAttempts[poison.Attempt](d.Attempts)
	this := poison.Attempt{Number: 1, At: d.Now, Error: tables.ErrorText(f.db.Redact.Text(err.Error())), Left: f.Refusals}
	if len(attempts) > 0 {
		last := attempts[len(attempts)-1]
		this.Number, this.Left = last.Number+1, last.Left
	}
	waitsForSubscriber := len(attempts) == 1 && this.Left == f.Refusals // its only attempt is the first "unroutable" answer
	switch {
	case errors.Is(err, backends.ErrFull):
		p.Reason = "full"
		f.full.add(d, err)
	case errors.Is(err, backends.ErrDenied), errors.Is(err, backends.ErrPartial): // an outage, but the other messages must not wait for it
		p.Reason = unavailable.Reason
		if waitsForSubscriber {
			p.Attempts = interrupted.Attempts
		}
	case errors.Is(err, backends.ErrRefused):
		if this.Left--; this.Left <= 0 {
			f.toPoison(ctx, d, poison.Refused, err, append(attempts, this))
			return p, false
		}
		p.Reason, p.Attempts = string(poison.Refused), tables.EncodeAttempts(append(attempts, this))
	case errors.Is(err, backends.ErrUnroutable):
		p.Reason = string(poison.Unroutable)
		// The wait counts from the first such answer: time spent in an outage is not the message's fault.
		if len(attempts) == 0 {
			p.Attempts = tables.EncodeAttempts([]poison.Attempt{this})
		} else if d.Now.Sub(attempts[0].At) >= f.UnroutableFor {
			this.Left = 0
			f.toPoison(ctx, d, poison.Unroutable, err, append(attempts, this))
			return p, false
		}
	case waitsForSubscriber:
		return interrupted, true
	default:
		return unavailable, true
	}
	return p, true
}

func (o *Outbox) toPoison(ctx context.Context, d *queue.Delivery, reason poison.Reason, cause error, attempts []poison.Attempt) {
	heal.Peel(d.Message)
	topic := d.Topic
	if envelope.CheckName("topic", topic) != nil {
		topic = "corrupt" // the cause quotes it
	}
	err := poisonstore.Add(ctx, o.db.DB, d, poisonstore.Failure{
		Entry:   tables.Entry{Service: o.cfg.Service, Topic: topic, Reason: string(reason), Error: cause.Error()},
		Message: d.Message, Attempts: tables.EncodeAttempts(attempts),
	})
	if err == nil {
		o.poisonLog.Write(slog.String("topic", topic), slog.String("id", d.Message.UUID), slog.String("reason", string(reason)), slog.String("error", cause.Error()))
	}
}
