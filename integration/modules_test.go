package integration_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/millrace-go/millrace"

// Users inherit every requirement in the root go.mod, and would have to upgrade their own copy to match.
// These are all that it may require for tests alone.
var testOnly = []string{
	"github.com/santhosh-tekuri/jsonschema/v6", "go.opentelemetry.io/otel/sdk", "go.uber.org/goleak", "pgregory.net/rapid",
}

func TestUsersInheritNoModuleThatOnlyTestsNeed(t *testing.T) {
	t.Parallel()
	shipped := []string{module + "/cmd/millrace"}
	for pkg := range strings.FieldsSeq(goTool(t, "list", module+"/...")) {
		if !notLibrary.MatchString(strings.TrimPrefix(pkg, module+"/")) {
			shipped = append(shipped, pkg)
		}
	}
	needed := strings.Fields(goTool(t, append([]string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, shipped...)...))

	var goMod struct {
		Require []struct {
			Path     string
			Indirect bool
		}
	}
	require.NoError(t, json.Unmarshal([]byte(goTool(t, "mod", "edit", "-json")), &goMod))
	var unneeded []string
	for _, required := range goMod.Require {
		if !required.Indirect && !slices.Contains(needed, required.Path) {
			unneeded = append(unneeded, required.Path)
		}
	}
	assert.ElementsMatch(t, testOnly, unneeded, "move the code that imports the extra module to a nested module, and run `make tidy`")
}

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}

func TestMakeReachesEveryModule(t *testing.T) {
	var modules []string
	require.NoError(t, fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && entry.Name()[0] == '.' {
			return fs.SkipDir
		}
		if path.Base(name) == "go.mod" {
			modules = append(modules, path.Join("TOP", path.Dir(name))+" ./...")
		}
		return err
	}))
	assert.ElementsMatch(t, modules, madeTests(t, "./..."), "add a new module to NESTED in the Makefile")

	for pkgs, want := range map[string][]string{
		"./router -run TestOne":      {"TOP ./router -run TestOne"},
		"./examples/... -v":          {"TOP ./examples/... -v", "TOP/examples/layers ./... -v", "TOP/examples/monitoring ./... -v"},
		"./examples/layers/...":      {"TOP/examples/layers ./..."},
		"./store ./examples/layers":  {"TOP ./store", "TOP/examples/layers ."},
		"./examples/layers/withgorm": {"TOP/examples/layers ./withgorm"},
	} {
		assert.Equal(t, want, madeTests(t, pkgs), pkgs)
	}
}

// madeTests returns the directory and the package arguments of each go test that `make test` runs.
func madeTests(t *testing.T, pkgs string) []string {
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	root, err = filepath.EvalSymlinks(root)
	require.NoError(t, err)
	bin := t.TempDir()
	const recorder = "#!/bin/sh\nshift 4 # test -vet=off -parallel 4\necho \"$(pwd -P)\" \"$@\"\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "go"), []byte(recorder), 0o700))

	cmd := exec.CommandContext(t.Context(), "make", "-s", "-C", root, "test", "RACE=", "PKGS="+pkgs)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "MAKEFLAGS=", "PATH="+bin+":"+os.Getenv("PATH")), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return strings.Split(strings.ReplaceAll(strings.TrimSpace(string(out)), root, "TOP"), "\n")
}

// linked returns what matches pattern among the dependencies of each of the module's packages.
func linked(t *testing.T, pattern string) map[string][]string {
	out := goTool(t, "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"/...")
	wanted, found := regexp.MustCompile(pattern), map[string][]string{}
	for line := range strings.Lines(out) {
		pkg, deps, _ := strings.Cut(strings.TrimPrefix(line, module+"/"), " ")
		found[pkg] = slices.Compact(wanted.FindAllString(deps, -1))
	}
	return found
}

var notLibrary = regexp.MustCompile(`^(cmd|docs|examples|integration|internal)\b`) // what is internal counts through its importers

// Promise: The transport is configuration.
func TestOnlyItsBackendLinksABrokersClient(t *testing.T) {
	t.Parallel()
	found := linked(t, `rocketmq/internal/remoting|franz-go|nats-io`)
	for _, program := range []string{"cmd/millrace", "cmd/demo"} {
		assert.ElementsMatch(t, []string{"rocketmq/internal/remoting", "franz-go", "nats-io"}, found[program])
	}
	assert.Empty(t, found["examples/quickstart"])
	for pkg, clients := range found {
		switch {
		case strings.HasPrefix(pkg, "backends/kafka"):
			assert.Equal(t, []string{"franz-go"}, clients, pkg)
		case strings.HasPrefix(pkg, "backends/nats"):
			assert.Equal(t, []string{"nats-io"}, clients, pkg)
		case strings.HasPrefix(pkg, "backends/rocketmq"):
			assert.NotContains(t, clients, "franz-go", pkg)
		case !notLibrary.MatchString(pkg):
			assert.Empty(t, clients, pkg)
		}
	}
}

func TestLibraryLinksNoDatabaseLayer(t *testing.T) {
	t.Parallel()
	found := linked(t, `jmoiron/sqlx|gorm\.io|jackc/pgx|lib/pq|sqlite`)
	require.Contains(t, found, "router")
	require.Contains(t, found["cmd/millrace"], "jackc/pgx", "the search finds what is there")
	for pkg, layers := range found {
		switch {
		case pkg == "router/routertest": // only tests import it, and it runs on SQLite
			assert.Subset(t, []string{"sqlite"}, layers, pkg)
		case pkg == "router/pgxrouter": // importing it is how an application chooses pgx
			assert.Subset(t, []string{"jackc/pgx"}, layers, pkg)
		case !notLibrary.MatchString(pkg):
			assert.Empty(t, layers, pkg)
		}
	}
}

func TestContractsAndTheProtobufCodecAreLinkedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	require.NotEmpty(t, linked(t, `internal/catalog`)["router"], "the search finds what is there")
	for pkg, found := range linked(t, `router/contract|router/protobuf|cloudevents/sdk-go`) {
		assert.Empty(t, found, pkg)
	}
}
