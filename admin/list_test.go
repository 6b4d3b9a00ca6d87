package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// allPages follows a list to its end.
func allPages[T any](t *testing.T, read func(after string) (admin.Page[T], error)) (all []T) {
	t.Helper()
	for after := ""; ; {
		page := must(read(after))(t)
		if all, after = append(all, page.Items...), page.Next; after == "" {
			return all
		}
	}
}

func (s *shop) list(l admin.WaitingFilter) []admin.Waiting {
	s.Helper()
	return allPages(s.T, func(after string) (admin.Page[admin.Waiting], error) {
		l.After, l.Limit = after, 2
		return s.Waiting(s.Context(), l)
	})
}

func TestScheduledComeInPagesAndCanBeFound(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		at := time.Now().Add(time.Hour)
		s.publish("last", "fine", outbox.After(2*time.Hour))
		for i := range 5 {
			s.publish(fmt.Sprint(i), "fine", outbox.At(at))
		}
		assert.Equal(t, []string{"0", "1", "2", "3", "4", "last"}, ids(s.list(admin.WaitingFilter{State: admin.Scheduled})))
		found := s.list(admin.WaitingFilter{State: admin.Scheduled, ID: " last ", Topic: strings.ToUpper(s.topic.Name()) + " "})
		require.Equal(t, []string{"last"}, ids(found))
		assert.Equal(t, admin.Choices{Cancel: true}, found[0].Can)
		assert.Equal(t, found[0].Can, s.awaitState("last", admin.Scheduled).Can)
		assert.Empty(t, s.list(admin.WaitingFilter{State: admin.Scheduled, Topic: "née"}))

		for _, refused := range []admin.WaitingFilter{{After: "page 2"}, {State: admin.Dead}, {State: admin.Prepared, Handler: "books"}} {
			_, err := s.Waiting(t.Context(), refused)
			require.ErrorIs(t, err, admin.ErrRefused)
		}
	})
}

func TestASearchStopsAtItsReachAndTheNextPageGoesOn(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		at := time.Now().Add(time.Hour)
		for i, topic := range []string{"common", "common", "common", "rare", "rare", "common", "rare"} {
			require.NoError(t, s.r.Outbox().Publish(topic, outbox.NewMessage(nil, outbox.ID(fmt.Sprint(i)), outbox.At(at.Add(time.Duration(i/4)*time.Minute)))))
		}
		rare := admin.WaitingFilter{State: admin.Scheduled, Topic: "rare", Reach: 3}
		first := must(s.Waiting(t.Context(), rare))(t)
		assert.Empty(t, first.Items)
		assert.NotEmpty(t, first.Next)

		for rare.Reach = 0; rare.Reach <= 8; rare.Reach++ {
			assert.Equal(t, []string{"3", "4", "6"}, ids(s.list(rare)), "reach %d", rare.Reach)
			assert.Empty(t, s.list(admin.WaitingFilter{Troubled: true, Reach: rare.Reach}))
			assert.Len(t, s.list(admin.WaitingFilter{Topic: "common", Reach: rare.Reach}), 4)
		}
	})
}

