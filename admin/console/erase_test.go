package console_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
)

func TestPagesSayThatAMessageWasErased(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Pay("order-1", testshop.Order(`"JPY"`))
	s.AwaitFailures(1)
	s.post("act?do=discard&entry=1")
	testenv.Eventually(t, "every handler to be done with it", func() bool {
		result, err := s.Instance.Admin().Erase(s.Context(), admin.Erasure{MessageID: "order-1"})
		require.NoError(t, err)
		return len(result.Erased) == 1
	})

	for page, want := range map[string]string{
		"message?id=order-1": "An operator erased its payload", "entry?entry=1": "An operator erased its payload", "search?q=order-1": "erased", "audit": "erased",
	} {
		text := s.get(page).text()
		require.Contains(t, text, want, page)
		require.NotContains(t, text, "JPY", page)
	}
	require.Equal(t, http.StatusNotFound, s.do(http.MethodGet, "payload?entry=1", nil).status)
}
