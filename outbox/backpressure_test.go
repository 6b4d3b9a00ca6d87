package outbox_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
)

func TestAFullTopicIsProbedWithOneMessage(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const count, rounds = 50, 5
		var tries atomic.Int64
		var room atomic.Bool
		to := &transport{answer: func(m *message.Message) error {
			if room.Load() || m.UUID == "other topic" {
				return nil
			}
			tries.Add(1)
			return backends.ErrFull
		}}
		s.publish(numbered(count)...)
		s.forward(to, outbox.ForwardConfig{})
		for round := range int64(rounds) {
			testenv.Eventually(t, "a probe", func() bool { return tries.Load() >= count+round })
			s.Await(count, "millrace_queue WHERE reason = 'full' AND lease = -1")
			s.DB.Advance(time.Minute)
		}
		require.NoError(t, s.box.Publish("other", msg("other topic")))
		require.Equal(t, []string{"other topic"}, s.sent(to, count))
		require.Less(t, tries.Load(), int64(2*count), "the batch was sent again")

		room.Store(true)
		testenv.Eventually(t, "the backlog", func() bool {
			s.DB.Advance(time.Minute)
			return s.Count("millrace_queue") == 0
		})
		require.Len(t, to.ids(), count+1)
	})
}

func TestOneMessageWithoutRoomDoesNotBlockItsTopic(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := &transport{answer: func(m *message.Message) error {
			if m.UUID == "large" {
				return backends.ErrFull
			}
			return nil
		}}
		s.publish(msg("large"))
		s.forward(to, outbox.ForwardConfig{})
		s.Await(1, "millrace_queue WHERE reason = 'full'")
		s.publish(numbered(5)...)
		testenv.Eventually(t, "the other messages", func() bool {
			s.DB.Advance(time.Minute)
			return len(to.ids()) == 5
		})
	})
}

func TestADenialIsWaitedOut(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var tries int
		to := &transport{answer: func(*message.Message) error {
			if tries++; tries < 3 {
				return fmt.Errorf("%w: grant write", backends.ErrDenied)
			}
			return nil
		}}
		s.publish(msg("a"))
		s.forward(to, outbox.ForwardConfig{Refusals: 1})
		require.Equal(t, []string{"a"}, s.sent(to, 0))
	})
}
