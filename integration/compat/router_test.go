package compat_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

// newRouter returns a router on an empty SQLite database.
func newRouter(t *testing.T) *router.Router {
	t.Helper()
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"}}
	r, err := router.New(t.Context(), cfg, testenv.NewDatabase(t, "sqlite").Open(t), router.WithLogger(testenv.Logger(t)))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}
