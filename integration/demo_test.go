//go:build integration

package integration_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

// The same binary runs with cmd/demo/amqp.yaml, edited as a user would.
//
// Promise: The transport is configuration.
func TestDemoBalances(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "demo")
	out, err := exec.Command("go", "build", "-o", binary, "../cmd/demo").CombinedOutput()
	require.NoError(t, err, "%s", out)

	testenv.EachTransport(t, func(t *testing.T, transport string, db testenv.Database) {
		cmd := exec.CommandContext(t.Context(), binary, "--config", demoConfig(t, db.Driver, transport), "--orders", "26", "--payment-timeout", "2s")
		cmd.Env = []string{"MYSQL_DSN=" + db.DSN, "TMPDIR=" + t.TempDir()}
		if transport != "sql" { // the SQL transport must do with its database alone
			cmd.Env = append(cmd.Env, "AMQP_URL="+testenv.BrokerURL(t, transport), "REDIS_URL="+testenv.RedisURL(t))
		}
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		for _, want := range []string{"on " + db.Driver + ", over the " + transport, "26 of 26 settled", " 1  wallet payment", "The books balance"} {
			require.Contains(t, string(out), want)
		}
	})
}

// demoConfig also gives the run a service and topics of its own, because the broker is shared.
func demoConfig(t *testing.T, driver, transport string) string {
	original, err := os.ReadFile("../cmd/demo/amqp.yaml")
	require.NoError(t, err)
	service := testenv.Name(t, "demo")
	text := strings.NewReplacer("service: shop", "service: "+service, "driver: mysql", "driver: "+driver, "kind: amqp", "kind: "+transport).Replace(string(original))
	text += "topics:\n"
	for _, topic := range []string{"order.placed", "stock.reserve", "stock.release", "settlement.due", "wallet.charged", "payment.received", "order.paid"} {
		text += fmt.Sprintf("  %s: {exchange: %s.%[1]s, name: %[2]s-%s}\n", topic, service, strings.ReplaceAll(topic, ".", "-"))
	}
	path := filepath.Join(t.TempDir(), "demo.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
