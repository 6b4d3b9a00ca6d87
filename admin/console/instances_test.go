package console_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestOverviewSaysThatNoInstanceIsRunning(t *testing.T) {
	s := newSite(t, console.Config{})
	require.Regexp(t, "Instances.*forwarder ledger sms warehouse", s.get("").text())

	// A console in another process knows only the heartbeats.
	var err error
	s.Instance, err = router.New(t.Context(), router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"}}, s.DB, router.WithLogger(testenv.Logger(t)))
	require.NoError(t, err)
	defer s.Instance.Close()
	s.base = s.mount(console.Config{})
	testenv.Eventually(t, "a heartbeat", func() bool {
		status, err := s.Instance.Admin().Status(t.Context())
		require.NoError(t, err)
		return status.Presence.Instances == 1
	})
	instance.Of(s.Instance.Store()).Advance(time.Minute)

	page := s.get("").text()
	require.NotContains(t, page, "All clear")
	require.Regexp(t, "Service shop has no running instance since .*ledger.*no instance.*No instance is running since", page)
}
