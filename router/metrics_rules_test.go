//go:build integration

package router_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	path, err := exec.LookPath("promtool")
	require.NoError(t, err, "install promtool, as `make integration` does")
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", alertRules}, {"test", "rules", "testdata/alerts.test.yml", "testdata/instances.test.yml"}} {
		out, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
}
