package integration_test

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The script finds tests with grep. This finds them as the go command does, and compares.
func TestMakeRunsEveryTestThatNeedsJava(t *testing.T) {
	t.Parallel()
	script := exec.CommandContext(t.Context(), ".ci/brokers-tests", "printf", `%s\n`)
	script.Dir, script.Stderr = "..", t.Output()
	out, err := script.Output()
	require.NoError(t, err)
	args := strings.Fields(string(out))
	selected := regexp.MustCompile(args[slices.Index(args, "-run")+1])

	builds := func(file string, tags ...string) bool {
		context := build.Default
		context.BuildTags = tags
		match, err := context.MatchFile("..", file)
		require.NoError(t, err)
		return match
	}
	tagged := regexp.MustCompile(`(?m)^//go:build .*\bbrokers\b`)
	isTest := regexp.MustCompile(`^(Test|Example|Fuzz)`)
	var found []string
	require.NoError(t, fs.WalkDir(os.DirFS(".."), ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || file[0] == '.' || !strings.HasSuffix(file, "_test.go") || builds(file, "integration") {
			return err
		}
		source, err := os.ReadFile("../" + file)
		require.NoError(t, err)
		if !builds(file, "integration", "brokers") {
			assert.False(t, tagged.Match(source), "%s needs a build tag that `make integration-brokers` does not set", file)
			return nil
		}
		assert.Contains(t, args, "./"+path.Dir(file))
		parsed, err := parser.ParseFile(token.NewFileSet(), file, source, 0)
		require.NoError(t, err)
		for _, declaration := range parsed.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil && isTest.MatchString(f.Name.Name) && f.Name.Name != "TestMain" {
				found = append(found, f.Name.Name)
				assert.Regexp(t, selected, f.Name.Name, file)
			}
		}
		return nil
	}))
	assert.Contains(t, found, "TestSpring", "the search finds what is there")
	assert.NotRegexp(t, selected, t.Name(), "what needs no Java does not run twice")
}
