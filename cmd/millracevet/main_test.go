package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The test runs the tool as a user does, on a module that has the real Millrace and the real database libraries.
// A line of testdata that ends in "// want TEXT" must have a finding with that text, and no other line may have one.
func TestFindings(t *testing.T) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	shop, tool, layers := t.TempDir(), filepath.Join(t.TempDir(), "millracevet"), filepath.Join(root, "examples", "layers")
	goIn := func(dir string, args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	out, err := goIn(".", "build", "-o", tool)
	require.NoError(t, err, out)

	require.NoError(t, os.CopyFS(shop, os.DirFS("testdata")))
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(layers, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(shop, name), text, 0o600))
	}
	out, err = goIn(shop, "mod", "edit", "-module=example.com/shop", "-replace="+strings.TrimSuffix(millrace, "/")+"="+root,
		"-require="+millrace+"examples/layers@v0.0.0", "-replace="+millrace+"examples/layers="+layers)
	require.NoError(t, err, out)

	out, err = goIn(shop, "vet", "-vettool="+tool, "./...")
	require.Error(t, err, "findings fail go vet")
	wanted, finding := wantedFindings(t), regexp.MustCompile(`^(?:\./)?(\S+\.go:\d+):\d+: (.*)`)
	require.NotEmpty(t, wanted)
	for line := range strings.Lines(out) {
		found := finding.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "#"), strings.HasPrefix(line, "go: downloading"):
		case found == nil || wanted[found[1]] == "":
			t.Errorf("unexpected: %s", line)
		default:
			assert.Regexp(t, wanted[found[1]], found[2], found[1])
			delete(wanted, found[1])
		}
	}
	assert.Empty(t, wanted, "these were not found")
}

func wantedFindings(t *testing.T) map[string]string {
	wanted, files := map[string]string{}, os.DirFS("testdata")
	require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(files, name)
		for i, line := range strings.Split(string(text), "\n") {
			if want := regexp.MustCompile(`(?://|/\*) want ([^*]*[^* ])`).FindStringSubmatch(line); want != nil {
				wanted[filepath.FromSlash(name)+":"+strconv.Itoa(i+1)] = want[1]
			}
		}
		return err
	}))
	return wanted
}
