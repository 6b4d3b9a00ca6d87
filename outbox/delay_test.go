package outbox_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
)

const year = 365 * 24 * time.Hour

func watermillDelayed(id string, d delay.Delay) *message.Message {
	m := msg(id)
	delay.Message(m, d)
	return m
}

// Promise: Data is exact.
func TestDelayIsNeverEarly(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const short = 300 * time.Millisecond
		forwarding(s)
		now, err := s.DB.Now(t.Context())
		require.NoError(t, err)
		publish(s, msg("after", outbox.After(short)), msg("at", outbox.At(now.Add(short).In(time.FixedZone("", 9*3600)))),
			watermillDelayed("for", delay.For(short)), watermillDelayed("until", delay.Until(time.Now().Add(short))))
		s.Stored().Sent().Await(4)
		require.Zero(t, s.Stored().Sent().SentBefore(now.Add(short)).Count())
	})
}

func TestLongDelayHoldsUpNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, key := forwarding(s), outbox.Key("k")
		publish(s, msg("decade", key, outbox.At(time.Now().Add(10*year))), msg("year", key, outbox.After(year)),
			watermillDelayed("day", delay.For(24*time.Hour)), msg("moment", key, outbox.After(time.Millisecond)),
			msg("past", key, outbox.At(time.Unix(0, 0))), msg("now", key))
		require.ElementsMatch(t, []string{"moment", "past", "now"}, sentIDs(s, to, 3))

		var elapsed time.Duration
		for i, due := range []struct {
			id string
			at time.Duration
		}{{"day", 24 * time.Hour}, {"year", year}, {"decade", 10 * year}} {
			s.DB.Advance(due.at - time.Hour - elapsed)
			publish(s, msg("an hour before", key))
			require.NotContains(t, sentIDs(s, to, 3-i), due.id)
			s.DB.Advance(time.Hour + time.Second)
			elapsed = due.at + time.Second
			require.Contains(t, sentIDs(s, to, 2-i), due.id)
		}
		for _, m := range to.messages() {
			require.Empty(t, m.Metadata[envelope.After]+m.Metadata[envelope.At], "a handler that copies metadata would delay its own message")
		}
	})
}

func TestCancelAnswers(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		cancel := func(id string, commit bool) outbox.CancelResult {
			tx := s.Begin()
			defer tx.Rollback()
			result, err := s.Outbox.Cancel(t.Context(), tx, topic, id)
			require.NoError(t, err)
			if commit {
				require.NoError(t, tx.Commit())
			}
			return result
		}
		publish(s, msg("cancelled", outbox.After(time.Hour)), msg("kept", outbox.After(time.Hour)), msg("in order", outbox.Key("k")))
		require.Equal(t, outbox.Cancelled, cancel("cancelled", true))
		require.Equal(t, outbox.Cancelled, cancel("kept", false))
		require.Equal(t, outbox.NotFound, cancel("cancelled", true))
		require.Equal(t, outbox.NotFound, cancel("KEPT", true))
		require.Equal(t, outbox.TooLate, cancel("in order", true))

		s.DB.Advance(2 * time.Hour)
		to := newStalled()
		forward(s, to, outbox.ForwardConfig{Senders: 1})
		testenv.Receive(t, to.entered)
		require.Equal(t, outbox.TooLate, cancel("kept", true), "under way")
		close(to.proceed)
		s.Stored().Queued().Await(0)
		require.Equal(t, outbox.TooLate, cancel("kept", true), "sent")
		require.Equal(t, 2, s.Stored().Sent().Count())
	})
}

func TestCancelRacesTheForwarder(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		var tooLate []string
		for i, m := range numbered(40) {
			outbox.After(time.Duration(i) * 50 * time.Microsecond)(m)
			publish(s, m)
			tx := s.Begin()
			result, err := s.Outbox.Cancel(t.Context(), tx, topic, m.UUID)
			require.NoError(t, err)
			require.NoError(t, tx.Commit())
			if require.NotEqual(t, outbox.NotFound, result); result == outbox.TooLate {
				tooLate = append(tooLate, m.UUID)
			}
		}
		require.ElementsMatch(t, tooLate, sentIDs(s, to, 0))
	})
}
