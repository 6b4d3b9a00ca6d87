package outbox_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

// forwardToBus forwards to a real transport on which nobody has subscribed yet.
func (s *shop) forwardToBus() *sql.Backend {
	bus, err := sql.New(s.t.Context(), s.Store, sql.Config{})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = bus.Close() })
	s.forward(bus, outbox.ForwardConfig{})
	return bus
}

func numbered(n int) (messages []*message.Message) {
	for i := range n {
		messages = append(messages, msg(strconv.Itoa(i)))
	}
	return messages
}

func TestUnroutableWaitsForASubscriber(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		bus := s.forwardToBus()
		s.publish(msg("early"), msg("nobody minds", outbox.Optional()))
		s.Await(1, "millrace_queue WHERE reason = 'unroutable'")
		s.Await(1, "millrace_history WHERE msg_id = $1", []byte("nobody minds"))

		messages, err := bus.Subscribe(t.Context(), topic)
		require.NoError(t, err)
		got := testenv.Receive(t, messages)
		require.Equal(t, "early", got.UUID)
		got.Ack()
		s.Await(0, "millrace_queue")
		require.Zero(t, s.Count("millrace_poison"))
	})
}

func TestUnroutableBecomesPoisonAndHoldsItsKey(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.publish(msg("first", outbox.Key("k")), msg("second", outbox.Key("k")))
		s.DB.Advance(48 * time.Hour) // time without a forwarder does not count
		bus := s.forwardToBus()
		s.Await(1, "millrace_queue WHERE reason = 'unroutable' AND lease = -1")
		require.Zero(t, s.Count("millrace_poison"))
		s.DB.Advance(time.Hour)
		entry := s.onlyPoison()
		require.Equal(t, poison.Unroutable, entry.Reason)
		require.True(t, entry.HoldsKey)

		messages, err := bus.Subscribe(t.Context(), topic)
		require.NoError(t, err)
		receive := func(id string) {
			got := testenv.Receive(t, messages)
			require.Equal(t, id, got.UUID)
			got.Ack()
		}
		s.publish(msg("another key", outbox.Key("l")))
		receive("another key")
		require.NoError(t, s.dead.Replay(t.Context(), entry.ID))
		receive("first")
		receive("second")
	})
}

func TestAnOutageRestartsTheWaitForASubscriber(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		phase := func(answer error, reason string) {
			defer s.forward(&transport{answer: func(*message.Message) error { return answer }}, outbox.ForwardConfig{})()
			s.Await(1, "millrace_queue WHERE reason = '"+reason+"'")
		}
		s.publish(msg("early"))
		phase(backends.ErrUnroutable, "unroutable")
		s.DB.Advance(2 * time.Hour)
		phase(errors.New("connection refused"), "unavailable")
		phase(backends.ErrUnroutable, "unroutable")
		require.Zero(t, s.Count("millrace_poison"))
	})
}

func TestRefusedMessageHoldsUpNoOther(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var tries int
		to := &transport{answer: func(m *message.Message) error {
			if m.UUID != "bad" {
				return nil
			}
			tries++
			return fmt.Errorf("%w: too large", backends.ErrRefused)
		}}
		s.publish(append([]*message.Message{msg("bad")}, numbered(100)...)...)
		s.forward(to, outbox.ForwardConfig{Refusals: 3})

		entry := s.onlyPoison()
		require.Len(t, s.sent(to, 0), 100)
		require.Equal(t, poison.Refused, entry.Reason)
		require.Contains(t, entry.Error, "too large")
		require.Equal(t, 3, tries)
		require.Len(t, entry.Attempts, 3)
		for i, attempt := range entry.Attempts[1:] {
			require.GreaterOrEqual(t, attempt.At.Sub(entry.Attempts[i].At), 250*time.Millisecond, "a busy loop")
		}
	})
}

func TestCorruptRowHoldsUpNoOther(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		for _, damage := range []struct {
			column string
			value  any
		}{{"metadata", []byte("999:\xffgarbage")}, {"topic", "not a topic"}} {
			s.publish(numbered(100)...)
			s.Do("UPDATE millrace_queue SET "+damage.column+" = $1 WHERE msg_id = $2", damage.value, []byte("42"))
			to := &transport{}
			stop := s.forward(to, outbox.ForwardConfig{})
			require.Len(t, s.sent(to, 0), 99)
			entry := s.onlyPoison()
			require.Equal(t, poison.Invalid, entry.Reason)
			require.Contains(t, entry.Error, damage.column)
			require.Equal(t, "payload of 42", string(entry.Message.Payload))
			require.NoError(t, s.dead.Discard(t.Context(), entry.ID))
			stop()
		}
	})
}
