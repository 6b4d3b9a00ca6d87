package console_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
)

// awaitText reloads a page until it has the text.
func (s *site) awaitText(page, text string) (a answer) {
	s.Helper()
	testenv.Eventually(s, text, func() bool { a = s.get(page); return strings.Contains(a.text(), text) })
	return a
}

func TestAReplayThatFailsAgainIsNotGreen(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(2)
	s.post("act?do=replay&all=1&rate=10") // the answer does not wait for the job
	job := s.awaitText("job?job=1", "Finished: 0 handled, 3 failed again, 0 still waiting.")
	assert.Contains(t, job.html, `id="outcome" class="notice bad"`)
	assert.NotContains(t, job.html, "notice good")

	second := s.get(s.address(job, "entry?entry="))
	assert.Contains(t, second.text(), ", which was replayed")
	first := s.get(s.address(second, "entry?entry="))
	assert.Contains(t, first.text(), "It failed again after its replay: see entry 4")
	assert.Contains(t, first.text(), "Resolved by job 1")

	s.Fixed.Store(true)
	s.post("act?do=replay&all=1")
	assert.Contains(t, s.awaitText("job?job=2", "Finished: 3 handled, 0 failed again").html, `id="outcome" class="notice good"`)
}

func TestAJobIsSeenAndStoppedInAnotherConsole(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(1)
	_, err := s.Instance.Admin().Discard(t.Context(), everything, admin.Bulk{Rate: 0.001, Detach: true})
	require.NoError(t, err)
	s.awaitText("jobs", "running, 1 of 2")
	running := s.get("job?job=1")
	assert.Contains(t, s.post(s.address(running, "stop?")).text(), "Stopped: 1 discarded, 1 not reached.")
	assert.Contains(t, s.post(s.address(running, "stop?")).text(), "job 1 has stopped already")
	s.AwaitFailures(1)

	s.base = s.mount(console.Config{ReadOnly: true})
	assert.Equal(t, http.StatusForbidden, s.do(http.MethodPost, "stop?job=1", nil).status)
	assert.Equal(t, http.StatusNotFound, s.do(http.MethodGet, "job?job=9", nil).status)
}
