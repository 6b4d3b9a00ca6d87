package router_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

var (
	crowd   = flag.Int("crowd", 60, "how many messages fail in the tests of trouble; more than a handler's default prefetch")
	errDown = errors.New("the gateway is down")
)

func numberedID(n int) []outbox.Option { return []outbox.Option{outbox.ID(fmt.Sprint("m", n))} }

// awaitHandler waits until the handler's status is as wanted, and returns it.
func awaitHandler(s *shop, r *router.Router, handler, what string, wanted func(admin.HandlerStatus) bool) (found admin.HandlerStatus) {
	s.Helper()
	testenv.Eventually(s, what, func() bool {
		status, err := r.Admin().Status(s.Context())
		require.NoError(s, err)
		for _, found = range status.Handlers {
			if found.Handler == handler {
				return wanted(found)
			}
		}
		return false
	})
	return found
}

func outcomeOf(s *shop, r *router.Router, id string) admin.Outcome {
	s.Helper()
	logs, err := r.Admin().Trace(s.Context(), id)
	require.NoError(s, err)
	return logs[0].Handlers[0]
}

// logBuffer is a log that a test can read while it is written.
type logBuffer struct{ testenv.LogBook }

func (l *logBuffer) option() router.Option {
	return router.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

// Promise: Trouble stays where it is.
func TestMessagesInAnOutageHoldUpNoOther(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry = router.RetryConfig{}
		var healed atomic.Bool
		r := s.Router()
		s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, e event) error {
			assert.Equal(s, 1, router.Message(ctx).Attempt)
			if e.N < *crowd && !healed.Load() {
				return middleware.Outage(errDown)
			}
			return record(ctx, tx, "charge", e.N)
		})
		s.Start(r)
		all := upTo(*crowd + 20)
		s.PublishAll(r, len(all), numberedID)
		s.Expect("charge", all[*crowd:]...)

		status := awaitHandler(s, r, "charge", "the postponed messages", func(h admin.HandlerStatus) bool { return h.Postponed == int64(*crowd) })
		assert.GreaterOrEqual(s, status.Backlog, status.Postponed)
		assert.Equal(s, errDown.Error(), status.LastError)
		assert.Zero(s, status.Retries)
		outcome := outcomeOf(s, r, "m0")
		assert.Equal(s, admin.Postponed, outcome.State)
		assert.Equal(s, "outage: the gateway is down", outcome.Note)
		assert.Empty(s, outcome.Attempts)

		healed.Store(true)
		s.Expect("charge", all...)
	})
}

// Promise: Trouble stays where it is.
func TestFailingMessagesHoldUpNoOther(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry = router.RetryConfig{Initial: time.Hour}
		var log logBuffer
		var failures atomic.Int64
		r := s.Router(log.option())
		s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N < *crowd {
				failures.Add(1)
				return errBug
			}
			return record(ctx, tx, "charge", e.N)
		})
		stop := s.Start(r)
		s.PublishAll(r, *crowd+20, nil)
		s.Expect("charge", upTo(*crowd + 20)[*crowd:]...)
		awaitHandler(s, r, "charge", "the retries", func(h admin.HandlerStatus) bool { return h.Retries == int64(*crowd) })
		assert.EqualValues(s, *crowd, failures.Load())

		stop()
		assert.LessOrEqual(s, strings.Count(log.String(), "attempt failed"), 18, "five lines and a summary in each half minute")
		assert.Contains(s, log.String(), " times=")
	})
}

// Promise: Only the message's own failures count.
func TestNotNowCostsNoAttempt(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry.Attempts = 1
		var runs atomic.Int64
		r := s.Router()
		s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, _ event) error {
			switch n := runs.Add(1); {
			case n < 8:
				return middleware.NotNow(nil, time.Millisecond)
			case n == 8:
				return middleware.NotNow(errors.New("429"), time.Hour)
			}
			return record(ctx, tx, "charge", router.Message(ctx).Attempt)
		})
		s.Start(r)
		s.Publish(r, 0, outbox.ID("m"))
		testenv.Eventually(s, "the long wait", func() bool {
			return s.Stored().Queued().DelayedByAtLeast(50*time.Minute).Count() == 1
		})
		assert.Equal(s, "not now: 429", outcomeOf(s, r, "m").Note)
		assert.EqualValues(s, 8, runs.Load())
		advance(r, time.Hour+time.Second)
		s.Expect("charge", 1)
	})
}

// Returning nil from inside the inbox's transaction would record the message as handled.
func TestARetryInsideTheInboxWaitsInPlace(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, e event) error {
		if router.Message(ctx).Attempt < 3 {
			return errBug
		}
		return record(ctx, tx, "charge", e.N)
	}, router.ReplaceChain(func(c router.Chain) []message.HandlerMiddleware {
		return []message.HandlerMiddleware{c.Poison, c.Dedup, c.Retry}
	}))
	s.Start(r)
	s.Publish(r, 1)
	s.Expect("charge", 1)
}

// Promise: Trouble stays where it is.
func TestGoexitIsAFailure(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		for name, opts := range map[string][]router.HandlerOption{"alone": nil, "grouped": {router.GroupCommit(8)}} {
			s.Topic.Handle(r, name, func(ctx context.Context, tx *sql.Tx, e event) error {
				if e.N%2 == 1 {
					runtime.Goexit()
				}
				return record(ctx, tx, name, e.N/2)
			}, opts...)
		}
		s.Start(r)
		s.PublishAll(r, 24, nil)
		s.Expect("alone", upTo(12)...)
		s.Expect("grouped", upTo(12)...)
		dead := s.AwaitPoison(r, poison.Open, 24)[0]
		assert.Contains(s, dead.Error, "runtime.Goexit")
		assert.Contains(s, dead.Attempts[2].Stack, "TestGoexitIsAFailure")
	})
}

