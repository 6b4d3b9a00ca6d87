package compat_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the stored lists; only `make compat-baseline` should pass this")

// keepsAll fails for each line of a stored list that is not among today's. New lines are fine.
func keepsAll(t *testing.T, list string, today []string) {
	t.Helper()
	if *update {
		text := strings.Join(slices.Compact(slices.Sorted(slices.Values(today))), "\n") + "\n"
		require.NoError(t, os.WriteFile(filepath.Join("testdata", list), []byte(text), 0o600))
	}
	for _, line := range stored(t, list) {
		if !slices.Contains(today, line) {
			t.Errorf("%s: the release has %q, and today it is gone or changed", list, line)
		}
	}
}

func stored(t *testing.T, list string) []string {
	t.Helper()
	text := strings.TrimSpace(readText(t, filepath.Join("testdata", list)))
	require.NotEmpty(t, text, list)
	return strings.Split(text, "\n")
}

// readText removes the carriage returns that Git adds on Windows.
func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r", "")
}
