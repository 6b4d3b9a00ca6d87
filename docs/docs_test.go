package docs_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestDocsAreTrue(t *testing.T) {
	for _, fault := range faults(t, os.DirFS("..")) {
		t.Error(fault)
	}
}

func TestFalseDocsAreFound(t *testing.T) {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"a_test.go":       "func TestReal(t *testing.T) {\n\tone()\n\ttwo()\n\tthree()\n}\n",
		"testdata/b.go":   "uncompiled()\n",
		"src/C.java":      "class C {\n    void four() {}\n}\n",
		"docs/spring.md":  "```java\nvoid four() {}\n```\n```java\none()\n```\n",
		"docs/page.md":    "# The `first` step: go\r\n```go\r\n  one()\r\n  two()\r\n```\r\n[up](../README.md) [here](#the-first-step-go) `[code](none)` TestReal",
		"CONTRIBUTING.md": "TestGone",
		"CHANGELOG.md":    "[gone](docs/gone.md)",
		"README.md": "```go\none()\nthree()\n```\n```go\nuncompiled()\n```\n```go\nwo()\n```\n" +
			"[a](docs/page.md#the-first-step-go) [b](https://example.com) [c](docs/none.md) [d](docs/page.md#none) TestRea",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	require.Equal(t, []string{
		`docs/spring.md: no compiled file has the Java block that begins "one()"`,
		"CHANGELOG.md: the link to docs/gone.md leads nowhere",
		"CONTRIBUTING.md: there is no TestGone",
		`README.md: no compiled file has the Go block that begins "one()"`,
		`README.md: no compiled file has the Go block that begins "uncompiled()"`,
		`README.md: no compiled file has the Go block that begins "wo()"`,
		"README.md: the link to docs/none.md leads nowhere",
		"README.md: the link to docs/page.md#none leads nowhere",
		"README.md: there is no TestRea",
	}, faults(t, files))
}

// These read text that has been through [flatten].
var (
	fenced      = regexp.MustCompile("(?ms)^```(\\w*)[^\n]*(\n.*?)^```$")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	testName    = regexp.MustCompile(`\b(Test|Benchmark|Fuzz)[A-Z]\w*`)
)

// faults lists what is false in a repository's README, changelog, contributors' guide and manual.
func faults(t *testing.T, repo fs.FS) (found []string) {
	source := compiledSource(t, repo, ".go")
	languages := map[string]struct{ name, source string }{"go": {"Go", source}, "java": {"Java", compiledSource(t, repo, ".java")}}
	pages, err := fs.Glob(repo, "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range append(pages, "CHANGELOG.md", "CONTRIBUTING.md", "README.md") {
		report := func(format string, args ...any) { found = append(found, page+": "+fmt.Sprintf(format, args...)) }
		text, err := flatten(repo, page)
		if err != nil {
			report("%v", err)
		}
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			if language, checked := languages[block[1]]; checked && !strings.Contains(language.source, block[2]) {
				first, _, _ := strings.Cut(block[2][1:], "\n")
				report("no compiled file has the %s block that begins %q", language.name, first)
			}
		}
		prose := inlineCode.ReplaceAllString(fenced.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			if !resolves(repo, page, match[1]) {
				report("the link to %s leads nowhere", match[1])
			}
		}
		for _, name := range testName.FindAllString(text, -1) {
			if !strings.Contains(source, "\nfunc "+name+"(") {
				report("there is no %s", name)
			}
		}
	}
	return found
}

func resolves(repo fs.FS, page, target string) bool {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err == nil
	}
	if u.Path != "" {
		page = path.Join(path.Dir(page), u.Path)
	}
	if u.Fragment == "" || path.Ext(page) != ".md" {
		_, err := fs.Stat(repo, page)
		return err == nil
	}
	text, err := flatten(repo, page)
	return err == nil && slices.ContainsFunc(heading.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1), func(h []string) bool {
		return u.Fragment == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
	})
}

// compiledSource joins the files with this extension, except those that the go command would pass over.
func compiledSource(t *testing.T, repo fs.FS, extension string) string {
	var files []string
	require.NoError(t, fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		ignored := entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")
		if ignored && entry.IsDir() {
			return fs.SkipDir
		}
		if ignored || path.Ext(name) != extension {
			return nil
		}
		text, err := flatten(repo, name)
		if !strings.Contains(text, "\n//go:build ignore\n") {
			files = append(files, text)
		}
		return err
	}))
	return strings.Join(files, "\x00") // so that no excerpt spans two
}

// flatten reads a file without its indentation, and with a line break on both sides of each line.
func flatten(repo fs.FS, name string) (string, error) {
	text, err := fs.ReadFile(repo, name)
	lines := []string{""}
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n") + "\n", err
}
