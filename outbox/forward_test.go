package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
)

var errAway = errors.New("connection refused")

// Modelled on https://github.com/MassTransit/MassTransit/issues/3512
func TestKeysStayInOrderThroughFailingSends(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const keys, transactions = 20, 200
		luck := rand.New(rand.NewPCG(1, 2))
		to := &transport{answer: func(*message.Message) error {
			if luck.IntN(10) == 0 {
				return errAway
			}
			return nil
		}}
		for range 3 {
			forward(testshop.NewBare(t, s.Peer(), "shop"), to, outbox.ForwardConfig{Batch: 10})
		}
		want := map[string][]string{}
		for i := range transactions {
			var messages []*message.Message
			for _, k := range []int{i % keys, i * 7 % keys, i * i % keys} {
				key, id := strconv.Itoa(k), fmt.Sprint(i, "-", len(messages))
				messages, want[key] = append(messages, msg(id, outbox.Key(key))), append(want[key], id)
			}
			publish(s, messages...)
		}

		s.Stored().Queued().Await(0)
		got := map[string][]string{}
		for _, m := range to.messages() {
			got[m.Metadata[envelope.Key]] = append(got[m.Metadata[envelope.Key]], m.UUID)
		}
		require.Equal(t, want, got)
		require.Zero(t, s.Stored().KeysInUse().Count())
	})
}

// Promise: Only the message's own failures count.
func TestOutageAndBackPressureCostNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var tries atomic.Int64
		to := &transport{answer: func(*message.Message) error {
			s.DB.Advance(24 * time.Hour)
			return []error{errAway, errAway, backends.ErrFull, errAway, backends.ErrFull, nil, nil}[tries.Add(1)-1]
		}}
		forward(s, to, outbox.ForwardConfig{Refusals: 1, UnroutableFor: time.Second})
		publish(s, msg("first", outbox.Key("k")), msg("second", outbox.Key("k")))
		testenv.Eventually(t, "the sends", func() bool {
			s.DB.Advance(time.Minute) // past any backoff
			return len(to.ids()) == 2
		})
		require.Equal(t, []string{"first", "second"}, sentIDs(s, to, 0))
		require.Equal(t, 2, s.Stored().Sent().AtFirstAttempt().Count())
	})
}

// stalled is a transport that answers only when it is told to, or too late.
type stalled struct{ entered, proceed chan struct{} }

func newStalled() stalled { return stalled{make(chan struct{}, 10), make(chan struct{})} }

func (to stalled) Send(ctx context.Context, batch []backends.Outgoing) []error {
	to.entered <- struct{}{}
	answers := make([]error, len(batch))
	select {
	case <-to.proceed:
	case <-ctx.Done():
		for i := range answers {
			answers[i] = ctx.Err()
		}
	}
	return answers
}

// Promise: Sent if and only if committed.
func TestStalledTransportHoldsNoLock(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := newStalled()
		forward(s, to, outbox.ForwardConfig{Senders: 1})
		publish(s, msg("under way", outbox.Key("k")))
		testenv.Receive(t, to.entered)

		publish(s, msg("meanwhile", outbox.Key("k")))
		s.Stored().TouchQueues()
		require.Zero(t, s.Stored().Sent().Count())
		close(to.proceed)
		s.Stored().Sent().Await(2)
	})
}

func TestStopLetsABatchGetItsAnswers(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, done := newStalled(), make(chan error, 1)
		ctx, stop := context.WithCancel(t.Context())
		go func() { done <- s.Outbox.Forward(ctx, to, outbox.ForwardConfig{}) }()
		publish(s, msg("under way"))
		testenv.Receive(t, to.entered)
		stop()
		close(to.proceed)
		require.NoError(t, testenv.Receive(t, done))
		require.Equal(t, 1, s.Stored().Sent().Count())
	})
}
