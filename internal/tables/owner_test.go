package tables_test

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/store"
)

// Tests reach the tables through teststore. The chaos run and the benchmarks are programs that check and measure them.
func mayNameTables(path string) bool {
	owner := regexp.MustCompile(`^(internal/tables|internal/testenv/teststore|bench)/`)
	return owner.MatchString(path) || strings.HasPrefix(path, "integration/chaos/") && !strings.HasSuffix(path, "_test.go")
}

func TestOnlyThisPackageNamesTheTables(t *testing.T) {
	steps, err := store.Migrations("sqlite")
	require.NoError(t, err)
	var names []string
	for _, step := range steps {
		for _, match := range regexp.MustCompile(`CREATE TABLE (?:IF NOT EXISTS )?(\w+)`).FindAllStringSubmatch(step.SQL, -1) {
			names = append(names, match[1])
		}
	}
	require.Contains(t, names, "millrace_queue")
	table := regexp.MustCompile(`\b(` + strings.Join(names, "|") + `)\b`)
	pieced := regexp.MustCompile(`millrace_" *\+|millrace_%s`)

	repository, read := os.DirFS("../.."), 0
	require.NoError(t, fs.WalkDir(repository, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || mayNameTables(path) {
			return err
		}
		source, err := fs.ReadFile(repository, path)
		read++
		owner := "internal/tables"
		if strings.HasSuffix(path, "_test.go") {
			owner = "internal/testenv/teststore"
			assert.Empty(t, string(pieced.Find(source)), "%s pieces the name of a table together: use %s", path, owner)
		}
		for _, text := range stringLiterals(source) {
			assert.Empty(t, table.FindString(text), "%s names a table: move the statement to %s", path, owner)
		}
		return err
	}))
	assert.Greater(t, read, 100)
}

func stringLiterals(source []byte) (literals []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if kind == token.STRING {
			literals = append(literals, text)
		}
	}
	return literals
}
