package backends_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

func filled(t testing.TB, n, prefetch int) <-chan *message.Message {
	queue := make(chan *message.Message, n)
	for i := range n {
		queue <- message.NewMessage(strconv.Itoa(i), nil)
	}
	backend := onChannel(queue)
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })
	messages, err := backend.Consume(t.Context(), backends.Subscription{Prefetch: prefetch})
	require.NoError(t, err)
	return messages
}

// It counts goroutines, so no other test runs beside it.
func TestOneGoroutineWatchesAllMessages(t *testing.T) {
	const prefetch = 1000
	before := runtime.NumGoroutine()
	messages, held := filled(t, prefetch+2, prefetch), make(message.Messages, prefetch)
	for i := range held {
		held[i] = testenv.Receive(t, messages)
	}
	assert.Less(t, runtime.NumGoroutine()-before, 10)

	held[400].Nack()
	again := testenv.Receive(t, messages)
	assert.Equal(t, "400", again.UUID)
	for i, msg := range []*message.Message{held[600], again} {
		msg.Ack()
		assert.Equal(t, strconv.Itoa(prefetch+i), testenv.Receive(t, messages).UUID, "an ack between two slow messages makes room")
		assert.Error(t, msg.Context().Err())
	}
	assert.NoError(t, held[0].Context().Err())
}

func BenchmarkWindow(b *testing.B) {
	messages := filled(b, b.N, 64)
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N {
		(<-messages).Ack()
	}
}

func TestAWrapperOfABackendHasNoStream(t *testing.T) {
	t.Parallel()
	backend := onChannel(nil)
	assert.NotNil(t, backends.StreamOf(backend))
	assert.Nil(t, backends.StreamOf(struct{ backends.Backend }{backend}))
	assert.Nil(t, backends.StreamOf(struct{ *backends.Core }{backend.(*backends.Core)}), "its own Send would be passed over")
}

func TestALateDeclarationHoldsUpOnlyItsTopic(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	declared := make(chan string, 1)
	backend := backends.NewCore(nil, backends.Driver{
		Declare: func(_ context.Context, sub backends.Subscription) error {
			if !up.Load() {
				return errors.New("down")
			}
			declared <- sub.Handler
			return nil
		},
		Send: func(_ context.Context, parcels []*backends.Parcel) { backends.AnswerAll(parcels[:1], nil) },
	})
	removed := backends.Subscription{Handler: "removed", Topic: "other"}
	require.Error(t, backend.Declare(t.Context(), inventory))
	require.Error(t, backend.Declare(t.Context(), removed))
	require.NoError(t, backend.Forget(t.Context(), removed))

	batch := outgoing("waits", "goes", "overlooked")
	batch[1].Topic, batch[2].Topic = removed.Topic, removed.Topic
	answers := backend.Send(t.Context(), batch)
	assert.ErrorContains(t, answers[0], "down")
	assert.NoError(t, answers[1])
	assert.ErrorContains(t, answers[2], "no answer", "silence is no confirm")

	up.Store(true)
	assert.Equal(t, inventory.Handler, testenv.Receive(t, declared), "it needs no send")
	require.NoError(t, backend.Close())
	assert.Empty(t, declared)
}

func TestANackDoesNotHoldUpAcksWhileTheReaderIsBusy(t *testing.T) {
	t.Parallel()
	windows, settled := make(chan *backends.Window, 1), make(chan string, 2)
	backend := backends.NewCore(nil, backends.Driver{Consumer: func(w *backends.Window) (backends.Session, error) {
		return func(ctx context.Context) error {
			share := w.Open(ctx)
			for _, id := range []string{"nacked", "acked"} {
				share.Deliver(backends.Delivery{Message: message.NewMessage(id, nil), Repeat: true, Settle: func(bool) { settled <- id }})
			}
			windows <- w
			<-ctx.Done()
			return nil
		}, nil
	}})
	defer func() { assert.NoError(t, backend.Close()) }()
	messages, err := backend.Consume(t.Context(), backends.Subscription{Prefetch: 2})
	require.NoError(t, err)
	first, second, window := testenv.Receive(t, messages), testenv.Receive(t, messages), testenv.Receive(t, windows)
	for range cap(messages) { // as a share that has ended leaves them
		window.Offer(t.Context(), message.NewMessage("stale", nil))
	}
	first.Nack()
	<-first.Context().Done()
	second.Ack()
	assert.Equal(t, "acked", testenv.Receive(t, settled))
	for _, want := range []string{"stale", "stale", "nacked"} {
		assert.Equal(t, want, testenv.Receive(t, messages).UUID)
	}
}

func TestALossDuringADeclarationIsNotOverlooked(t *testing.T) {
	t.Parallel()
	var backend *backends.Core
	var calls []string
	backend = backends.NewCore(nil, backends.Driver{
		Declare: func(_ context.Context, sub backends.Subscription) error {
			backend.Defer(sub)
			return nil
		},
		Redeclare: func(context.Context, backends.Subscription) error {
			calls = append(calls, "declare")
			return nil
		},
		Send: func(_ context.Context, parcels []*backends.Parcel) {
			calls = append(calls, "send")
			backends.AnswerAll(parcels, nil)
		},
	})
	require.NoError(t, backend.Declare(t.Context(), inventory))
	for range 2 {
		require.NoError(t, backend.Send(t.Context(), outgoing("a"))[0])
	}
	assert.Equal(t, []string{"declare", "send", "send"}, calls)
}

func TestALateRefusalHoldsItsTopicUntilItEnds(t *testing.T) {
	t.Parallel()
	var answer atomic.Pointer[error]
	backend := backends.NewCore(nil, backends.Driver{
		Declare: func(context.Context, backends.Subscription) error { return *answer.Load() },
		Send:    func(_ context.Context, parcels []*backends.Parcel) { backends.AnswerAll(parcels, nil) },
		Ping:    func(context.Context) error { return nil },
	})
	defer func() { assert.NoError(t, backend.Close()) }()
	answer.Store(new(errors.New("down")))
	require.Error(t, backend.Declare(t.Context(), inventory))
	assert.NoError(t, backend.SubscribeError(inventory), "an outage is not the subscription's own")

	answer.Store(new(backends.Refusal(errors.New("no such group"))))
	for range 2 {
		err := backend.Send(t.Context(), outgoing("a"))[0]
		require.ErrorContains(t, err, "no such group")
		assert.NotErrorIs(t, err, backends.ErrRefused, "the message must wait, and not become poison")
	}
	assert.ErrorIs(t, backend.SubscribeError(inventory), backends.ErrRefused)

	answer.Store(new(error))
	testenv.Eventually(t, "a try that needs no send", func() bool { return backend.SubscribeError(inventory) == nil })
	assert.NoError(t, backend.Send(t.Context(), outgoing("a"))[0])
}
