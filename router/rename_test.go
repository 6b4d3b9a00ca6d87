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
func (s *shop) deploy(name string, opts ...router.HandlerOption) *router.Router {
	r := s.router()
	s.topic.Handle(r, name, recorder("ledger"), opts...)
	return r
}

// refusal returns the error of a router that must not start.
func (s *shop) refusal(r *router.Router) error {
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

func TestARenamedHandlerBooksOnceThroughADeployAndARollback(t *testing.T) {
	everywhere(t, func(s *shop) {
		publisher, next := s.router(), 0
		publish := func() { // a new one, and all the earlier ones again
			for next++; len(s.effects("ledger")) < next; s.expect("ledger", upTo(next)...) {
				for n := range next {
					s.publish(publisher, n, outbox.ID(string(rune('a'+n))))
				}
			}
		}
		stopOld := s.run(s.deploy("ledger"))
		publish()
		stopNew := s.run(s.deploy("book-payment", router.Formerly("ledger")))
		publish()
		stopOld()
		publish()

		status := s.status(publisher)
		require.Len(s, status.Handlers, 1)
		assert.Equal(s, "book-payment", status.Handlers[0].Renamed)
		require.NoError(s, publisher.Admin().Pause(s.Context(), "book-payment"))
		assert.True(s, s.status(publisher).Handlers[0].Paused)
		require.NoError(s, publisher.Admin().Resume(s.Context(), "ledger"))
		assert.ErrorContains(s, s.refusal(s.deploy("book-payment", router.Beside("ledger"))), `router.Formerly("ledger")`)

		stopNew()
		s.run(s.deploy("ledger"))
		publish()
		s.awaitEmptyQueues()
		s.expect("ledger", upTo(next)...)
	})
}

func TestARenameWithoutFormerlyIsRefused(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.run(s.deploy("ledger"))
		for range 2 { // the first refusal must leave nothing that lets the second start
			err := s.refusal(s.deploy("book-payment"))
			assert.ErrorContains(s, err, `router.Formerly("ledger")`)
			assert.ErrorContains(s, err, `router.Beside("ledger")`)
		}

		both := s.deploy("ledger")
		s.topic.Handle(both, "beside", recorder("beside"))
		s.run(both)
		others := router.Beside("ledger", "beside")
		s.run(s.deploy("added", others))()
		s.run(s.deploy("added"))
		assert.ErrorContains(s, s.refusal(s.deploy("added-2", others)), `Formerly("added")`, "an option that was left in the code must not hide a rename")
		s.cfg.Handlers = map[string]router.HandlerConfig{"report": {Backfill: time.Hour}, "report-2": {Backfill: time.Hour}}
		s.run(s.deploy("report"))
		assert.ErrorContains(s, s.refusal(s.deploy("report-2")), `Formerly("report")`, "nor must a backfill that was left in the config")
		assert.ErrorContains(s, s.refusal(s.deploy("added", router.Formerly("ledger"))), "remove Formerly")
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
	s.cfg.Drain, s.cfg.Handlers = time.Millisecond, map[string]router.HandlerConfig{"charge": {Timeout: time.Hour}}
	old := s.router()
	s.topic.HandleExternal(old, "gateway", call)
	stop := s.run(old)
	s.publish(old, 1)
	before := testenv.Receive(t, keys)
	stop()

	renamed := s.router()
	s.topic.HandleExternal(renamed, "charge", call, router.Formerly("gateway"))
	s.run(renamed)
	assert.Equal(t, before, testenv.Receive(t, keys))
	assert.Less(t, <-limits, time.Minute)
	assert.Greater(t, <-limits, time.Minute)
	assert.Empty(t, s.status(renamed).UnusedConfig)
}

func TestARenamedTopicReachesBothVersions(t *testing.T) {
	everywhere(t, func(s *shop) {
		oldTopic, newName := s.topic, testenv.Name(s, "settled")
		old := s.deploy("ledger")
		stop := s.run(old)
		s.publish(old, 1, outbox.ID("a"))
		s.expect("ledger", 1)

		s.topic = router.NewTopic[event](newName)
		assert.ErrorContains(s, s.refusal(s.deploy("ledger")), `Formerly("`+oldTopic.Name()+`")`)
		s.topic = s.topic.Formerly(oldTopic.Name())
		renamed := s.deploy("ledger")
		s.publish(renamed, 2)
		s.expect("ledger", 1, 2)
		stop()
		s.run(renamed)
		s.publish(renamed, 1, outbox.ID("a"))
		s.inOwnTx(func(tx outbox.Tx) error { return oldTopic.Publish(s.Context(), renamed, tx, event{3}) })
		s.awaitEmptyQueues()
		s.expect("ledger", 1, 2, 3)
	})
}

func TestARenamedStreamAndEventTakeWhatWaits(t *testing.T) {
	s := onSQLite(t)
	r := s.router()
	s.inTx(func(tx *sql.Tx) error {
		return router.NewEvent[event](router.NewStream("orders"), "paid").Publish(s.Context(), r, tx, event{1})
	})
	router.NewEvent[event](router.NewStream("sales").Formerly("orders"), "settled").Formerly("paid").Handle(r, "ledger", recorder("ledger"))
	s.run(r)
	s.expect("ledger", 1)
}

func TestARenamedScheduleTicksOnce(t *testing.T) {
	s := onSQLite(t)
	deploy := func(name string, opts ...router.ScheduleOption) *router.Router {
		r := s.deploy("ledger")
		s.topic.Schedule(r, name, "0 2 * * *", func(time.Time) event { return event{1} }, opts...)
		return r
	}
	s.run(deploy("settle"))
	err := s.refusal(deploy("settlement"))
	assert.ErrorContains(t, err, `router.FormerSchedule("settle")`)
	assert.ErrorContains(t, err, `router.BesideSchedule("settle")`)

	renamed := deploy("settlement", router.FormerSchedule("settle"))
	s.run(renamed)
	require.Len(t, s.status(renamed).Cron, 1)
	s.run(deploy("report", router.BesideSchedule("settle")))
	require.Len(t, s.status(renamed).Cron, 2)
}

func TestARenamedTopicIsNotLeftUnsealedByItsConfig(t *testing.T) {
	s := onSQLite(t)
	s.cfg.Encryption.Topics = map[string]string{"settled": "require"}
	renamed, r := router.NewTopic[event]("settled").Formerly("paid"), s.router(router.WithKeys(testkeys.New("k1")))
	_, err := renamed.Send(t.Context(), r, event{1})
	require.ErrorContains(t, err, "list it under that name")
	renamed.Handle(r, "ledger", recorder("ledger"))
	require.ErrorContains(t, s.refusal(r), "list it under that name")
	assert.Empty(t, s.numbers("SELECT 1 FROM millrace_queue"))
}
