package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// series maps a short name, such as "consumed_total stock", to a value. A histogram's is its count.
// Names leave out the service and the shop's own topic.
type series map[string]float64

func scrape(s *shop, r *router.Router) series {
	s.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(s, registry.Register(r.Collector()))
	families, err := registry.Gather()
	require.NoError(s, err)

	found := series{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "millrace_")
			for _, label := range m.GetLabel() {
				if value := label.GetValue(); value != s.Config.Service && value != s.Topic.Name() {
					name += " " + value
				}
			}
			found[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			if h := m.GetHistogram(); h != nil {
				found[name+" sum"] = h.GetSampleSum()
			}
		}
		family.Metric = family.Metric[:1] // the linter compares every pair, and Gather has refused duplicates already
	}
	problems, err := promlint.NewWithMetricFamilies(families).Lint()
	require.NoError(s, err)
	require.Empty(s, problems)
	return found
}

// expectSeries waits until each series has reached its value, and requires that none has passed it.
func expectSeries(s *shop, r *router.Router, want series) series {
	s.Helper()
	var got series
	defer func() {
		if s.Failed() {
			s.Log("the last scrape:", got)
		}
	}()
	testenv.Eventually(s, fmt.Sprint(want), func() bool {
		got = scrape(s, r)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(want)), func(name string) bool { return got[name] < want[name] })
	})
	require.Subset(s, got, want)
	return got
}

func TestCountersFollowEachOutcome(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "stock", func(ctx context.Context, _ *sql.Tx, e event) error {
			switch {
			case e.N == 1 && router.Message(ctx).Attempt == 1:
				return errBug
			case e.N == 2:
				panic(errBug)
			}
			return nil
		})
		s.Topic.HandleExternal(r, "sms", func(context.Context, event) error { return nil })
		s.Start(r)
		expectSeries(s, r, series{"consumed_total stock": 0, "poisoned_total stock": 0, "database_up": 1, "degraded": 0})

		s.PublishAll(r, 3, func(n int) []outbox.Option { return []outbox.Option{outbox.ID(fmt.Sprint(n))} })
		expectSeries(s, r, series{"consumed_total stock": 2, "consumed_total sms": 3, "poisoned_total stock": 1})
		s.Publish(r, 0, outbox.ID("0"))
		got := expectSeries(s, r, series{
			"sent_total": 4, "send_errors_total unavailable": 0, "handler_poison stock": 1, "handler_poison sms": 0,
			"consumed_total stock": 2, "consume_errors_total stock": 4, "retries_total stock": 3, "duplicates_total stock": 1,
			"consumed_total sms": 3, "consume_errors_total sms": 0, "retries_total sms": 0, "duplicates_total sms": 1,
			"handle_duration_seconds stock": 6, "handle_duration_seconds sms": 3, "lag_seconds stock": 3, "lag_seconds sms": 3,
		})
		for _, name := range []string{"send_duration_seconds", "handle_duration_seconds stock", "lag_seconds stock"} {
			assert.Positive(s, got[name+" sum"], name)
		}
	})
}

func TestLagLeavesOutWhatWasMeantToWait(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)
	s.Publish(r, 0)
	s.Publish(r, 1, outbox.After(time.Millisecond))
	require.NoError(t, s.Topic.PrepareAndRun(t.Context(), r, event{N: 2}, func(context.Context, outbox.Prepared) (outbox.Decision, error) { return outbox.Commit, nil }))
	expectSeries(s, r, series{"handle_duration_seconds stock": 3, "lag_seconds stock": 1})
}

func TestAReplacedChainIsCountedOnce(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	for name, choose := range map[string]func(router.Chain) []message.HandlerMiddleware{
		"whole": router.Chain.All,
		"bare":  func(router.Chain) []message.HandlerMiddleware { return nil },
		"no-retry": func(c router.Chain) []message.HandlerMiddleware {
			return []message.HandlerMiddleware{c.Poison, c.Dedup}
		},
	} {
		s.Topic.HandleExternal(r, name, func(context.Context, event) error { return nil }, router.ReplaceChain(choose))
	}
	s.Start(r)
	s.Publish(r, 0, outbox.ID("twice"))
	expectSeries(s, r, series{"consumed_total whole": 1, "consumed_total no-retry": 1})
	s.Publish(r, 0, outbox.ID("twice"))
	expectSeries(s, r, series{
		"consumed_total whole": 1, "consumed_total no-retry": 1, "consumed_total bare": 2, "duplicates_total whole": 1, "duplicates_total no-retry": 1,
	})
}

