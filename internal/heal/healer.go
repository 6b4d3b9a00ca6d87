// Package heal makes a message take effect once, and in its key's order, on a transport that drops, repeats and reorders.
//
// The publisher numbers what it sends, and names the message before of each key ([Log]). A subscription records the numbers
// that it has got, and holds back a message that has come early ([Receiver]). Every few seconds it tells all publishers
// what it has. Each compares that with its receipts, and when the subscription has caught up, sends the rest again ([Healer]).
package heal

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	// Tick is the time between calls of [Healer.Step].
	Tick = time.Second
	// resendRate bounds the messages that one instance sends again in a second.
	resendRate = 10_000
)

// Outgoing is backends.Outgoing.
type Outgoing struct {
	Topic   string
	Message *message.Message
}

// Config describes a [Healer].
type Config struct {
	// Topic is where services talk.
	Topic string
	// Send is that of the backend.
	Send                   func(context.Context, []Outgoing) []error
	KeepHistory, KeepInbox time.Duration
}

// A Healer speaks for one instance of a service, as a subscriber and as a publisher.
type Healer struct {
	Config
	db        *sqldb.DB
	log       *Log
	token     int64
	receivers []*Receiver
	wake      timing.Signal
	resends   *rate.Limiter
	resendLog *mask.Line
	// deaf and mute are why letters cannot be received or sent.
	deaf, mute atomic.Pointer[error]
	twinAt     atomic.Int64
	// sends saves the query of most questions, which are about other topics or about quiet ones.
	sends atomic.Pointer[lastSent]
}

// New returns the healer of a log.
func New(log *Log, cfg Config) *Healer {
	return &Healer{
		Config: cfg, db: log.db, log: log, token: rand.Int64(), wake: timing.NewSignal(), resends: rate.NewLimiter(resendRate, maxWant),
		resendLog: mask.NewLine(log.db.Log(), slog.LevelWarn, "sending messages again that a subscriber misses"),
	}
}

// Name is the handler's name in the service's subscription to the healing topic.
func (h *Healer) Name() string { return "healing-" + strconv.FormatInt(h.log.id, 36) }

// Receiver adds a subscription. Call it, and then [Healer.Start], before the handler reads the transport.
func (h *Healer) Receiver(sub Subscription) *Receiver {
	r := newReceiver(h.db, sub, h.wake, &h.log.denied)
	r.address, h.receivers = sub.Route.hash(), append(h.receivers, r)
	return r
}

// Start reads the ledgers, and makes those that are missing. Call it before the subscriptions are declared.
func (h *Healer) Start(ctx context.Context) error {
	reports := map[*Receiver]report{}
	for _, r := range h.receivers {
		reports[r] = report{stalled: true} // its transport may need a moment
	}
	_, err := h.fold(ctx, reports, false)
	return err
}

// Run takes a step after each tick, and sooner while messages are early. When ctx ends it records what it has, and returns.
func (h *Healer) Run(ctx context.Context) {
	var asking errgroup.Group // a slow transport must not hold up the ledgers
	asking.SetLimit(2)
	ticks := time.NewTicker(Tick)
	defer ticks.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticks.C:
			questions, err := h.step(ctx)
			if h.trouble(ctx, err); len(questions) > 0 {
				asking.TryGo(func() error { h.ask(ctx, questions); return nil })
			}
		case <-h.wake:
			h.trouble(ctx, h.releaseEarly(ctx, true))
		case <-ctx.Done():
		}
	}
	_ = asking.Wait()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	h.close(last)
	h.resendLog.Flush()
}

// close records what has come since the last step. If that fails, those messages are sent again, and the inbox drops them.
func (h *Healer) close(ctx context.Context) {
	reports := map[*Receiver]report{}
	for _, r := range h.receivers {
		if rep, _ := r.takeReport(); len(rep.had) > 0 {
			reports[r] = report{fresh: rep.fresh}
		}
	}
	_, _ = h.fold(ctx, reports, false)
}

func (h *Healer) trouble(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		h.db.Trouble("check for lost messages", err)
	}
}

