//go:build integration

package main

import (
	"bufio"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_WITH") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func with(env string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), "RUN_AS_WITH=1", "REDIS_URL=", env)
	return cmd
}

func TestLeavesNothingBehind(t *testing.T) {
	for name, test := range map[string]struct {
		signal os.Signal
		code   int
	}{
		"the command ends": {nil, 7},
		"terminated":       {syscall.SIGTERM, 143},
		"killed":           {syscall.SIGKILL, -1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tmp := t.TempDir()
			cmd := with("TMPDIR="+tmp, "-start", "redis", "sh", "-c", `echo "$REDIS_URL"; read -r _; exit 7`)
			stdin, err := cmd.StdinPipe()
			require.NoError(t, err)
			defer stdin.Close()
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			line, err := bufio.NewReader(stdout).ReadString('\n')
			require.NoError(t, err)
			redis, err := url.Parse(strings.TrimSpace(line))
			require.NoError(t, err)
			remains := func() (listening, files bool) {
				conn, err := net.Dial("tcp", redis.Host)
				entries, _ := os.ReadDir(tmp)
				return err == nil && conn.Close() == nil, len(entries) > 0
			}
			listening, files := remains()
			require.True(t, listening)
			require.True(t, files)

			if test.signal == nil {
				require.NoError(t, stdin.Close())
			} else {
				require.NoError(t, cmd.Process.Signal(test.signal))
			}
			require.Error(t, cmd.Wait())
			assert.Equal(t, test.code, cmd.ProcessState.ExitCode())
			testenv.Eventually(t, "the server and its files to go", func() bool {
				listening, files := remains()
				return !listening && !files
			})
		})
	}
}

func TestKeepsAServerFromTheEnvironment(t *testing.T) {
	out, err := with("REDIS_URL=theirs", "-start", "redis", "sh", "-c", `echo "$REDIS_URL"`).Output()
	require.NoError(t, err)
	assert.Equal(t, "theirs\n", string(out))
}

func TestNamesWhatToInstallWithoutApt(t *testing.T) {
	out, err := with("PATH="+t.TempDir(), "-install", "promtool,chromium", "true").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "on PATH: chromium prometheus")
}
