package router_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// deploy returns a router whose one handler books into the ledger.
func deploy(s *shop, name string, opts ...router.HandlerOption) *router.Router {
	r := s.Router()
	s.Topic.Handle(r, name, recorder("ledger"), opts...)
	return r
}

// refusalOf returns the error of a router that must not start.
func refusalOf(s *shop, r *router.Router) error {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	go func() {
		select {
		case <-r.Running():
			cancel()
		case <-ctx.Done():
		}
	}()
	err := r.Run(ctx)
	require.Error(s, err, "the router has started")
	return err
}

// Promise: One effect per handler.
func TestARenamedHandlerBooksOnceThroughADeployAndARollback(t *testing.T) {
	everywhere(t, func(s *shop) {
		publisher, next := s.Router(), 0
		publish := func() { // a new one, and all the earlier ones again
			for next++; len(s.Effects("ledger")) < next; s.Expect("ledger", upTo(next)...) {
				for n := range next {
					s.Publish(publisher, n, outbox.ID(string(rune('a'+n))))
				}
			}
		}
		stopOld := s.Start(deploy(s, "ledger"))
		publish()
		stopNew := s.Start(deploy(s, "book-payment", router.Formerly("ledger")))
		publish()
		stopOld()
		publish()

		status := s.StatusOf(publisher)
		require.Len(s, status.Handlers, 1)
		assert.Equal(s, "book-payment", status.Handlers[0].Renamed)
		require.NoError(s, publisher.Admin().Pause(s.Context(), "book-payment"))
		assert.True(s, s.StatusOf(publisher).Handlers[0].Paused)
		require.NoError(s, publisher.Admin().Resume(s.Context(), "ledger"))
		assert.ErrorContains(s, refusalOf(s, deploy(s, "book-payment", router.Beside("ledger"))), `router.Formerly("ledger")`)

		stopNew()
		s.Start(deploy(s, "ledger"))
		publish()
		s.Stored().Queued().Await(0)
		s.Expect("ledger", upTo(next)...)
	})
}

func TestARenameWithoutFormerlyIsRefused(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Start(deploy(s, "ledger"))
		for range 2 { // the first refusal must leave nothing that lets the second start
			err := refusalOf(s, deploy(s, "book-payment"))
			assert.ErrorContains(s, err, `router.Formerly("ledger")`)
			assert.ErrorContains(s, err, `router.Beside("ledger")`)
		}

		both := deploy(s, "ledger")
		s.Topic.Handle(both, "beside", recorder("beside"))
		s.Start(both)
		others := router.Beside("ledger", "beside")
		s.Start(deploy(s, "added", others))()
		s.Start(deploy(s, "added"))
		assert.ErrorContains(s, refusalOf(s, deploy(s, "added-2", others)), `Formerly("added")`, "an option that was left in the code must not hide a rename")
		s.Config.Handlers = map[string]router.HandlerConfig{"report": {Backfill: time.Hour}, "report-2": {Backfill: time.Hour}}
		s.Start(deploy(s, "report"))
		assert.ErrorContains(s, refusalOf(s, deploy(s, "report-2")), `Formerly("report")`, "nor must a backfill that was left in the config")
		assert.ErrorContains(s, refusalOf(s, deploy(s, "added", router.Formerly("ledger"))), "remove Formerly")
	})
}

func TestARenamedHandlerKeepsItsSettingsAndItsIdempotencyKeys(t *testing.T) {
	s := onSQLite(t)
	keys, limits := make(chan string, 2), make(chan time.Duration, 2)
	call := func(ctx context.Context, _ event) error {
		deadline, _ := ctx.Deadline()
		limits <- time.Until(deadline)
		keys <- router.Message(ctx).IdempotencyKey
		<-ctx.Done() // the stop gives the message back
		return ctx.Err()
	}
	s.Config.Drain, s.Config.Handlers = time.Millisecond, map[string]router.HandlerConfig{"charge": {Timeout: time.Hour}}
	old := s.Router()
	s.Topic.HandleExternal(old, "gateway", call)
	stop := s.Start(old)
	s.Publish(old, 1)
	before := testenv.Receive(t, keys)
	stop()

	renamed := s.Router()
	s.Topic.HandleExternal(renamed, "charge", call, router.Formerly("gateway"))
	s.Start(renamed)
	assert.Equal(t, before, testenv.Receive(t, keys))
	assert.Less(t, <-limits, time.Minute)
	assert.Greater(t, <-limits, time.Minute)
	assert.Empty(t, s.StatusOf(renamed).UnusedConfig)
}

func TestARenamedTopicReachesBothVersions(t *testing.T) {
	everywhere(t, func(s *shop) {
		oldTopic, newName := s.Topic, testenv.Name(s, "settled")
		old := deploy(s, "ledger")
		stop := s.Start(old)
		s.Publish(old, 1, outbox.ID("a"))
		s.Expect("ledger", 1)

		s.Topic = router.NewTopic[event](newName)
		assert.ErrorContains(s, refusalOf(s, deploy(s, "ledger")), `Formerly("`+oldTopic.Name()+`")`)
		s.Topic = s.Topic.Formerly(oldTopic.Name())
		renamed := deploy(s, "ledger")
		s.Publish(renamed, 2)
		s.Expect("ledger", 1, 2)
		stop()
		s.Start(renamed)
		s.Publish(renamed, 1, outbox.ID("a"))
		s.InOwnTx(func(tx outbox.Tx) error { return oldTopic.Publish(s.Context(), renamed, tx, event{N: 3}) })
		s.Stored().Queued().Await(0)
		s.Expect("ledger", 1, 2, 3)
	})
}

func TestARenamedStreamAndEventTakeWhatWaits(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.InTx(func(tx *sql.Tx) error {
		return router.NewEvent[event](router.NewStream("orders"), "paid").Publish(s.Context(), r, tx, event{N: 1})
	})
	router.NewEvent[event](router.NewStream("sales").Formerly("orders"), "settled").Formerly("paid").Handle(r, "ledger", recorder("ledger"))
	s.Start(r)
	s.Expect("ledger", 1)
}

func TestARenamedScheduleTicksOnce(t *testing.T) {
	s := onSQLite(t)
	deploy := func(name string, opts ...router.ScheduleOption) *router.Router {
		r := deploy(s, "ledger")
		s.Topic.Schedule(r, name, "0 2 * * *", func(time.Time) event { return event{N: 1} }, opts...)
		return r
	}
	s.Start(deploy("settle"))
	err := refusalOf(s, deploy("settlement"))
	assert.ErrorContains(t, err, `router.FormerSchedule("settle")`)
	assert.ErrorContains(t, err, `router.BesideSchedule("settle")`)

	renamed := deploy("settlement", router.FormerSchedule("settle"))
	s.Start(renamed)
	require.Len(t, s.StatusOf(renamed).Cron, 1)
	s.Start(deploy("report", router.BesideSchedule("settle")))
	require.Len(t, s.StatusOf(renamed).Cron, 2)
}

func TestARenamedTopicIsNotLeftUnsealedByItsConfig(t *testing.T) {
	s := onSQLite(t)
	s.Config.Encryption.Topics = map[string]string{"settled": "require"}
	renamed, r := router.NewTopic[event]("settled").Formerly("paid"), s.Router(router.WithKeys(testkeys.New("k1")))
	_, err := renamed.Send(t.Context(), r, event{N: 1})
	require.ErrorContains(t, err, "list it under that name")
	renamed.Handle(r, "ledger", recorder("ledger"))
	require.ErrorContains(t, refusalOf(s, r), "list it under that name")
	assert.Zero(t, s.Stored().Queued().Count())
}
