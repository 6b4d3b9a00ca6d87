package testshop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// StatusOf returns what an operator sees.
func (s *Shop) StatusOf(r *router.Router) admin.Status {
	s.Helper()
	status, err := r.Admin().Status(s.Context())
	require.NoError(s, err)
	return status
}

// AwaitStatus waits until the status is as wanted, and returns it.
func (s *Shop) AwaitStatus(r *router.Router, what string, done func(admin.Status) bool) (status admin.Status) {
	s.Helper()
	testenv.Eventually(s, what, func() bool { status = s.StatusOf(r); return done(status) })
	return status
}

// AwaitState waits until a message is in a state, and returns its log.
func (s *Shop) AwaitState(r *router.Router, id string, want admin.State) (log admin.Log) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprint(id, " to be ", want), func() bool {
		logs, err := r.Admin().Trace(s.Context(), id)
		require.NoError(s, err)
		log = logs[0]
		return log.State == want
	})
	return log
}

// AwaitPoison waits for n entries in a state, and requires that there are no more.
func (s *Shop) AwaitPoison(r *router.Router, state poison.State, n int) []*poison.Detail {
	s.Helper()
	return awaitPoison(s.T, r.Poison(), state, n)
}

// AwaitLog waits until a router has logged a text.
func (s *Shop) AwaitLog(text string) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%q in the log", text), func() bool { return s.Logs.Count(text) > 0 })
}

func awaitPoison(t *testing.T, dead *poison.Store, state poison.State, n int) []*poison.Detail {
	t.Helper()
	var entries []poison.Entry
	testenv.Eventually(t, fmt.Sprintf("%d %s poison entries", n, state), func() bool {
		var err error
		entries, err = dead.List(t.Context(), poison.Filter{State: state})
		require.NoError(t, err)
		return len(entries) >= n
	})
	require.Len(t, entries, n)
	details := make([]*poison.Detail, n)
	for i, entry := range entries {
		var err error
		details[i], err = dead.Get(t.Context(), entry.ID)
		require.NoError(t, err)
	}
	return details
}
