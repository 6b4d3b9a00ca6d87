package router_test

import (
	"bytes"
	"context"
	"database/sql"
	"log/slog"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func TestRunReportsEveryMistakeInRegistration(t *testing.T) {
	s := onSQLite(t)
	r, fn := s.Router(), recorder("x")
	undo := func(context.Context, *sql.Tx, event, poison.Entry) error { return nil }
	s.Topic.Handle(r, "twice", fn)
	s.Topic.Handle(r, "twice", fn)
	s.Topic.Handle(r, "two words", fn)
	s.Topic.Handle(r, "nil", nil)
	s.Topic.Handle(r, "skip", fn, router.SkipPoison())
	s.Topic.Handle(r, "tag", fn, router.Tags("a,b"))
	s.Topic.Handle(r, "sink", fn, router.Ordered(), router.PoisonTo(middleware.PoisonTopic(r.Outbox(), "dead")))
	s.Topic.Handle(r, "undo", fn, router.NewTopic[event]("other").Compensate(undo))
	s.Topic.HandleExternal(r, "group", func(context.Context, event) error { return nil }, router.GroupCommit(10))
	s.Topic.Check(r, nil)

	err := r.Run(t.Context())
	for _, want := range []string{
		`"twice": the name is taken`, `handler name "two words"`, `"nil": its function is nil`, `"skip": SkipPoison needs Ordered`,
		`"tag": tag name "a,b"`, `"sink": only the poison store`, `"undo": its compensation is for topic other`,
		`"group": inbox: an external handler`, `the checker of`,
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, r.Run(t.Context()), "runs once")
	assert.Panics(t, func() { s.Topic.Handle(r, "late", fn) })
}

func TestAChangeOfOrderOrTopicIsRefusedWithTheFix(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)()

		r = s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"), router.Ordered())
		assert.ErrorContains(s, r.Run(s.Context()), "millrace subscription set stock ordered")
		r = s.Router()
		router.NewTopic[event]("other").Handle(r, "stock", recorder("stock"))
		assert.ErrorContains(s, r.Run(s.Context()), "millrace subscription remove stock")
	})
}

func TestAConfiguredHandlerThatNobodyRegistersIsAWarning(t *testing.T) {
	s := onSQLite(t)
	s.Config.Handlers = map[string]router.HandlerConfig{"stcok": {Concurrency: 2}, "stock": {Concurrency: 2}}
	var log bytes.Buffer
	r := s.Router(router.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)()
	assert.Regexp(t, `\A[^\n]*level=WARN[^\n]*handler=stcok\n\z`, log.String(), "and a clean run logs nothing else")
}

// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/446
func TestAStopLetsARunningHandlerFinish(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, next := s.Router(), router.NewTopic[event](testenv.Name(s, "next"))
		ctx, stop := context.WithCancel(s.Context())
		defer stop()
		s.Topic.Handle(r, "slow", func(ctx context.Context, tx *sql.Tx, e event) error {
			stop()
			select { // long enough for a stop that did not wait to show
			case <-ctx.Done():
			case <-time.After(300 * time.Millisecond):
			}
			return next.Publish(ctx, r, tx, e)
		})
		s.Publish(r, 1)
		require.NoError(s, r.Run(ctx))

		r = s.Router()
		next.Handle(r, "end", recorder("end"))
		s.Start(r)
		s.Expect("end", 1)
		s.AwaitPoison(r, poison.Open, 0)
	})
}

// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/446
// Promise: Only the message's own failures count.
func TestAStopCostsNoAttempt(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry.Attempts, s.Config.Drain = 1, time.Millisecond
		r, started := s.Router(), make(chan struct{}, 1)
		s.Topic.Handle(r, "stock", func(ctx context.Context, _ *sql.Tx, _ event) error {
			started <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		})
		stop := s.Start(r)
		s.Publish(r, 1)
		testenv.Receive(s, started)
		stop()

		r = s.Router()
		s.Topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, _ event) error {
			return record(ctx, tx, "attempt", router.Message(ctx).Attempt)
		})
		s.Start(r)
		s.Expect("attempt", 1)
		s.AwaitPoison(r, poison.Open, 0)
	})
}

func TestAStopLeavesBehindAHandlerThatIgnoresIt(t *testing.T) {
	s := onSQLite(t)
	s.Config.Drain = 500 * time.Millisecond // time for the second message's claim to queue behind the handler
	r, started := s.Router(), make(chan struct{}, 1)
	s.Topic.Handle(r, "stock", func(context.Context, *sql.Tx, event) error {
		started <- struct{}{}
		<-t.Context().Done()
		return nil
	})
	stop := s.Start(r)
	s.PublishAll(r, 2, func(n int) []outbox.Option {
		return []outbox.Option{outbox.After(time.Duration(n) * time.Hour)}
	})
	testenv.Receive(t, started)
	advance(r, 2*time.Hour)
	stop()
	assert.Zero(t, s.Stored().Recorded().Count())
}

func TestAStopDoesNotWaitOutAPauseOrAnOutage(t *testing.T) {
	s := onSQLite(t)
	s.Config.Retry.Initial, s.Config.Drain = time.Hour, time.Hour
	r, failed := s.Router(), make(chan int, 100)
	s.Topic.HandleExternal(r, "sms", func(_ context.Context, e event) error {
		failed <- e.N
		return []error{errBug, middleware.Outage(errBug)}[e.N]
	})
	stop := s.Start(r)
	s.PublishAll(r, 2, nil)
	for first := testenv.Receive(t, failed); testenv.Receive(t, failed) == first; {
		continue
	}
	stop()
	s.AwaitPoison(r, poison.Open, 0)
	assert.Equal(t, 2, s.Stored().Queued().Count())
}

func TestAProcessThatNeverRunsCanPublish(t *testing.T) {
	everywhere(t, func(s *shop) {
		worker := s.Router()
		s.Topic.Handle(worker, "stock", recorder("stock"))
		s.Start(worker)
		s.Publish(s.Router(), 1)
		s.Expect("stock", 1)
	})
}

func TestAnyWatermillPubSubCanBeTheTransport(t *testing.T) {
	s := onSQLite(t)
	channel := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	r := s.Router(router.WithBackend(backends.Wrap(channel, func(backends.Subscription) (message.Subscriber, error) { return channel, nil })))
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)
	s.PublishAll(r, 5, nil)
	s.Expect("stock", upTo(5)...)
}

func startAndStop(s *shop, times int) {
	start := func() (*router.Router, func()) {
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		return r, s.Start(r)
	}
	for n := range times {
		r, stop := start()
		s.Publish(r, n)
		stop()
	}
	_, stop := start()
	s.Expect("stock", upTo(times)...)
	stop()
}

// Not parallel, so that every goroutine is its own.
func TestAHundredStartsAndStopsLeakNothing(t *testing.T) {
	for _, kind := range testenv.Transports() {
		t.Run(kind, func(t *testing.T) {
			s, starts := newShop(t, testenv.NewDatabase(t, "sqlite"), kind), 100
			if kind == "kafka" || kind == "rocketmq" { // joining a group is slow
				starts = 10
			}
			before := goleak.IgnoreCurrent()
			startAndStop(s, starts)
			goleak.VerifyNone(t, before)
			assert.Zero(t, s.DB.Stats().InUse)
		})
	}
}
