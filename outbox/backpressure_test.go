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
		publish(s, numbered(count)...)
		forward(s, to, outbox.ForwardConfig{})
		for round := range int64(rounds) {
			testenv.Eventually(t, "a probe", func() bool { return tries.Load() >= count+round })
			s.Stored().Queued().WaitingFor("full").GivenBack().Await(count)
			s.DB.Advance(time.Minute)
		}
		require.NoError(t, s.Outbox.Publish("other", msg("other topic")))
		require.Equal(t, []string{"other topic"}, sentIDs(s, to, count))
		require.Less(t, tries.Load(), int64(2*count), "the batch was sent again")

		room.Store(true)
		testenv.Eventually(t, "the backlog", func() bool {
			s.DB.Advance(time.Minute)
			return s.Stored().Queued().Count() == 0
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
		publish(s, msg("large"))
		forward(s, to, outbox.ForwardConfig{})
		s.Stored().Queued().WaitingFor("full").Await(1)
		publish(s, numbered(5)...)
		testenv.Eventually(t, "the other messages", func() bool {
			s.DB.Advance(time.Minute)
			return len(to.ids()) == 5
		})
	})
}

// Promise: Only the message's own failures count.
func TestADenialIsWaitedOut(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var tries int
		to := &transport{answer: func(*message.Message) error {
			if tries++; tries < 3 {
				return fmt.Errorf("%w: grant write", backends.ErrDenied)
			}
			return nil
		}}
		publish(s, msg("a"))
		forward(s, to, outbox.ForwardConfig{Refusals: 1})
		require.Equal(t, []string{"a"}, sentIDs(s, to, 0))
	})
}
