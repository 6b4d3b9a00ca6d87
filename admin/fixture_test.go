package admin_test

import (
	"context"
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
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// shop is a service with a database of its own. Its router never runs: instances are started beside it.
type shop struct {
	*admin.Admin
	*testshop.Shop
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
	s := &shop{Shop: testshop.New(t, db, "sql", router.WithTransports(kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport))}
	s.topic, s.Config.Transport = router.NewTopic[[]byte](s.Topic.Name()), transport
	s.Config.Retry.Attempts, s.Config.Retry.Later = 2, []time.Duration{time.Hour}
	s.r = s.Router()
	s.Admin = s.r.Admin().As("ops")
	return s
}

// start runs an instance with the handler "books".
func (s *shop) start(opts ...router.HandlerOption) (stop func()) {
	r := s.Router()
	s.topic.HandleExternal(r, "books", s.book, opts...)
	return s.Start(r)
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
	s.Helper()
	require.NoError(s.T, s.r.Outbox().Publish(s.topic.Name(), outbox.NewMessage([]byte(payload), append(opts, outbox.ID(id))...)))
}

// Stored has the clock of the shop's router.
func (s *shop) Stored() teststore.Stored { return teststore.Of(s.T, s.r.Store()) }

func (s *shop) status() admin.Status {
	s.Helper()
	return must(s.Status(s.Context()))(s.T)
}

// await waits until the first handler's status is as wanted.
func (s *shop) await(what string, done func(admin.HandlerStatus) bool) (h admin.HandlerStatus) {
	s.Helper()
	testenv.Eventually(s.T, what, func() bool { h = s.status().Handlers[0]; return done(h) })
	return h
}

// awaitLaterAttempt waits until the message has used its early attempts, which also wait in a row.
func (s *shop) awaitLaterAttempt(id string) (o admin.Outcome) {
	s.Helper()
	testenv.Eventually(s.T, "the wait for a later attempt", func() bool {
		o = s.awaitState(id, admin.ConsumeFailed).Handlers[0]
		return len(o.Attempts) > 1
	})
	return o
}

func (s *shop) awaitPoison(n int64) {
	s.Helper()
	s.await(fmt.Sprint(n, " poison"), func(h admin.HandlerStatus) bool { return h.Poison == n && h.Backlog == h.Blocked })
}

func (s *shop) awaitBooked(n int) {
	s.Helper()
	testenv.Eventually(s.T, fmt.Sprint(n, " booked"), func() bool { return len(s.booked()) >= n })
	s.await("no backlog", func(h admin.HandlerStatus) bool { return h.Backlog == 0 }) // a status from before the last booking may lack its row
}

func (s *shop) awaitSent() {
	s.Helper()
	testenv.Eventually(s.T, "an empty outbox", func() bool { return s.status().Outbox.Backlog == 0 })
}

func (s *shop) awaitState(id string, want admin.State) admin.Log {
	s.Helper()
	return s.AwaitState(s.r, id, want)
}

// audit returns the log as "actor action count", oldest first.
func (s *shop) audit() (lines []string) {
	for _, a := range slices.Backward(must(s.Audit(s.Context(), 0, 0))(s.T)) {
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
