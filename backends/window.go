package backends

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	defaultPrefetch = 64
	// A session that has lasted this long has worked. It is also the pause after a denial, which takes a person to end.
	longSession = 5 * time.Second
	// A session that has lasted this long has subscribed, if it does not say so itself.
	steadySession = 2 * time.Second
)

// A Window holds the unacknowledged messages of one consumer, within its prefetch. A driver fills it through [Window.Open].
type Window struct {
	// Subscription has the driver's defaults for Prefetch and PrefetchBytes.
	Subscription

	core         *Core
	out          chan *message.Message
	count, bytes *semaphore.Weighted
	shares       sync.WaitGroup
	worked       atomic.Bool // a message has been acked
	started      chan error
	trouble      *mask.Line
}

// Consume implements [Backend]. A message's context ends once it is settled, or when the transport takes it back.
func (c *Core) Consume(ctx context.Context, sub Subscription) (<-chan *message.Message, error) {
	return c.ConsumeWith(ctx, sub, c.driver.Consumer)
}

// ConsumeWith is Consume with another [Driver.Consumer], as for dead letters.
func (c *Core) ConsumeWith(ctx context.Context, sub Subscription, consumer func(*Window) (Session, error)) (<-chan *message.Message, error) {
	sub.Prefetch = cmp.Or(max(sub.Prefetch, 0), c.driver.Prefetch, defaultPrefetch)
	sub.PrefetchBytes = cmp.Or(max(sub.PrefetchBytes, 0), c.driver.PrefetchBytes)
	log := c.driver.Logger.With("transport", c.driver.Name, "handler", sub.Handler, "topic", sub.Topic)
	w := &Window{
		Subscription: sub, core: c, out: make(chan *message.Message, sub.Prefetch), started: make(chan error, 1),
		count: semaphore.NewWeighted(int64(sub.Prefetch)), bytes: semaphore.NewWeighted(int64(sub.PrefetchBytes)),
		trouble: mask.NewLine(log, slog.LevelWarn, "consuming is interrupted; trying until it resumes"),
	}
	session, err := consumer(w)
	if err != nil {
		return nil, err
	}
	ctx, done, err := c.Begin(ctx)
	if err != nil {
		return nil, err
	}
	ctx, refuse := context.WithCancel(ctx)
	go func() {
		defer done()
		defer refuse()
		w.run(ctx, session)
	}()
	if c.driver.AwaitStart {
		if err := <-w.started; errors.Is(err, ErrRefused) {
			refuse()
			return nil, err
		}
	}
	return w.out, nil
}

func (w *Window) run(ctx context.Context, session Session) {
	defer close(w.out)
	defer w.trouble.Flush()
	defer w.setFailure(nil)
	for pauses := timing.Backoff(); ; {
		began := time.Now()
		connected, disconnect := context.WithCancel(ctx)
		err := w.runSession(connected, session)
		disconnect()
		w.shares.Wait()
		w.start(err)
		w.takeBack()
		if w.worked.Swap(false) || time.Since(began) > longSession {
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		if errors.Is(err, ErrDenied) {
			pause = longSession
		}
		if err != nil && ctx.Err() == nil {
			w.Report(err)
		}
		if timing.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// runSession keeps the last session's error for [Core.SubscribeError], until this one is seen to work.
func (w *Window) runSession(ctx context.Context, session Session) (err error) {
	defer func() { w.setFailure(err) }()
	if !w.core.driver.AwaitStart {
		defer time.AfterFunc(steadySession, func() { w.setFailure(nil) }).Stop()
	}
	return session(ctx)
}

func (w *Window) setFailure(err error) {
	w.core.mu.Lock()
	defer w.core.mu.Unlock()
	if w.core.failing[w] = err; err == nil {
		delete(w.core.failing, w)
	}
}

// takeBack drops the messages that nobody has received. It leaves those of an ordered
// subscription, because a reader that is still at work could get the message after one that was dropped.
func (w *Window) takeBack() {
	for !w.Ordered && len(w.out) > 0 {
		select {
		case <-w.out:
		default:
		}
	}
}

// Started lets Consume return: see [Driver.AwaitStart].
func (w *Window) Started() {
	w.setFailure(nil)
	w.start(nil)
}

func (w *Window) start(err error) {
	select {
	case w.started <- err:
	default:
	}
}

// Report logs a problem that does not end the session. A flood of them is summed up.
func (w *Window) Report(err error) { w.trouble.Write(slog.Any("error", err)) }

// Offer passes a message to the reader as it is, for a driver that bounds and watches its messages itself. It returns false if ctx ends first.
func (w *Window) Offer(ctx context.Context, msg *message.Message) bool {
	select {
	case w.out <- msg:
		return true
	case <-ctx.Done():
		return false
	}
}
