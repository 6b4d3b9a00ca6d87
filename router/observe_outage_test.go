//go:build integration

package router_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestABrokerOutageShowsInMetricsAndLeavesTheServiceReady(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	url, link := testenv.LinkAMQP(t)
	s.Config.Transport.URL, s.Config.Outbox.Probe = url, 50*time.Millisecond
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)
	s.Publish(r, 0)
	s.Expect("stock", 0)

	link.Cut()
	_, err := s.Topic.Send(t.Context(), r, event{N: 1})
	require.NoError(t, err)
	got := expectSeries(s, r, series{"degraded": 1, "database_up": 1})
	assert.Positive(t, got["send_errors_total unavailable"])
	assert.NotContains(t, got, "handler_broker_backlog stock")
	awaitHealth(s, r, "200 alive", "200 ready")

	link.Heal()
	s.Expect("stock", 0, 1)
	testenv.Eventually(t, "recovery", func() bool { return scrape(s, r)["degraded"] == 0 })
}

func TestTheBrokersBacklogIsAGauge(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"))
	stop := s.Start(r)
	s.Publish(r, 0)
	s.Expect("stock", 0)
	stop()

	r = s.Router()
	s.Start(r)
	s.PublishAll(r, 3, nil)
	expectSeries(s, r, series{"handler_broker_backlog stock": 3, "handler_backlog stock": 0})
}

func TestADatabaseOutageEndsReadinessButNotLiveness(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			database, link := testenv.NewDatabase(t, driver).Link(t)
			s := newShop(t, database, "sql")
			r := s.Router()
			s.Start(r)
			for _, fail := range []func(){link.Cut, link.Stall} {
				fail()
				awaitHealth(s, r, "200 alive", "503 the database does not answer")
				link.Heal()
				awaitHealth(s, r, "200 alive", "200 ready")
			}
		})
	}
}
