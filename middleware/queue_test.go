package middleware_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
)

func newQueue(in *teststore.Instance, from message.Subscriber) *middleware.Queue {
	return must(middleware.NewQueue(in.Store, from, middleware.QueueConfig{Service: service, Handler: handler, Topic: topic, Concurrency: 1}))
}

func TestLaterAttemptsSurviveRestarts(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		var cured atomic.Bool
		var attempts notes[int]
		dead := must(poison.New(in.Store, service))
		boot := func() (message.Publisher, func()) {
			pubSub := newPubSub(t)
			queue := newQueue(in, pubSub)
			retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: 2, Later: []time.Duration{time.Hour, time.Hour}, Deferrer: queue})
			stop := serve(t, queue, func(msg *message.Message) error {
				if attempts.add(middleware.Attempt(msg.Context())); cured.Load() {
					return nil
				}
				return errBoom
			}, poisonTo(t, dead), retry)
			return pubSub, func() { stop(); assert.NoError(t, queue.Close()) }
		}

		publisher, stop := boot()
		publish(t, publisher, "1")
		for _, sofar := range [][]int{{1, 2}, {1, 2, 3}} {
			in.Stored().Queued().PutOff(30 * m).Await(1)
			stop()
			assert.Equal(t, sofar, attempts.all())
			in.DB.Advance(time.Hour + s)
			_, stop = boot()
		}
		defer stop()

		entry := onlyPoison(t, in)
		assert.Equal(t, "payload of 1", string(entry.Message.Payload))
		require.Len(t, entry.Attempts, 4)
		for i, a := range entry.Attempts {
			assert.Equal(t, poison.Attempt{Number: i + 1, Left: 3 - i, Error: "boom", At: a.At}, a)
		}
		assert.Zero(t, in.Stored().Queued().Count())

		cured.Store(true)
		require.NoError(t, dead.Replay(t.Context(), entry.ID))
		in.Stored().Queued().Await(0)
		assert.Equal(t, []int{1, 2, 3, 4, 1}, attempts.all())
	})
}

func TestStopCostsAQueuedMessageNothing(t *testing.T) {
	in := onSQLite(t)
	attempts := make(chan int, 1)
	for _, ids := range [][]string{{"1"}, nil, nil, nil, nil} {
		pubSub := newPubSub(t)
		queue := newQueue(in, pubSub)
		retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: 1, Deferrer: queue})
		stop := serve(t, queue, func(msg *message.Message) error {
			attempts <- middleware.Attempt(msg.Context())
			<-msg.Context().Done()
			return errBoom
		}, poisonTo(t, must(poison.New(in.Store, service))), retry)
		publish(t, pubSub, ids...)
		assert.Equal(t, 1, testenv.Receive(t, attempts))
		stop()
		require.NoError(t, queue.Close())
	}
	assert.Equal(t, 1, in.Stored().Queued().CrashedTimes(0).Count())
	assert.Zero(t, in.Stored().Poison().Count())
}

func TestRestingMessageHoldsUpNobody(t *testing.T) {
	in := onSQLite(t)
	pubSub, ran := newPubSub(t), make(chan string, 2)
	serve(t, newQueue(in, pubSub), func(msg *message.Message) error {
		ran <- msg.UUID
		return errBoom
	}, must(middleware.Retry(middleware.RetryConfig{Initial: time.Hour})))
	for _, id := range []string{"1", "2"} {
		publish(t, pubSub, id)
		assert.Equal(t, id, testenv.Receive(t, ran))
	}
}

type closeCounter struct {
	message.Subscriber
	closes atomic.Int32
}

func (c *closeCounter) Close() error { c.closes.Add(1); return c.Subscriber.Close() }

func TestQueueClosesItsSubscriberOnce(t *testing.T) {
	subscriber := &closeCounter{Subscriber: newPubSub(t)}
	queue := newQueue(onSQLite(t), subscriber)
	serve(t, queue, failWith(nil))()
	require.NoError(t, errors.Join(queue.Close(), queue.Close()))
	assert.EqualValues(t, 1, subscriber.closes.Load())
}

func TestAStoreIsRequired(t *testing.T) {
	_, err := middleware.NewInbox(nil, middleware.InboxConfig{})
	require.ErrorContains(t, err, "the store is required")
	_, err = middleware.NewQueue(nil, newPubSub(t), middleware.QueueConfig{Service: service, Handler: handler, Topic: topic})
	require.ErrorContains(t, err, "the store and the subscriber are required")
}

func TestQueueRefusesMistakes(t *testing.T) {
	in := onSQLite(t)
	pubSub := newPubSub(t)
	_, err := middleware.NewQueue(in.Store, pubSub, middleware.QueueConfig{Service: service, Topic: topic})
	require.ErrorContains(t, err, "handler name")

	queue := newQueue(in, pubSub)
	defer queue.Close()
	_, err = queue.Subscribe(t.Context(), "other")
	require.ErrorContains(t, err, "made for topic order.paid")
	_, err = queue.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	_, err = queue.Subscribe(t.Context(), topic)
	require.ErrorContains(t, err, "one subscription")
}
