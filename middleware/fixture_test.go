package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const service, handler, topic = "shop", "inventory", "order.paid"

var errBoom = errors.New("boom")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newMessage(ctx context.Context, id string) *message.Message {
	return message.NewMessageWithContext(ctx, id, []byte("payload of "+id))
}

// chain wraps fn in middlewares, outermost first.
func chain(fn message.NoPublishHandlerFunc, middlewares ...message.HandlerMiddleware) message.NoPublishHandlerFunc {
	return producing(func(msg *message.Message) ([]*message.Message, error) { return nil, fn(msg) }, middlewares...)
}

// producing is chain for a handler that returns messages, none of which may get past the middlewares.
func producing(fn message.HandlerFunc, middlewares ...message.HandlerMiddleware) message.NoPublishHandlerFunc {
	for _, m := range slices.Backward(middlewares) {
		fn = m(fn)
	}
	return func(msg *message.Message) error {
		out, err := fn(msg)
		if len(out) > 0 {
			return fmt.Errorf("%d messages got past the chain", len(out))
		}
		return err
	}
}

func failWith(err error) message.NoPublishHandlerFunc {
	return func(*message.Message) error { return err }
}

// start handles a message in the background.
func start(fn message.NoPublishHandlerFunc, msg *message.Message) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn(msg) }()
	return result
}

// notes collects values from many goroutines.
type notes[T any] struct {
	mu     sync.Mutex
	values []T
}

// add returns how many there are now.
func (n *notes[T]) add(value T) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.values = append(n.values, value)
	return len(n.values)
}

func (n *notes[T]) all() []T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.values)
}

// quickRetry is Retry with short pauses. It notes the attempts that were charged and retried.
func quickRetry(t *testing.T, cfg middleware.RetryConfig) (message.HandlerMiddleware, *notes[poison.Attempt]) {
	charged := new(notes[poison.Attempt])
	cfg.Initial, cfg.Logger = time.Millisecond, testenv.Logger(t)
	cfg.OnRetry = func(_ *message.Message, failed poison.Attempt, _ time.Duration) { charged.add(failed) }
	return must(middleware.Retry(cfg)), charged
}

// sinkFunc is a user's own sink.
type sinkFunc func(poison.Failure) error

func (fn sinkFunc) Add(_ context.Context, f poison.Failure) error { return fn(f) }

func poisonTo(t *testing.T, sink middleware.PoisonSink) message.HandlerMiddleware {
	return must(middleware.Poison(middleware.PoisonConfig{Sink: sink, Handler: handler, Topic: topic, Logger: testenv.Logger(t)}))
}

func notePoison(t *testing.T) (message.HandlerMiddleware, *notes[poison.Failure]) {
	dead := new(notes[poison.Failure])
	return poisonTo(t, sinkFunc(func(f poison.Failure) error { dead.add(f); return nil })), dead
}

// onlyPoison waits for the store's one open entry.
func onlyPoison(t *testing.T, in *teststore.Instance) *poison.Detail {
	t.Helper()
	in.Stored().Poison().Open().Await(1)
	dead := must(poison.New(in.Store, service))
	return must(dead.Get(t.Context(), must(dead.List(t.Context(), poison.Filter{}))[0].ID))
}

func newPubSub(t *testing.T) *gochannel.GoChannel {
	pubSub := gochannel.NewGoChannel(gochannel.Config{}, watermill.NopLogger{})
	t.Cleanup(func() { assert.NoError(t, pubSub.Close()) })
	return pubSub
}

// serve runs one handler on a stock router, until stop is called or the test ends.
func serve(t *testing.T, from message.Subscriber, fn message.NoPublishHandlerFunc, middlewares ...message.HandlerMiddleware) (stop func()) {
	router := must(message.NewRouter(message.RouterConfig{}, watermill.NopLogger{}))
	router.AddConsumerHandler(handler, topic, from, fn).AddMiddleware(middlewares...)
	ran := make(chan error, 1)
	go func() { ran <- router.Run(context.Background()) }()
	testenv.Receive(t, router.Running())
	stop = sync.OnceFunc(func() {
		assert.NoError(t, router.Close())
		assert.NoError(t, <-ran)
	})
	t.Cleanup(stop)
	return stop
}

func publish(t *testing.T, to message.Publisher, ids ...string) {
	for _, id := range ids {
		require.NoError(t, to.Publish(topic, newMessage(context.Background(), id)))
	}
}

// onSQLite is for what does not depend on the database.
func onSQLite(t *testing.T) *teststore.Instance {
	t.Parallel()
	return teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
}
