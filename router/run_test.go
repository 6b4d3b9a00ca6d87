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
	r, fn := s.router(), recorder("x")
	undo := func(context.Context, *sql.Tx, event, poison.Entry) error { return nil }
	s.topic.Handle(r, "twice", fn)
	s.topic.Handle(r, "twice", fn)
	s.topic.Handle(r, "two words", fn)
	s.topic.Handle(r, "nil", nil)
	s.topic.Handle(r, "skip", fn, router.SkipPoison())
	s.topic.Handle(r, "tag", fn, router.Tags("a,b"))
	s.topic.Handle(r, "sink", fn, router.Ordered(), router.PoisonTo(middleware.PoisonTopic(r.Outbox(), "dead")))
	s.topic.Handle(r, "undo", fn, router.NewTopic[event]("other").Compensate(undo))
	s.topic.HandleExternal(r, "group", func(context.Context, event) error { return nil }, router.GroupCommit(10))
	s.topic.Check(r, nil)

	err := r.Run(t.Context())
	for _, want := range []string{
		`"twice": the name is taken`, `handler name "two words"`, `"nil": its function is nil`, `"skip": SkipPoison needs Ordered`,
		`"tag": tag name "a,b"`, `"sink": only the poison store`, `"undo": its compensation is for topic other`,
		`"group": inbox: an external handler`, `the checker of`,
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, r.Run(t.Context()), "runs once")
	assert.Panics(t, func() { s.topic.Handle(r, "late", fn) })
}

func TestAChangeOfOrderOrTopicIsRefusedWithTheFix(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		s.run(r)()

		r = s.router()
		s.topic.Handle(r, "stock", recorder("stock"), router.Ordered())
		assert.ErrorContains(s, r.Run(s.Context()), "millrace subscription set stock ordered")
		r = s.router()
		router.NewTopic[event]("other").Handle(r, "stock", recorder("stock"))
		assert.ErrorContains(s, r.Run(s.Context()), "millrace subscription remove stock")
	})
}

func TestAConfiguredHandlerThatNobodyRegistersIsAWarning(t *testing.T) {
	s := onSQLite(t)
	s.cfg.Handlers = map[string]router.HandlerConfig{"stcok": {Concurrency: 2}, "stock": {Concurrency: 2}}
	var log bytes.Buffer
	r := s.router(router.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	s.topic.Handle(r, "stock", recorder("stock"))
	s.run(r)()
	assert.Regexp(t, `\A[^\n]*level=WARN[^\n]*handler=stcok\n\z`, log.String(), "and a clean run logs nothing else")
}

func TestAStopLetsARunningHandlerFinish(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, next := s.router(), router.NewTopic[event](testenv.Name(s, "next"))
		ctx, stop := context.WithCancel(s.Context())
		defer stop()
		s.topic.Handle(r, "slow", func(ctx context.Context, tx *sql.Tx, e event) error {
			stop()
			select { // long enough for a stop that did not wait to show
			case <-ctx.Done():
			case <-time.After(300 * time.Millisecond):
			}
			return next.Publish(ctx, r, tx, e)
		})
		s.publish(r, 1)
		require.NoError(s, r.Run(ctx))

		r = s.router()
		next.Handle(r, "end", recorder("end"))
		s.run(r)
		s.expect("end", 1)
		s.awaitPoison(r, poison.Open, 0)
	})
}

func TestAStopCostsNoAttempt(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.cfg.Retry.Attempts, s.cfg.Drain = 1, time.Millisecond
		r, started := s.router(), make(chan struct{}, 1)
		s.topic.Handle(r, "stock", func(ctx context.Context, _ *sql.Tx, _ event) error {
			started <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		})
		stop := s.run(r)
		s.publish(r, 1)
		testenv.Receive(s, started)
		stop()

		r = s.router()
		s.topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, _ event) error {
			return record(ctx, tx, "attempt", router.Message(ctx).Attempt)
		})
		s.run(r)
		s.expect("attempt", 1)
		s.awaitPoison(r, poison.Open, 0)
	})
}

func TestAStopLeavesBehindAHandlerThatIgnoresIt(t *testing.T) {
	s := onSQLite(t)
	s.cfg.Drain = 500 * time.Millisecond // time for the second message's claim to queue behind the handler
	r, started := s.router(), make(chan struct{}, 1)
	s.topic.Handle(r, "stock", func(context.Context, *sql.Tx, event) error {
		started <- struct{}{}
		<-t.Context().Done()
		return nil
	})
	stop := s.run(r)
	s.publishAll(r, 2, func(n int) []outbox.Option {
		return []outbox.Option{outbox.After(time.Duration(n) * time.Hour)}
	})
	testenv.Receive(t, started)
	advance(r, 2*time.Hour)
	stop()
	assert.Empty(t, s.numbers("SELECT 1 FROM millrace_inbox"))
}

func TestAStopDoesNotWaitOutAPauseOrAnOutage(t *testing.T) {
	s := onSQLite(t)
	s.cfg.Retry.Initial, s.cfg.Drain = time.Hour, time.Hour
	r, failed := s.router(), make(chan int, 100)
	s.topic.HandleExternal(r, "sms", func(_ context.Context, e event) error {
		failed <- e.N
		return []error{errBug, middleware.Outage(errBug)}[e.N]
	})
	stop := s.run(r)
	s.publishAll(r, 2, nil)
	for first := testenv.Receive(t, failed); testenv.Receive(t, failed) == first; {
		continue
	}
	stop()
	s.awaitPoison(r, poison.Open, 0)
	assert.Equal(t, []int{2}, s.numbers("SELECT COUNT(*) FROM millrace_queue"))
}

func TestAProcessThatNeverRunsCanPublish(t *testing.T) {
	everywhere(t, func(s *shop) {
		worker := s.router()
		s.topic.Handle(worker, "stock", recorder("stock"))
		s.run(worker)
		s.publish(s.router(), 1)
		s.expect("stock", 1)
	})
}

func TestAnyWatermillPubSubCanBeTheTransport(t *testing.T) {
	s := onSQLite(t)
	channel := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	r := s.router(router.WithBackend(backends.Wrap(channel, func(backends.Subscription) (message.Subscriber, error) { return channel, nil })))
	s.topic.Handle(r, "stock", recorder("stock"))
	s.run(r)
	s.publishAll(r, 5, nil)
	s.expect("stock", upTo(5)...)
}

func (s *shop) startAndStop(times int) {
	start := func() (*router.Router, func()) {
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		return r, s.run(r)
	}
	for n := range times {
		r, stop := start()
		s.publish(r, n)
		stop()
	}
	_, stop := start()
	s.expect("stock", upTo(times)...)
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
			s.startAndStop(starts)
			goleak.VerifyNone(t, before)
			assert.Zero(t, s.db.Stats().InUse)
		})
	}
}
