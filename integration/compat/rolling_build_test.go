//go:build integration

package compat_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// buildService builds today's service program with the Millrace in source.
// When go build is given files, it takes their imports from the module that it runs in.
func buildService(t *testing.T, source string) (binary string) {
	dir, err := filepath.Abs("service")
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	require.NoError(t, err)
	binary = filepath.Join(t.TempDir(), "service")
	output(t, "go", append([]string{"build", "-C", source, "-o", binary}, files...)...)
	return binary
}
