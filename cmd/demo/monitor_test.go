package main

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestProbesAnswerWhileHandlersFinish(t *testing.T) {
	t.Parallel()
	_, db := onFile(t)
	r, err := router.New(t.Context(), router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"}}, db.DB, router.WithLogger(testenv.Logger(t)))
	require.NoError(t, err)
	began, finish, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	orderPaid.HandleExternal(r, "slow", func(ctx context.Context, _ order) error {
		close(began)
		<-finish
		result <- ctx.Err()
		return nil
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	status := func(path string) int {
		answer, err := http.Get("http://" + listener.Addr().String() + path)
		if err != nil {
			return 0
		}
		defer answer.Body.Close()
		return answer.StatusCode
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- serve(ctx, r, listener) }()
	testenv.Eventually(t, "readiness", func() bool { return status("/readyz") == http.StatusOK })
	_, err = orderPaid.Send(ctx, r, order{ID: "1"})
	require.NoError(t, err)
	testenv.Receive(t, began)

	stop()
	testenv.Eventually(t, "the end of readiness", func() bool { return status("/readyz") == http.StatusServiceUnavailable })
	require.Equal(t, http.StatusOK, status("/livez"))
	require.Equal(t, http.StatusOK, status("/metrics"))
	close(finish)
	require.NoError(t, testenv.Receive(t, result), "the handler was not cancelled")
	require.NoError(t, testenv.Receive(t, served))
	require.Zero(t, status("/livez"))
}
