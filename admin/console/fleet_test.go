package console_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

var everything = admin.Selection{All: true}

// fleet adds a service whose database is down.
func (s *site) fleet(cfg console.Config) {
	fleet, err := admin.OpenFleet(
		admin.FleetMember{Service: "shop", Open: func(context.Context) (*admin.Admin, error) { return s.Instance.Admin(), nil }},
		admin.FleetMember{Service: "bank", Open: func(context.Context) (*admin.Admin, error) {
			return nil, errors.New("connection refused by postgres://bank:hunter2@db")
		}})
	require.NoError(s, err)
	web, err := console.NewFleet(fleet, s.complete(cfg))
	require.NoError(s, err)
	server := httptest.NewServer(web)
	s.Cleanup(server.Close)
	s.base = server.URL + "/ops/"
}

func TestOneConsoleForManyServices(t *testing.T) {
	s := newSite(t, console.Config{})
	s.fleet(console.Config{})
	assert.Contains(t, s.get("").text(), "bank is missing from this page. the database of bank cannot be read: connection refused by postgres://bank:xxxxx@db")
	assert.NotContains(t, s.get("").text(), "All clear")
	down := s.do(http.MethodGet, "@bank/poison", nil)
	assert.Equal(t, http.StatusServiceUnavailable, down.status)
	assert.NotContains(t, down.html, "hunter2")
	assert.Equal(t, http.StatusNotFound, s.do(http.MethodGet, "@nobody/", nil).status)
	assert.Equal(t, http.StatusNotFound, s.do(http.MethodPost, "act?do=discard&all=1", nil).status, "a change needs a service")
	s.get("@bank/console.css")

	s.Incident(1)
	top := s.awaitText("", "shop/ledger idle ledger has 2 poison messages")
	assert.Contains(t, s.get(s.address(top, "@shop/poison?handler=ledger")).text(), "no exchange rate")

	journey := s.awaitText("follow?q=account-0", "shop/sms consumed")
	assert.Regexp(t, `2 messages related to account-0 : 1 consumed, 1 dead Not complete: the database of bank .* order.paid : dead. shop/ledger: entry 1: .* order.paid dead .* order.shipped consumed`, journey.text())
	entry := s.get(s.address(journey, "@shop/entry?"))
	assert.Contains(t, entry.html, `action="../follow"`)
	assert.Contains(t, s.post("@shop/act?do=discard&entry=1").text(), "Discarded 1 message")

	s.fleet(console.Config{Token: "another " + token})
	assert.Equal(t, http.StatusUnauthorized, s.do(http.MethodGet, "@shop/poison", nil).status)
}

func TestOneServiceHasAMapAndAJourney(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Pay("1", testshop.Order(`"EUR"`))
	s.awaitText("follow?q=1", "shop/sms consumed")
	assert.Regexp(t, `order.shipped shop .*shop/sms (1 a minute|idle)`, s.get("map").text())
}

func TestAConsoleThatServesTakesOverAJob(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	st, err := store.New(ctx, testenv.NewDatabase(t, "sqlite").Open(t), store.Config{Driver: "sqlite"})
	require.NoError(t, err)
	dead, err := poison.New(st, "shop")
	require.NoError(t, err)
	require.NoError(t, dead.Add(ctx, poison.Failure{Handler: "ledger", Topic: "paid", Message: outbox.NewMessage(nil)}))
	a, err := admin.New(ctx, st, admin.Config{Service: "shop"})
	require.NoError(t, err)
	var job admin.Job
	_, err = a.Discard(ctx, everything, admin.Bulk{Detach: true, Started: func(id int64) { job.ID = id }})
	require.NoError(t, err)

	web, err := console.New(a, console.Config{Token: token})
	require.NoError(t, err)
	l, err := web.Listen(":0")
	require.NoError(t, err)
	serving, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- web.Serve(serving, l) }()
	testenv.Eventually(t, "the job's end", func() bool { job, _ := a.Job(ctx, job.ID); return job.State == admin.JobFinished })
	stop()
	require.NoError(t, testenv.Receive(t, ended))
}
