package admin_test

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

func (s *shop) awaitInstances(n int) (status admin.Status) {
	s.Helper()
	testenv.Eventually(s.T, "the heartbeats", func() bool { status = s.status(); return status.Presence.Instances == n })
	return status
}

func (s *shop) requireConcern(kind, pattern string) {
	s.Helper()
	concerns := s.status().Concerns
	require.Len(s.T, concerns, 1)
	require.Equal(s.T, kind, concerns[0].Kind)
	require.Regexp(s.T, pattern, concerns[0].Subject+" "+concerns[0].Text)
}

func TestStatusSaysWhoIsRunning(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		assert.Equal(t, admin.Presence{State: admin.RunUnknown}, s.status().Presence, "a router that never runs is no instance")
		s.requireConcern("no_heartbeat", "no instance has ever reported")

		stopBooks := s.start()
		stopOther := s.Start(s.Router(router.WithProgramVersion("v2 <é>")))
		status := s.awaitInstances(2)
		assert.Empty(t, status.Concerns)
		assert.Equal(t, admin.Presence{State: admin.RunRunning, Instances: 1}, status.Handlers[0].Presence)
		first, second := status.Instances[0], status.Instances[1]
		assert.Equal(t, []any{must(os.Hostname())(t), os.Getpid(), true, []string{"books"}}, []any{first.Host, first.PID, first.Forwards, first.Handlers})
		assert.Equal(t, "v2 <é>", second.Version)

		stopBooks()
		s.requireConcern("no_instance", "^books has no running instance since .* when the last one stopped")
		books := s.status().Handlers[0].Presence
		assert.WithinDuration(t, status.At, books.Since, time.Minute)
		stopOther()
		s.requireConcern("no_instance", "^Service .* has no running instance since")

		// Of four instances that have ended, the last of the handler and the last of the forwarder outlive the clean-up.
		s.Start(s.Router())()
		s.Start(s.Router())()
		require.Len(t, must(s.Instances(t.Context()))(t), 4)
		service := s.status().Presence
		instance.Of(s.r.Store()).Advance(2 * time.Hour)
		s.clean(s.Config.Service, store.Retention{})
		require.Len(t, must(s.Instances(t.Context()))(t), 2)
		assert.Equal(t, []admin.Presence{service, books}, []admin.Presence{s.status().Presence, s.status().Handlers[0].Presence})
	})
}

func TestAnInstanceWithoutHeartbeatsIsSilent(t *testing.T) {
	s := sqliteShop(t)
	s.start()
	s.awaitInstances(1)
	instance.Of(s.r.Store()).Advance(time.Minute) // for the operator, the instance now stands still
	assert.Equal(t, admin.RunSilent, s.status().Handlers[0].Presence.State)
	s.requireConcern("no_instance", "has died, is frozen, or cannot write")
}

func TestRefusedHeartbeatsStopNoWorkAndResume(t *testing.T) {
	s := sqliteShop(t)
	restore := s.Stored().Heartbeats().RefuseNew("read-only")
	s.start()
	s.publish("a", "fine")
	s.awaitBooked(1)
	assert.Equal(t, admin.RunUnknown, s.status().Presence.State)
	restore()
	s.awaitInstances(1)
}

type idleSender struct{}

func (idleSender) Send(_ context.Context, batch []backends.Outgoing) []error {
	return make([]error, len(batch))
}

func TestAStockHandlerAndALoneForwarderReport(t *testing.T) {
	s := sqliteShop(t)
	worker := s.Router()
	queue := must(middleware.NewQueue(worker.Store(), gochannel.NewGoChannel(gochannel.Config{}, nil), middleware.QueueConfig{Service: s.Config.Service, Handler: "mail", Topic: "paid"}))(t)
	defer queue.Close()
	must(queue.Subscribe(t.Context(), "paid"))(t)
	assert.Equal(t, []string{"mail"}, s.awaitInstances(1).Instances[0].Handlers)
	assert.Empty(t, s.status().Concerns, "nothing needs a forwarder yet")
	s.publish("a", "fine")
	s.requireConcern("no_heartbeat", "^The outbox may not be running")

	ctx, stop := context.WithCancel(t.Context())
	var forwarding sync.WaitGroup
	forwarding.Go(func() { assert.NoError(t, worker.Outbox().Forward(ctx, idleSender{}, outbox.ForwardConfig{})) })
	testenv.Eventually(t, "the forwarder", func() bool { return s.status().Forwarder.Instances == 1 })
	stop()
	forwarding.Wait()
	testenv.Eventually(t, "its goodbye", func() bool { return s.status().Forwarder.State == admin.RunStopped })
	s.requireConcern("no_instance", "^The outbox has no running forwarder since")

	require.NoError(t, queue.Close())
	assert.Equal(t, admin.RunStopped, s.status().Presence.State)
}

func TestAPublisherAlertsThatNoInstanceIsRunning(t *testing.T) {
	s := sqliteShop(t)
	var p pager
	stop := s.start()
	s.awaitInstances(1)
	watch(t, s.Admin, admin.AlertConfig{Hook: p.hook, Lag: time.Millisecond})
	stop()
	p.await(t, "+no_instance")
	s.start()
	p.await(t, "+no_instance", "-no_instance")
}

func TestAnOverdueScheduleIsAConcernAndAnAlert(t *testing.T) {
	s := sqliteShop(t)
	r := s.Router()
	s.topic.Schedule(r, "nightly", "@yearly", func(time.Time) []byte { return nil })
	s.Start(r)()
	current := s.Router()
	s.Start(current)
	s.Admin = current.Admin()
	s.requireConcern("no_instance", "^Schedule nightly has no running instance since")

	s.Stored().TickAt(s.Stored().Now().Add(-time.Minute))
	s.requireConcern("schedule", "^Schedule nightly is overdue by .*, and no instance runs it")
	var p pager
	watch(t, s.Admin, admin.AlertConfig{Hook: p.hook})
	p.await(t, "+schedule")
	require.NoError(t, s.RemoveCron(t.Context(), "nightly"))
	p.await(t, "+schedule", "-schedule")
}