func TestAPreparedMessageStaysOneUntilItIsDecided(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.Config.Prepared = router.PreparedConfig{FirstCheck: time.Hour, Interval: time.Hour, Checks: 2}
		r := s.Router()
		s.topic.Check(r, func(context.Context, outbox.Prepared, []byte) (outbox.Decision, error) {
			return outbox.Unknown, errors.New("the gateway is down")
		})
		for _, id := range []string{"a", "b", "c", "d"} {
			must(s.topic.Prepare(ctx, r, nil, outbox.ID(id)))(t)
		}
		born := s.awaitState("c", admin.Prepared)
		assert.Zero(t, born.CommittedAt)
		require.NotZero(t, born.PreparedAt)
		stop := s.Start(r)

		require.NoError(t, s.Settle(ctx, "", "c", outbox.Unknown))
		testenv.Eventually(t, "a failed check", func() bool {
			found := s.list(admin.WaitingFilter{State: admin.Prepared, ID: "c"})[0]
			return found.LastError == "the gateway is down" && !found.DueAt.IsZero()
		})
		require.NoError(t, s.Settle(ctx, "", "c", outbox.Unknown))
		assert.Equal(t, admin.Choices{Settle: true}, s.awaitState("c", admin.Dead).Can)
		assert.Equal(t, s.topic.Name(), s.concern("unresolved").Topic)
		stop()

		counts := s.status().Outbox
		assert.Equal(t, []int64{4, 0}, []int64{counts.Undecided(), counts.OtherPoison()})
		listed := s.list(admin.WaitingFilter{State: admin.Prepared})
		require.Equal(t, []string{"c", "a", "b", "d"}, ids(listed))
		assert.Equal(t, born.PreparedAt, listed[0].CommittedAt)

		assert.Zero(t, must(s.Discard(ctx, admin.Selection{All: true}, admin.Bulk{}))(t).Matched)
		entry := must(s.Poison(ctx, admin.Selection{Filter: poison.Filter{Reason: poison.Unresolved}}))(t)[0]
		_, err := s.Discard(ctx, admin.Selection{IDs: []int64{entry.ID}}, admin.Bulk{})
		require.ErrorContains(t, err, "would roll it back")

		instance.Of(s.r.Store()).Advance(time.Minute)
		require.NoError(t, s.Settle(ctx, "", "c", outbox.Unknown))
		assert.Equal(t, born.PreparedAt, s.awaitState("c", admin.Prepared).PreparedAt)
		assert.Equal(t, born.PreparedAt, s.list(admin.WaitingFilter{State: admin.Prepared, ID: "c"})[0].CommittedAt)
	})
}

func TestListsShowTheStateOfTheTraceAndComeInPages(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		publish := func(id, payload string) {
			msg := outbox.NewMessage([]byte(payload), outbox.ID(id), outbox.Key("alice"))
			msg.Metadata[envelope.Causation] = "cause"
			require.NoError(t, s.r.Outbox().Publish(s.topic.Name(), msg))
		}
		s.start(router.Ordered())
		publish("1", "fine")
		publish("2", "hopeless")
		s.awaitPoison(1)
		must(s.Discard(ctx, admin.Selection{All: true}, admin.Bulk{}))(t)
		publish("3\xff", "hopeless")
		for _, id := range []string{"4", "5", "6"} {
			publish(id, "fine")
		}
		s.await("three behind a dead one", func(h admin.HandlerStatus) bool { return h.Poison == 1 && h.Blocked == 3 })

		describe := func(found []admin.Summary) (lines []string) {
			for _, m := range found {
				lines = append(lines, strings.TrimSpace(fmt.Sprint(m.ID, " ", m.State, " ", m.BlockedBy)))
				assert.Equal(t, must(s.Trace(ctx, m.ID))(t)[0].State, m.State)
				assert.Equal(t, m.State == admin.Dead, m.Can.Resolve)
			}
			return lines
		}
		want := []string{"3\xff dead", "6 sent 3\xff", "5 sent 3\xff", "4 sent 3\xff", "2 discarded", "1 consumed"}
		for _, limit := range []int{1, 4} {
			assert.Equal(t, want, describe(allPages(t, func(after string) (admin.Page[admin.Summary], error) {
				return s.Search(ctx, " alice ", after, limit)
			})))
		}
		assert.ElementsMatch(t, want, describe(allPages(t, func(after string) (admin.Page[admin.Summary], error) { return s.Caused(ctx, "cause", after, 4) })))
		assert.Equal(t, "3\xff", s.awaitState("5", admin.Sent).Handlers[0].BlockedBy)

		discard := must(s.Audit(ctx, 0, 1))(t)[0]
		assert.Equal(t, []string{"2 discarded"}, describe(must(s.Touched(ctx, discard.ID, "", 0))(t).Items))
	})
}
