package admin_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestEachConcernHasItsOwnMostCommonError(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		r := s.Router()
		s.topic.HandleExternal(r, "books", func(_ context.Context, payload []byte) error {
			switch err := errors.New(string(payload[1:])); payload[0] {
			case 'P':
				return middleware.Permanent(err)
			case 'W':
				return middleware.NotNow(err, time.Hour)
			default:
				return err
			}
		})
		s.Start(r)
		var n int64
		for _, payload := range []string{"order 1 has no currency", "order 2 has no currency", "a rare one"} {
			for _, kind := range "PRW" {
				s.publish(string(kind)+payload, string(kind)+string(kind)+": "+payload)
			}
			n++
			s.awaitLaterAttempt("R" + payload)
			s.await("all three", func(h admin.HandlerStatus) bool { return h.Poison == n && h.Retries == n && h.Postponed == n })
		}
		details := map[string]string{}
		for _, c := range s.status().Concerns {
			details[c.Kind] = c.Detail
		}
		for kind, start := range map[string]string{"poison": "P", "retrying": "R", "postponed": "W"} {
			assert.Regexp(t, start+`: order \d has no currency`, details[kind], kind)
		}
	})
}

func TestStatusUsesTheLagOfAlerts(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		behind := func(a *admin.Admin) bool {
			return bytes.Contains(fmt.Append(nil, must(a.Status(t.Context()))(t).Concerns), []byte("is behind"))
		}
		s.publish("1", "fine")
		s.Config.Alerts.Lag = time.Millisecond
		strict := s.Router().Admin()
		s.Config.Alerts.Lag = time.Hour
		testenv.Eventually(t, "a concern", func() bool { return behind(strict) })
		assert.Less(t, s.status().Outbox.Lag(), 30*time.Second, "the default would have said the same")
		assert.False(t, behind(s.Router().Admin()))
	})
}

func TestALargePayloadThatWasSentWaitsNowhere(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.start()
		s.publish("large", string(bytes.Repeat([]byte("x"), 100<<10)))
		s.awaitBooked(1)
		s.awaitSent()
		require.Equal(t, 1, s.Stored().LargePayloads().Count())
		status := s.status()
		assert.Empty(t, status.Concerns)
		assert.Zero(t, status.Outbox)
		require.Len(t, status.Handlers, 1)
		assert.Zero(t, status.Handlers[0].Counts)
		assert.Equal(t, "1 consumed", must(admin.NewFleet(s.Admin))(t).Follow(t.Context(), "large").Summary)
	})
}

func TestADecisionKeepsTheFailedChecksUntilAnErasure(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.Config.Prepared = router.PreparedConfig{FirstCheck: time.Millisecond, Interval: time.Hour}
		var knows atomic.Bool
		r := s.Router()
		s.topic.HandleExternal(r, "books", s.book)
		s.topic.Check(r, func(context.Context, outbox.Prepared, []byte) (outbox.Decision, error) {
			if knows.Load() {
				return outbox.Rollback, nil
			}
			return outbox.Unknown, errors.New("the gateway does not know Ann")
		})
		s.Start(r)
		for _, id := range []string{"operator", "checker", "program"} {
			must(s.topic.Prepare(ctx, r, []byte("fine"), outbox.ID(id), outbox.Key("ann")))(t)
			testenv.Eventually(t, "a failed check", func() bool { return len(s.awaitState(id, admin.Prepared).Attempts) == 1 })
		}
		knows.Store(true)
		require.NoError(t, s.Settle(ctx, "", "operator", outbox.Commit))
		require.NoError(t, s.Settle(ctx, "", "checker", outbox.Unknown))
		require.NoError(t, r.Outbox().Settle(ctx, s.topic.Name(), "program", outbox.Rollback))

		for id, want := range map[string]struct {
			state admin.State
			last  string
		}{"operator": {admin.Consumed, "ops committed"}, "checker": {admin.RolledBack, "its checker rolled back"}, "program": {admin.RolledBack, "the program rolled back"}} {
			log := s.awaitState(id, want.state)
			require.Len(t, log.Attempts, 1, id)
			assert.Equal(t, "the gateway does not know Ann", log.Attempts[0].Error)
			last := log.Actions[len(log.Actions)-1]
			assert.Equal(t, want.last, last.Actor+" "+last.Words())
		}
		s.awaitBooked(1)
		assert.Len(t, must(s.Erase(ctx, admin.Erasure{Key: "ann"}))(t).Erased, 3)
		for _, id := range []string{"operator", "checker", "program"} {
			assert.Empty(t, must(s.Trace(ctx, id))(t)[0].Attempts, id)
		}
	})
}
