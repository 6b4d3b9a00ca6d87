//go:build integration

package integration_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInstallFromAClone(t *testing.T) {
	t.Parallel()
	runInstalled(t, install(t, checkout(t)))
}

// The go command fetches the module through git, into a module cache of the test's own. What it got
// is then built against the user's cache, since dependencies in a new place would all be compiled again.
func TestInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	repo, cache := t.TempDir(), t.TempDir()
	git := shell{t, checkout(t), []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=" + repo}}
	git.run("git", "init", "--bare")
	git.run("git", "--work-tree=.", "add", ".")
	git.run("git", "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "The working tree")

	fetch := shell{t, t.TempDir(), []string{
		"GOMODCACHE=" + cache, "GOFLAGS=-modcacherw", "GOPRIVATE=" + module, "GONOPROXY=" + module, "GONOSUMDB=" + module,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}}
	var fetched struct{ Dir string }
	require.NoError(t, json.Unmarshal(fetch.run("go", "mod", "download", "-json", module+"@latest"), &fetched))

	var directives struct{ Replace, Exclude []json.RawMessage }
	require.NoError(t, json.Unmarshal(shell{t, fetched.Dir, nil}.run("go", "mod", "edit", "-json"), &directives))
	require.Zero(t, directives, "go install PACKAGE@VERSION refuses a module that has these")

	bin := install(t, fetched.Dir)
	require.NoError(t, os.RemoveAll(cache))
	runInstalled(t, bin)
}

func checkout(t *testing.T) string {
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	return root
}

// install builds the CLI, the demo, and the README's program as a new module that requires source.
func install(t *testing.T, source string) (bin string) {
	bin = t.TempDir()
	env := []string{"GOBIN=" + bin}
	shell{t, source, env}.run("go", "install", "./cmd/millrace", "./cmd/demo")

	user := shell{t, t.TempDir(), env}
	user.run("cp", filepath.Join(source, "examples/quickstart/main.go"), ".")
	user.run("go", "mod", "init", "example.com/shop")
	user.run("go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+source)
	user.run("go", "mod", "tidy")
	user.run("go", "install")
	return bin
}

func runInstalled(t *testing.T, bin string) {
	user := shell{t, t.TempDir(), []string{"MILLRACE_CONFIG="}}
	program := exec.CommandContext(t.Context(), filepath.Join(bin, "shop"))
	program.Dir = user.dir
	log, err := program.CombinedOutput()
	require.NoError(t, err, "%s", log)
	require.Contains(t, string(log), "shipping order 42")

	config := "service: shop\ndatabase: {driver: sqlite, dsn: shop.db}\n"
	require.NoError(t, os.WriteFile(filepath.Join(user.dir, "millrace.yaml"), []byte(config), 0o600))
	require.Contains(t, string(user.run(filepath.Join(bin, "millrace"), "status")), "shipping")
	require.Contains(t, string(user.run(filepath.Join(bin, "demo"), "--orders", "5", "--payment-timeout", "1s")), "The books balance")
}

// shell runs commands in a directory, with additions to the environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(program string, args ...string) []byte {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	cmd.Env = append(append(cmd.Environ(), "GOWORK=off"), s.env...)
	out, err := cmd.Output()
	require.NoError(s.t, err, "%s\n%s%s", cmd, out, &stderr)
	return out
}
