package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

const asDemo = "MILLRACE_TEST_RUN_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// demo returns the program, to be run in an empty directory with no server in its environment.
func demo(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{asDemo + "=1", "TMPDIR=" + cmd.Dir}
	return cmd
}

// onFile returns a config for an SQLite file, and that database with the shop's tables.
func onFile(t *testing.T) (config string, db database) {
	dir := t.TempDir()
	config, file := filepath.Join(dir, "demo.yaml"), filepath.Join(dir, "shop.db")+"?_pragma=synchronous(off)"
	text := strings.Replace(string(builtInConfig), "driver: sqlite", "driver: sqlite, dsn: '"+file+"'", 1)
	require.NoError(t, os.WriteFile(config, []byte(text+"redis: {url: '${REDIS_URL}'}\n"), 0o600))
	pool, err := router.DatabaseConfig{Driver: "sqlite", DSN: file}.Open()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	db = database{pool, "sqlite"}
	require.NoError(t, db.createTables(t.Context()))
	return config, db
}

func TestBooksBalanceWithNoConfig(t *testing.T) {
	t.Parallel()
	cmd := demo(t, "--orders", "8", "--payment-timeout", "5s")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, want := range []string{
		"8 of 8 settled", " 6  orders paid", " 2  orders cancelled", " 1  payments refunded",
		" 2  payment callbacks that came twice", " 1  wallet payment", " 2  notifications that failed", " 1  poison message replayed",
		"settlement paid out $125.00", "The books balance",
	} {
		assert.Contains(t, string(out), want)
	}
	left, err := os.ReadDir(cmd.Dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestSecondRunBalancesToo(t *testing.T) {
	t.Parallel()
	config, _ := onFile(t)
	for range 2 {
		out, err := demo(t, "--config", config, "--orders", "6", "--payment-timeout", "1s").CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), "6 of 6 settled")
	}
}

func TestDoubledEffectFailsTheRun(t *testing.T) {
	t.Parallel()
	config, db := onFile(t)
	_, err := db.Exec(`CREATE TRIGGER twice AFTER INSERT ON shop_orders BEGIN INSERT INTO shop_coupons VALUES (NEW.id, 1), (NEW.id, 1); END`)
	require.NoError(t, err)
	cmd := demo(t, "--config", config, "--orders", "1", "--payment-timeout", "1s", "--patience", "1s")
	out, _ := cmd.CombinedOutput()
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	assert.Regexp(t, `(?s)the books do not balance.*order-0: the number of coupons is [23]`, string(out))
	assert.NotContains(t, string(out), "The books balance")
}

func TestBadInputIsRefused(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--orders 0":            "numbers above 0",
		"amqp.yaml":             "give only flags",
		"--config missing.yaml": "missing.yaml",
		"--console nonsense":    "nonsense",
		"--monitor nonsense":    "nonsense",
	} {
		out, err := demo(t, strings.Fields(args)...).CombinedOutput()
		assert.Error(t, err, args)
		assert.Contains(t, string(out), want)
	}
}

func TestConsoleShowsPoisonUntilInterrupted(t *testing.T) {
	t.Parallel()
	cmd := demo(t, "--orders", "1", "--console", "127.0.0.1:0")
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var link string
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C"); {
		if rest, ok := strings.CutPrefix(lines.Text(), "The console is at "); ok {
			link = rest
		}
	}

	browse := testenv.SignIn(t, link)
	testenv.Eventually(t, "poison in the console", func() bool { return strings.Contains(browse("poison"), "is not set up") })
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait())
}