func TestGaugesShowWhatWaitsInTheWholeService(t *testing.T) {
	s := onSQLite(t)
	s.Config.Retry = router.RetryConfig{Attempts: 1, Later: []time.Duration{time.Hour}}
	r, bystander, ctx := s.Router(), s.Router(), t.Context()
	s.Topic.Handle(r, "ledger", func(context.Context, *sql.Tx, event) error { return errBug }, router.Ordered())
	s.Topic.Handle(r, "stock", recorder("stock"))
	stop := s.Start(r)
	s.PublishAll(r, 3, func(int) []outbox.Option { return []outbox.Option{outbox.Key("k")} })
	s.Expect("stock", upTo(3)...)
	expectSeries(s, bystander, series{"handler_waiting_retries ledger": 1, "handler_held_keys ledger": 1})
	stop()

	require.NoError(t, bystander.Admin().Pause(ctx, "stock"))
	require.NoError(t, bystander.Admin().PauseForwarding(ctx))
	s.PublishAll(bystander, 4, nil)
	s.Publish(bystander, 0, outbox.After(time.Hour))
	for range 2 {
		_, err := s.Topic.Prepare(ctx, bystander, event{})
		require.NoError(t, err)
	}
	advance(bystander, time.Minute)
	got := expectSeries(s, bystander, series{
		"outbox_backlog": 4, "outbox_scheduled": 1, "outbox_prepared": 2, "outbox_paused": 1, "outbox_poison": 0,
		"handler_backlog ledger": 2, "handler_backlog stock": 0, "handler_paused stock": 1, "handler_paused ledger": 0,
		"handler_oldest_age_seconds ledger": 0, // its backlog is behind a key
	})
	assert.GreaterOrEqual(t, got["outbox_oldest_age_seconds"], 60.0)
}

func TestChecksOfPreparedMessagesAreCounted(t *testing.T) {
	s := onSQLite(t)
	s.Config.Prepared.FirstCheck, s.Config.Prepared.Interval, s.Config.Prepared.Checks = time.Millisecond, time.Millisecond, 2
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Topic.Check(r, func(_ context.Context, _ outbox.Prepared, e event) (outbox.Decision, error) {
		return []outbox.Decision{outbox.Commit, outbox.Rollback, outbox.Unknown}[e.N], nil
	})
	s.Start(r)
	for n := range 3 {
		_, err := s.Topic.Prepare(t.Context(), r, event{N: n})
		require.NoError(t, err)
	}
	expectSeries(s, r, series{
		"prepared_checks_total committed": 1, "prepared_checks_total rolled_back": 1, "prepared_checks_total unknown": 2,
		"outbox_unresolved": 1, "outbox_poison": 1,
	})
}

func TestUnroutableMessagesAreSendErrorsUnlessOptional(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, optional := s.Router(), router.NewTopic[event](testenv.Name(s, "audit")).Optional()
		s.Start(r)
		s.Publish(r, 0)
		s.InTx(func(tx *sql.Tx) error { return optional.Publish(s.Context(), r, tx, event{}) })
		testenv.Eventually(s, "the send error", func() bool { return scrape(s, r)["send_errors_total unroutable"] > 0 })
		expectSeries(s, r, series{
			"outbox_unroutable": 1, "sent_total": 0, "sent_total " + optional.Name(): 1, "send_errors_total unroutable " + optional.Name(): 0,
		})
	})
}

func TestNoLabelGrowsWithTraffic(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "stock", func(_ context.Context, _ *sql.Tx, _ event) error {
		return middleware.Permanent(errors.New(testenv.Name(t, "error")))
	})
	s.Start(r)
	const topics = 250 // more than get a label
	wave := func(n int) series {
		s.PublishAll(r, 5, func(int) []outbox.Option {
			return []outbox.Option{outbox.Key(testenv.Name(t, "key")), outbox.Tag(testenv.Name(t, "tag"))}
		})
		expectSeries(s, r, series{"poisoned_total stock": float64(5 * n)})
		s.InTx(func(tx *sql.Tx) (err error) {
			for range topics {
				err = errors.Join(err, router.NewTopic[event](testenv.Name(t, "tenant")).Optional().Publish(t.Context(), r, tx, event{}))
			}
			return err
		})
		return expectSeries(s, r, series{"sent_total (other)": float64(topics*n - 199)})
	}
	assert.Equal(t, slices.Sorted(maps.Keys(wave(1))), slices.Sorted(maps.Keys(wave(2))))
}

func TestCountersAreScrapedWithoutTheDatabase(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"))
	stop := s.Start(r)
	s.Publish(r, 0)
	s.Expect("stock", 0)
	stop()
	require.NoError(t, s.DB.Close())
	assert.NotContains(t, expectSeries(s, r, series{"database_up": 0, "consumed_total stock": 1}), "outbox_backlog", "unknown is not zero")
}
