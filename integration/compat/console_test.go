package compat_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/poison"
)

func TestReleasedConsoleRoutesRemain(t *testing.T) {
	// Pages that show one entry or one message find this one under the id 1.
	r := newRouter(t)
	require.NoError(t, r.Poison().Add(t.Context(), poison.Failure{
		Handler: "ledger", Topic: "paid", Message: message.NewMessage("1", nil), Reason: poison.Failed, Error: "declined",
	}))
	pages, err := console.New(r.Admin(), console.Config{Operator: func(*http.Request) string { return "operator" }})
	require.NoError(t, err)
	status := func(route string) int {
		method, path, _ := strings.Cut(route, " ")
		response := httptest.NewRecorder()
		pages.ServeHTTP(response, httptest.NewRequest(method, path+"?id=1&entry=1", nil))
		return response.Code
	}

	require.Equal(t, http.StatusNotFound, status("GET /unknown"))
	require.Equal(t, http.StatusNotFound, status("POST /audit"))
	for _, route := range stored(t, "console-routes.txt") {
		assert.NotEqual(t, http.StatusNotFound, status(route), "the release has %q, and today it is gone", route)
	}
}
