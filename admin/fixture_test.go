package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// shop is a service with a database of its own. Its router never runs: instances are started beside it.
type shop struct {
	*admin.Admin
	t     *testing.T
	cfg   router.Config
	db    *sql.DB
	r     *router.Router
	topic router.Topic[[]byte]

	buggy   atomic.Bool
	mu      sync.Mutex
	handled []string
}

func eachShop(t *testing.T, test func(t *testing.T, s *shop)) {
	t.Helper()
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) { test(t, newShop(t, db, router.TransportConfig{})) })
}

func newShop(t *testing.T, db testenv.Database, transport router.TransportConfig) *shop {
	s := &shop{t: t, db: db.Open(t), topic: router.NewTopic[[]byte](testenv.Name(t, "paid")), cfg: router.Config{
		Service: testenv.Name(t, "shop"), Database: router.DatabaseConfig{Driver: db.Driver}, Transport: transport,
		Retry: router.RetryConfig{Attempts: 2, Initial: time.Millisecond, Later: []time.Duration{time.Hour}},
	}}
	s.r = s.instance()
	s.Admin = s.r.Admin().As("ops")
	return s
}

func (s *shop) instance(opts ...router.Option) *router.Router {
	r, err := router.New(s.t.Context(), s.cfg, s.db, append([]router.Option{router.WithLogger(testenv.Logger(s.t)), router.WithTransports(kafka.Transport, rocketmq.Transport)}, opts...)...)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = r.Close() })
	return r
}

func (s *shop) run(r *router.Router) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	select {
	case <-r.Running():
	case err := <-ended:
		require.NoError(s.t, err)
	}
	stop = sync.OnceFunc(func() { cancel(); require.NoError(s.t, <-ended) })
	s.t.Cleanup(stop)
	return stop
}

// start runs an instance with the handler "books".
func (s *shop) start(opts ...router.HandlerOption) (stop func()) {
	r := s.instance()
	s.topic.HandleExternal(r, "books", s.book, opts...)
	return s.run(r)
}

// book fails as its payload says while the shop is buggy.
func (s *shop) book(_ context.Context, payload []byte) error {
	switch text := string(payload); {
	case text == "flaky" && s.buggy.Load():
		return errors.New("the ledger is busy")
	case text == "hopeless", text != "fine" && s.buggy.Load():
		return middleware.Permanent(fmt.Errorf("cannot book %s", text))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handled = append(s.handled, string(payload))
	return nil
}

func (s *shop) booked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.handled)
}

func (s *shop) publish(id, payload string, opts ...outbox.Option) {
	s.t.Helper()
	require.NoError(s.t, s.r.Outbox().Publish(s.topic.Name(), outbox.NewMessage([]byte(payload), append(opts, outbox.ID(id))...)))
}

func (s *shop) exec(query string, args ...any) {
	s.t.Helper()
	require.NoError(s.t, instance.Of(s.r.Store()).Pool().Do(s.t.Context(), sqldb.Q(query, args...)))
}

func (s *shop) status() admin.Status {
	s.t.Helper()
	return must(s.Status(s.t.Context()))(s.t)
}

// await waits until the first handler's status is as wanted.
func (s *shop) await(what string, done func(admin.HandlerStatus) bool) (h admin.HandlerStatus) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool { h = s.status().Handlers[0]; return done(h) })
	return h
}

// awaitLaterAttempt waits until the message has used its early attempts, which also wait in a row.
func (s *shop) awaitLaterAttempt(id string) (o admin.Outcome) {
	s.t.Helper()
	testenv.Eventually(s.t, "the wait for a later attempt", func() bool {
		o = s.awaitState(id, admin.ConsumeFailed).Handlers[0]
		return len(o.Attempts) > 1
	})
	return o
}

func (s *shop) awaitPoison(n int64) {
	s.t.Helper()
	s.await(fmt.Sprint(n, " poison"), func(h admin.HandlerStatus) bool { return h.Poison == n && h.Backlog == h.Blocked })
}

func (s *shop) awaitBooked(n int) {
	s.t.Helper()
	s.await(fmt.Sprint(n, " booked"), func(h admin.HandlerStatus) bool { return len(s.booked()) >= n && h.Backlog == 0 })
}

func (s *shop) awaitSent() {
	s.t.Helper()
	testenv.Eventually(s.t, "an empty outbox", func() bool { return s.status().Outbox.Backlog == 0 })
}

func (s *shop) awaitState(id string, want admin.State) (log admin.Log) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint(id, " to be ", want), func() bool {
		log = must(s.Trace(s.t.Context(), id))(s.t)[0]
		return log.State == want
	})
	return log
}

// audit returns the log as "actor action count", oldest first.
func (s *shop) audit() (lines []string) {
	for _, a := range slices.Backward(must(s.Audit(s.t.Context(), 0, 0))(s.t)) {
		lines = append(lines, fmt.Sprint(a.Actor, " ", a.Action, " ", a.Messages))
	}
	return lines
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
