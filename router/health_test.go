package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func probe(h http.Handler) string {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/", nil))
	return fmt.Sprint(answer.Code, " ", strings.TrimSpace(answer.Body.String()))
}

// awaitHealth tries again, because a busy machine can make a probe time out.
func awaitHealth(s *shop, r *router.Router, liveness, readiness string) {
	s.Helper()
	testenv.Eventually(s, readiness, func() bool { return probe(r.Readiness()) == readiness })
	assert.Equal(s, liveness, probe(r.Liveness()))
}

func TestHealthFollowsTheRoutersLife(t *testing.T) {
	s := onSQLite(t)
	r, entered, release := s.Router(), make(chan struct{}), make(chan struct{})
	awaitHealth(s, r, "200 alive", "200 ready") // a publisher need not run

	s.Topic.Handle(r, "stock", func(context.Context, *sql.Tx, event) error {
		close(entered)
		<-release
		return nil
	})
	awaitHealth(s, r, "200 alive", "503 the router has not started yet")

	stop := s.Start(r)
	awaitHealth(s, r, "200 alive", "200 ready")

	s.Publish(r, 0)
	testenv.Receive(t, entered)
	go stop()
	awaitHealth(s, r, "200 alive", "503 the router is stopping")

	close(release)
	stop()
	awaitHealth(s, r, "503 the router has stopped", "503 the router is stopping")
}

func TestARouterThatFailedToStartIsNotAlive(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "not a name", recorder("stock"))
	require.Error(t, r.Run(t.Context()))
	awaitHealth(s, r, "503 the router has stopped", "503 the router is stopping")
}

// choosy is a subscriber that fails in one of its two steps, while it has an error.
type choosy struct {
	message.Subscriber
	step string
	err  atomic.Pointer[error]
}

func (c *choosy) SubscribeInitialize(string) error {
	if c.step == "initialize" {
		return *c.err.Load()
	}
	return nil
}

func (c *choosy) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if err := *c.err.Load(); err != nil && c.step == "subscribe" {
		return nil, err
	}
	return c.Subscriber.Subscribe(ctx, topic)
}

func TestAWrappedSubscriptionThatCannotBeMadeShowsItsError(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"initialize", "subscribe"} {
		t.Run(step, func(t *testing.T) {
			s, pubSub := onSQLite(t), gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
			subscriber := &choosy{Subscriber: pubSub, step: step}
			subscriber.err.Store(new(errors.New("invalid stream name")))
			r := s.Router(router.WithBackend(backends.Wrap(pubSub, func(backends.Subscription) (message.Subscriber, error) { return subscriber, nil })))
			s.Topic.Handle(r, "ship", recorder("ship"))
			s.Start(r)
			s.Publish(r, 1)
			const unready = "503 handler ship cannot subscribe to the transport: "
			awaitHealth(s, r, "200 alive", unready+"invalid stream name")
			awaitHandler(s, r, "ship", "the report", func(h admin.HandlerStatus) bool { return h.SubscribeError == "invalid stream name" })

			subscriber.err.Store(new(backends.Refusal(errors.New("nats://shop:s3cret@broker is too old"))))
			testenv.Eventually(t, "the refusal", func() bool { return strings.Contains(probe(r.Readiness()), "too old") })
			assert.NotContains(t, probe(r.Readiness()), "s3cret")
			subscriber.err.Store(new(error(&net.DNSError{Name: "broker"})))
			awaitHealth(s, r, "200 alive", unready+"it does not answer")

			subscriber.err.Store(new(error))
			s.Expect("ship", 1)
			awaitHealth(s, r, "200 alive", "200 ready")
			awaitHandler(s, r, "ship", "the end of the report", func(h admin.HandlerStatus) bool { return h.SubscribeError == "" })
		})
	}
}
