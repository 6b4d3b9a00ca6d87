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
	s.cfg.Transport.URL, s.cfg.Outbox.Probe = url, 50*time.Millisecond
	r := s.router()
	s.topic.Handle(r, "stock", recorder("stock"))
	s.run(r)
	s.publish(r, 0)
	s.expect("stock", 0)

	link.Cut()
	_, err := s.topic.Send(t.Context(), r, event{1})
	require.NoError(t, err)
	got := s.expectSeries(r, series{"degraded": 1, "database_up": 1})
	assert.Positive(t, got["send_errors_total unavailable"])
	assert.NotContains(t, got, "handler_broker_backlog stock")
	s.awaitHealth(r, "200 alive", "200 ready")

	link.Heal()
	s.expect("stock", 0, 1)
	testenv.Eventually(t, "recovery", func() bool { return s.scrape(r)["degraded"] == 0 })
}

func TestTheBrokersBacklogIsAGauge(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	r := s.router()
	s.topic.Handle(r, "stock", recorder("stock"))
	stop := s.run(r)
	s.publish(r, 0)
	s.expect("stock", 0)
	stop()

	r = s.router()
	s.run(r)
	s.publishAll(r, 3, nil)
	s.expectSeries(r, series{"handler_broker_backlog stock": 3, "handler_backlog stock": 0})
}

func TestADatabaseOutageEndsReadinessButNotLiveness(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			database, link := testenv.NewDatabase(t, driver).Link(t)
			s := newShop(t, database, "sql")
			r := s.router()
			s.run(r)
			for _, fail := range []func(){link.Cut, link.Stall} {
				fail()
				s.awaitHealth(r, "200 alive", "503 the database does not answer")
				link.Heal()
				s.awaitHealth(r, "200 alive", "200 ready")
			}
		})
	}
}
