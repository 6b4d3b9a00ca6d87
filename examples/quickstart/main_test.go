package main

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProgramFitsOnAScreen(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	require.LessOrEqual(t, bytes.Count(source, []byte("\n")), 40)
}

// This takes the steps of docs/getting-started.md.
func TestGettingStarted(t *testing.T) {
	w := workspace{t, t.TempDir()}
	out, err := exec.Command("go", "build", "-o", w.dir, ".", "./stock", "../../cmd/millrace").CombinedOutput()
	require.NoError(t, err, "%s", out)

	for range 2 {
		require.Equal(t, 1, strings.Count(w.run("quickstart"), "shipping order 42"))
	}

	config, err := os.ReadFile("stock/millrace.yaml")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/getting-started.md")
	require.NoError(t, err)
	require.Contains(t, string(page), string(config))
	require.NoError(t, os.WriteFile(filepath.Join(w.dir, "millrace.yaml"), config, 0o600))

	w.serveUntil("message is poison", "-order", "A-1")
	require.Contains(t, w.run("millrace", "poison", "list"), "out of stock")
	w.run("millrace", "poison", "replay", "1", "--yes")
	w.serveUntil("shipped A-1, 4 left", "-restock", "5")
	require.Contains(t, w.run("millrace", "trace", "A-1"), "inventory")
}

type workspace struct {
	*testing.T
	dir string
}

func (w workspace) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	w.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(w.dir, program), args...)
	cmd.Dir, cmd.Env = w.dir, []string{}
	return cmd
}

func (w workspace) run(program string, args ...string) string {
	out, err := w.command(program, args...).CombinedOutput()
	require.NoError(w, err, "%s", out)
	return string(out)
}

// serveUntil runs the stock service, and interrupts it once it has logged the text.
func (w workspace) serveUntil(text string, args ...string) {
	cmd := w.command("stock", args...)
	stderr, err := cmd.StderrPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	var seen bool
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if w.Log(lines.Text()); !seen && strings.Contains(lines.Text(), text) {
			seen = true
			require.NoError(w, cmd.Process.Signal(os.Interrupt))
		}
	}
	require.True(w, seen, "the service never logged %q", text)
	require.NoError(w, cmd.Wait())
}
