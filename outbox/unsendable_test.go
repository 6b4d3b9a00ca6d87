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
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

// forwardToBus forwards to a real transport on which nobody has subscribed yet.
func forwardToBus(s *shop) *sql.Backend {
	bus, err := sql.New(s.T.Context(), s.Store, sql.Config{})
	require.NoError(s.T, err)
	s.T.Cleanup(func() { _ = bus.Close() })
	forward(s, bus, outbox.ForwardConfig{})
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
		bus := forwardToBus(s)
		publish(s, msg("early"), msg("nobody minds", outbox.Optional()))
		s.Stored().Queued().WaitingFor("unroutable").Await(1)
		s.Stored().Sent().WithID("nobody minds").Await(1)

		messages, err := bus.Subscribe(t.Context(), topic)
		require.NoError(t, err)
		got := testenv.Receive(t, messages)
		require.Equal(t, "early", got.UUID)
		got.Ack()
		s.Stored().Queued().Await(0)
		require.Zero(t, s.Stored().Poison().Count())
	})
}

func TestUnroutableBecomesPoisonAndHoldsItsKey(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		publish(s, msg("first", outbox.Key("k")), msg("second", outbox.Key("k")))
		s.DB.Advance(48 * time.Hour) // time without a forwarder does not count
		bus := forwardToBus(s)
		s.Stored().Queued().WaitingFor("unroutable").GivenBack().Await(1)
		require.Zero(t, s.Stored().Poison().Count())
		s.DB.Advance(time.Hour)
		entry := s.OnlyPoison()
		require.Equal(t, poison.Unroutable, entry.Reason)
		require.True(t, entry.HoldsKey)

		messages, err := bus.Subscribe(t.Context(), topic)
		require.NoError(t, err)
		receive := func(id string) {
			got := testenv.Receive(t, messages)
			require.Equal(t, id, got.UUID)
			got.Ack()
		}
		publish(s, msg("another key", outbox.Key("l")))
		receive("another key")
		require.NoError(t, s.Poison.Replay(t.Context(), entry.ID))
		receive("first")
		receive("second")
	})
}

func TestAnOutageRestartsTheWaitForASubscriber(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		phase := func(answer error, reason string) {
			defer forward(s, &transport{answer: func(*message.Message) error { return answer }}, outbox.ForwardConfig{})()
			s.Stored().Queued().WaitingFor(reason).Await(1)
		}
		publish(s, msg("early"))
		phase(backends.ErrUnroutable, "unroutable")
		s.DB.Advance(2 * time.Hour)
		phase(errors.New("connection refused"), "unavailable")
		phase(backends.ErrUnroutable, "unroutable")
		require.Zero(t, s.Stored().Poison().Count())
	})
}

// Modelled on https://github.com/MassTransit/MassTransit/issues/6216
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
		publish(s, append([]*message.Message{msg("bad")}, numbered(100)...)...)
		forward(s, to, outbox.ForwardConfig{Refusals: 3})

		entry := s.OnlyPoison()
		require.Len(t, sentIDs(s, to, 0), 100)
		require.Equal(t, poison.Refused, entry.Reason)
		require.Contains(t, entry.Error, "too large")
		require.Equal(t, 3, tries)
		require.Len(t, entry.Attempts, 3)
		for i, attempt := range entry.Attempts[1:] {
			require.GreaterOrEqual(t, attempt.At.Sub(entry.Attempts[i].At), 250*time.Millisecond, "a busy loop")
		}
	})
}

// Modelled on https://github.com/gruelbox/transaction-outbox/issues/851
func TestCorruptRowHoldsUpNoOther(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		for part, damage := range map[string]func(teststore.Set){"metadata": teststore.Set.DamageMetadata, "topic": teststore.Set.DamageTopic} {
			publish(s, numbered(100)...)
			damage(s.Stored().Queued().WithID("42"))
			to := &transport{}
			stop := forward(s, to, outbox.ForwardConfig{})
			require.Len(t, sentIDs(s, to, 0), 99)
			entry := s.OnlyPoison()
			require.Equal(t, poison.Invalid, entry.Reason)
			require.Contains(t, entry.Error, part)
			require.Equal(t, "payload of 42", string(entry.Message.Payload))
			require.NoError(t, s.Poison.Discard(t.Context(), entry.ID))
			stop()
		}
	})
}