// Step is one tick of [Healer.Run], for a test that has its own clock.
func (h *Healer) Step(ctx context.Context) error {
	questions, err := h.step(ctx)
	if len(questions) > 0 {
		h.ask(ctx, questions)
	}
	return err
}

// step records what has come, and returns the questions that are due.
func (h *Healer) step(ctx context.Context) ([]question, error) {
	now := h.db.Time()
	reports := map[*Receiver]report{}
	for _, r := range h.receivers {
		rep, news := r.takeReport()
		if view := r.seen(); news || !now.Before(r.nextFold) || view.isBusy() {
			rep.stalled, rep.backlog = rep.stalled || h.hasTwin(), view.mayWant(now.UnixMicro()) && r.hasBacklog(ctx)
			reports[r] = rep
		}
	}
	questions, err := h.fold(ctx, reports, true)
	if err != nil {
		for r, rep := range reports {
			r.giveBack(rep)
		}
		return nil, err
	}
	return questions, h.releaseEarly(ctx, false)
}

// isBusy reports whether an answer or a message is expected, so that the ledger is worth reading at each tick.
func (l *ledger) isBusy() bool {
	for _, p := range l.Publishers {
		if p.Missing > 0 && p.Fruitless < stuckAfter {
			return true
		}
	}
	return false
}

func (r *Receiver) hasBacklog(ctx context.Context) bool {
	if r.Backlog == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, Tick)
	defer cancel()
	waiting, _ := r.Backlog(ctx) // a user who may not count must still be healed
	return waiting > 0
}

// fold adds reports to their ledgers. With mayAsk it returns the questions that are due.
func (h *Healer) fold(ctx context.Context, reports map[*Receiver]report, mayAsk bool) (questions []question, err error) {
	var queues []string
	for r := range reports {
		queues = append(queues, r.Queue)
	}
	if len(queues) == 0 {
		return nil, nil
	}
	var books map[string]*book
	err = h.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if books, err = openBooks(ctx, tx, queues...); err == nil && len(books) < len(queues) {
			if err = tables.Ledgers.Insert(ctx, tx, queues); err == nil {
				books, err = openBooks(ctx, tx, queues...)
			}
		}
		if err == nil {
			err = takeNotes(ctx, tx, books)
		}
		var asked []string
		questions = nil
		for r, rep := range reports {
			b := books[r.Queue]
			if err != nil || b == nil {
				return errors.Join(err, sqldb.ErrConflict)
			}
			b.follow(r.Route)
			b.take(rep, h.token)
			if b.forget(b.Now, h.KeepInbox); mayAsk && b.isTimeToAsk(rep.backlog) {
				b.Mute, b.AskedAt = h.muteness(), b.Now
				questions, asked = append(questions, b.ask(r, h.KeepInbox, rep.backlog)), append(asked, r.Queue)
				err = b.reviewLosses(ctx, tx)
			}
			err = errors.Join(err, b.save(ctx, tx))
		}
		return errors.Join(err, tables.Ledgers.SetAsked(ctx, tx, asked, false))
	})
	if err != nil {
		return nil, err
	}
	for r := range reports {
		b := books[r.Queue]
		r.see(b.ledger)
		r.nextFold = time.UnixMicro(b.AskedAt).Add(askEvery)
	}
	return questions, nil
}

// releaseEarly takes at most a fifth of the time, however many messages are early.
func (h *Healer) releaseEarly(ctx context.Context, woken bool) (err error) {
	for _, r := range h.receivers {
		if !r.takeEarly() && (woken || len(r.seen().Early) == 0) {
			continue
		}
		if wait := time.Until(r.nextRelease); wait > Tick {
			continue
		} else if !h.db.Frozen() && timing.Sleep(ctx, wait) != nil {
			break
		}
		began := time.Now()
		free := none
		if h.log.denied.Load() {
			free = unheard
		}
		l, failure := release(ctx, h.db, r.Queue, free)
		if r.nextRelease = time.Now().Add(4 * time.Since(began)); h.db.Frozen() {
			r.nextRelease = time.Time{}
		}
		if err = errors.Join(err, failure); failure == nil && l != nil {
			r.see(l)
		}
	}
	return err
}
