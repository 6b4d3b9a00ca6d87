//go:build integration

package admin_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestARefusedChangeLeavesNoSecondQueue(t *testing.T) {
	t.Parallel()
	s := shopOn(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	stop := s.start()
	s.publish("1", "one")
	s.awaitBooked(1)
	// With no heartbeat, only the broker can tell that the handler runs.
	s.Stored().Heartbeats().IgnoreNew()
	s.Stored().Heartbeats().Delete()
	_, err := s.SetOrdered(t.Context(), "books", true)
	require.ErrorIs(t, err, admin.ErrRefused)
	require.ErrorIs(t, err, backends.ErrRefused)
	s.publish("2", "two")
	s.awaitBooked(2)
	stop()

	// Removal empties queues of both kinds, so it would find a copy in one left behind.
	s.Config.Transport = router.TransportConfig{}
	_, err = s.Router().Admin().RemoveSubscription(t.Context(), "books")
	require.ErrorContains(t, err, "last ran on the amqp transport")
	assert.Zero(t, must(s.RemoveSubscription(t.Context(), "books"))(t))
}

func TestANamedQueueCannotChangeItsKind(t *testing.T) {
	t.Parallel()
	s := shopOn(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	s.Config.Handlers = map[string]router.HandlerConfig{"books": {Queue: router.QueueConfig{Name: s.Config.Service + "/books"}}}
	s.start()()
	s.Start(s.Router())
	_, err := s.Router().Admin().SetOrdered(t.Context(), "books", true)
	require.ErrorIs(t, err, admin.ErrRefused)
	s.publish("1", "fine")
	s.awaitSent()
	assert.Equal(t, 1, must(s.Router().Admin().RemoveSubscription(t.Context(), "books"))(t))
}

func TestABrokerOutageIsSeenAndAnnounced(t *testing.T) {
	t.Parallel()
	s := shopOn(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	url, link := testenv.LinkAMQP(t)
	s.Config.Transport.URL, s.Config.Outbox.Probe, s.Config.Alerts.Lag = url, 50*time.Millisecond, time.Second
	alerts := make(chan admin.Alert, 100)
	r := s.Router(router.WithAlertHook(func(_ context.Context, alert admin.Alert) error {
		if alert.Kind == admin.AlertDegraded {
			alerts <- alert
		}
		return nil
	}))
	s.topic.HandleExternal(r, "books", s.book)
	s.Start(r)

	link.Cut()
	must(s.topic.Send(t.Context(), r, []byte("fine")))(t)
	assert.False(t, testenv.Receive(t, alerts).Recovered)
	status := must(r.Admin().Status(t.Context()))(t)
	assert.Contains(t, status.BrokerError, "did not answer")
	assert.Nil(t, status.Handlers[0].Broker)
	assert.EqualValues(t, 1, status.Outbox.Backlog)
	link.Heal()
	assert.True(t, testenv.Receive(t, alerts).Recovered)
}