func TestACommitBeforeGoexitIsNotTakenForASuccess(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "ledger", func(_ context.Context, tx *sql.Tx, _ event) error {
		assert.NoError(t, tx.Commit()) //millracevet:ignore the test is about this mistake
		runtime.Goexit()
		return nil
	})
	s.Start(r)
	s.PublishAll(r, 1, nil)
	assert.Contains(t, s.AwaitPoison(r, poison.Open, 1)[0].Error, "committed or rolled back")
}

// Promise: Trouble stays where it is.
func TestAHandlerThatIgnoresItsTimeoutHoldsUpNoOther(t *testing.T) {
	everywhere(t, func(s *shop) {
		const hung = 2 // as many as the handler can hold
		s.Config.Lease, s.Config.Retry.Attempts = 4*time.Second, 100
		s.Config.Handlers = map[string]router.HandlerConfig{"charge": {Concurrency: hung, Prefetch: hung, Timeout: 500 * time.Millisecond}}
		var log logBuffer
		var running atomic.Int64
		r, release := s.Router(log.option()), make(chan struct{})
		s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N < hung && router.Message(ctx).Attempt == 1 {
				running.Add(1)
				<-release
			}
			return record(ctx, tx, "charge", e.N)
		})
		s.Start(r)
		s.PublishAll(r, 10, numberedID)
		s.Expect("charge", upTo(10)[hung:]...)

		awaitHandler(s, r, "charge", "the overdue runs", func(h admin.HandlerStatus) bool { return h.Overdue == hung })
		assert.Equal(s, "the handler is still running after its timeout", outcomeOf(s, r, "m0").Note)
		assert.Contains(s, log.String(), "still running after its timeout")
		assert.EqualValues(s, hung, scrape(s, r)["handler_overdue charge"])
		testenv.Eventually(s, "the rollback of their transactions", func() bool { return inUse(s) == 0 })

		close(release)
		s.Expect("charge", upTo(10)...)
		s.Stored().Queued().Await(0)
		assert.EqualValues(s, hung, running.Load(), "no second run overlapped")
		assert.Contains(s, outcomeOf(s, r, "m0").Attempts[0].Error, "kept running after its timeout")
	})
}

func TestAHungMessageLetsItsBatchGo(t *testing.T) {
	s := onSQLite(t)
	s.Config.Lease, s.Config.Retry.Attempts = 4*time.Second, 100
	s.Config.Handlers = map[string]router.HandlerConfig{"count": {Concurrency: 1, Timeout: 200 * time.Millisecond}}
	r, release := s.Router(), make(chan struct{})
	s.Topic.Handle(r, "count", func(ctx context.Context, tx *sql.Tx, e event) error {
		if e.N == 29 {
			<-release
		}
		return record(ctx, tx, "count", e.N)
	}, router.GroupCommit(30))
	s.Start(r)
	s.PublishAll(r, 30, nil)
	s.Expect("count", upTo(29)...)
	close(release)
	s.Expect("count", upTo(30)...)
}

type sinkFunc func(poison.Failure) error

func (fn sinkFunc) Add(_ context.Context, f poison.Failure) error { return fn(f) }

func TestAPoisonSinkThatIsDownHoldsUpNoOther(t *testing.T) {
	s := onSQLite(t)
	var healed atomic.Bool
	var failures atomic.Int64
	r, stored := s.Router(), make(chan poison.Failure, *crowd)
	s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, e event) error {
		if e.N < *crowd {
			failures.Add(1)
			return middleware.Permanent(errBug)
		}
		return record(ctx, tx, "charge", e.N)
	}, router.PoisonTo(sinkFunc(func(f poison.Failure) error {
		if !healed.Load() {
			return errDown
		}
		stored <- f
		return nil
	})))
	s.Start(r)
	s.PublishAll(r, *crowd+1, nil)
	s.Expect("charge", *crowd)
	awaitHandler(s, r, "charge", "the waiting messages", func(h admin.HandlerStatus) bool { return h.Postponed == int64(*crowd) })

	healed.Store(true)
	s.Stored().Queued().Await(0)
	require.Len(t, stored, *crowd)
	assert.Equal(t, errBug.Error(), (<-stored).Error)
	assert.EqualValues(t, *crowd, failures.Load(), "none ran again")
}

// backlogged is a transport whose whole backlog is ready at once.
type backlogged struct {
	backends.Backend
	messages chan *message.Message
}

func (b backlogged) Consume(context.Context, backends.Subscription) (<-chan *message.Message, error) {
	return b.messages, nil
}

func TestRetriesYieldToNewMessagesOfTheTransport(t *testing.T) {
	const bad = 200
	s := onSQLite(t)
	s.Config.Retry.Attempts = 100
	pubSub := gochannel.NewGoChannel(gochannel.Config{}, nil)
	backend := backlogged{backends.Wrap(pubSub, func(backends.Subscription) (message.Subscriber, error) { return pubSub, nil }), make(chan *message.Message, bad+1)}
	for n := range bad + 1 {
		msg, err := s.Topic.Message(event{N: n}, numberedID(n)...)
		require.NoError(t, err)
		msg.SetContext(backends.WithFirstDelivery(t.Context()))
		backend.messages <- msg
	}
	var failures atomic.Int64
	r := s.Router(router.WithBackend(backend))
	s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, e event) error {
		if e.N < bad {
			failures.Add(1)
			return errBug
		}
		return record(ctx, tx, "failures before", int(failures.Load()))
	})
	s.Start(r)
	testenv.Eventually(t, "the good message", func() bool { return len(s.Effects("failures before")) > 0 })
	assert.LessOrEqual(t, s.Effects("failures before")[0], bad*5/4)
}
