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

func TestDelayIsNeverEarly(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const short = 300 * time.Millisecond
		s.forwarding()
		now, err := s.DB.Now(t.Context())
		require.NoError(t, err)
		s.publish(msg("after", outbox.After(short)), msg("at", outbox.At(now.Add(short).In(time.FixedZone("", 9*3600)))),
			watermillDelayed("for", delay.For(short)), watermillDelayed("until", delay.Until(time.Now().Add(short))))
		s.Await(4, "millrace_history")
		require.Zero(t, s.Count("millrace_history WHERE sent_at < $1", now.Add(short).UnixMicro()))
	})
}

func TestLongDelayHoldsUpNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, key := s.forwarding(), outbox.Key("k")
		s.publish(msg("decade", key, outbox.At(time.Now().Add(10*year))), msg("year", key, outbox.After(year)),
			watermillDelayed("day", delay.For(24*time.Hour)), msg("moment", key, outbox.After(time.Millisecond)),
			msg("past", key, outbox.At(time.Unix(0, 0))), msg("now", key))
		require.ElementsMatch(t, []string{"moment", "past", "now"}, s.sent(to, 3))

		var elapsed time.Duration
		for i, due := range []struct {
			id string
			at time.Duration
		}{{"day", 24 * time.Hour}, {"year", year}, {"decade", 10 * year}} {
			s.DB.Advance(due.at - time.Hour - elapsed)
			s.publish(msg("an hour before", key))
			require.NotContains(t, s.sent(to, 3-i), due.id)
			s.DB.Advance(time.Hour + time.Second)
			elapsed = due.at + time.Second
			require.Contains(t, s.sent(to, 2-i), due.id)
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
			result, err := s.box.Cancel(t.Context(), tx, topic, id)
			require.NoError(t, err)
			if commit {
				require.NoError(t, tx.Commit())
			}
			return result
		}
		s.publish(msg("cancelled", outbox.After(time.Hour)), msg("kept", outbox.After(time.Hour)), msg("in order", outbox.Key("k")))
		require.Equal(t, outbox.Cancelled, cancel("cancelled", true))
		require.Equal(t, outbox.Cancelled, cancel("kept", false))
		require.Equal(t, outbox.NotFound, cancel("cancelled", true))
		require.Equal(t, outbox.NotFound, cancel("KEPT", true))
		require.Equal(t, outbox.TooLate, cancel("in order", true))

		s.DB.Advance(2 * time.Hour)
		to := newStalled()
		s.forward(to, outbox.ForwardConfig{Senders: 1})
		testenv.Receive(t, to.entered)
		require.Equal(t, outbox.TooLate, cancel("kept", true), "under way")
		close(to.proceed)
		s.Await(0, "millrace_queue")
		require.Equal(t, outbox.TooLate, cancel("kept", true), "sent")
		require.Equal(t, 2, s.Count("millrace_history"))
	})
}

func TestCancelRacesTheForwarder(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := s.forwarding()
		var tooLate []string
		for i, m := range numbered(40) {
			outbox.After(time.Duration(i) * 50 * time.Microsecond)(m)
			s.publish(m)
			tx := s.Begin()
			result, err := s.box.Cancel(t.Context(), tx, topic, m.UUID)
			require.NoError(t, err)
			require.NoError(t, tx.Commit())
			if require.NotEqual(t, outbox.NotFound, result); result == outbox.TooLate {
				tooLate = append(tooLate, m.UUID)
			}
		}
		require.ElementsMatch(t, tooLate, s.sent(to, 0))
	})
}
