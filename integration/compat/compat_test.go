// Package compat_test compares today's code with testdata/release.txt, which describes the last release.
// Each line of that file is a fact that users rely on: "KIND NAME", or "KIND NAME = DETAIL".
package compat_test

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root     = "../../"
	baseline = "testdata/release.txt"
)

var update = flag.Bool("update", false, "make today's code the release; see `make compat-baseline`")

func TestEveryBreakIsInTheChangelog(t *testing.T) {
	today := slices.Concat(goAPI(t), configKeys(t), commands(t), metrics(t), jsonFields(t), storedFiles(t))
	if *update {
		slices.Sort(today)
		text := strings.Join(onlyDocumented(t, slices.Compact(today)), "\n") + "\n"
		require.NoError(t, os.WriteFile(baseline, []byte(text), 0o600))
	}
	release := strings.Split(strings.TrimSpace(readText(t, baseline)), "\n")
	for _, fact := range unannounced(release, today, readText(t, root+"CHANGELOG.md")) {
		if kind, name := parse(fact); kind == "file" {
			t.Errorf("%s is changed or gone. Users' databases already have it: restore it, and add a migration instead.", name)
		} else {
			t.Errorf("The release has %q, and today that is changed or gone. Restore it, or name `%s` in an upgrade step under Unreleased in CHANGELOG.md.", fact, name)
		}
	}
}

func TestOnlyAnUpgradeStepExcusesABreak(t *testing.T) {
	const method, field = "go router.Topic.Send = func()", "go router.Topic.Name = string"
	release := []string{"go router.Topic = struct", method, field, "cli millrace poison show --payload", "key handlers.NAME.rate", "file 001.sql = 12ab"}
	assert.Empty(t, unannounced(release, append(release, "key drain"), ""))
	for steps, excused := range map[string][]string{
		"Send, `Send`, `Stream.Send`, `Topic.SendAll`, `router` and `001.sql`": nil,
		"`Topic.Send(ctx)` and `router.Topic.Name`":                            {method, field},
		"`router.Topic`":                     release[:3],
		"`poison show --payload` and `rate`": release[3:5],
		"none\n\n## Older\n\n`router.Topic`": nil,
	} {
		assert.ElementsMatch(t, release, append(unannounced(release, nil, "`Topic.Send`\n## Unreleased\n"+steps), excused...), steps)
	}
	assert.Equal(t, []string{method}, unannounced(release[:2], []string{release[0], "go router.Topic.Send = func(int)"}, "\n## Unreleased\n`router.Topic`"),
		"a type that is still there does not stand for its methods")
}

var (
	codeSpan = regexp.MustCompile("`([^`(\n]*)[^`\n]*`") // without a call's arguments
	word     = regexp.MustCompile(`[\w-]+`)
)

// unannounced returns the release's facts that no longer hold, unless the changelog's Unreleased section names them.
// The end of a name is enough, and so is the name of a type, section or command that is gone as a whole.
func unannounced(release, today []string, changelog string) []string {
	_, steps, _ := strings.Cut(changelog, "\n## Unreleased\n")
	steps, _, _ = strings.Cut(steps, "\n## ")
	named, present := map[string]bool{}, map[string]bool{}
	for _, span := range codeSpan.FindAllStringSubmatch(steps, -1) {
		named[strings.Join(word.FindAllString(span[1], -1), " ")] = true
	}
	for _, fact := range today {
		kind, name := parse(fact)
		present[kind+" "+strings.Join(word.FindAllString(name, -1), " ")] = true
	}
	return slices.DeleteFunc(slices.Clone(release), func(fact string) bool {
		kind, name := parse(fact)
		if holds := slices.Contains(today, fact); holds || kind == "file" {
			return holds
		}
		words, least := word.FindAllString(name, -1), 1
		if kind == "go" {
			least = 2 // many types have a Name or an ID
		}
		for end := len(words); end > 0 && (end == len(words) || !present[kind+" "+strings.Join(words[:end], " ")]); end-- {
			for start := range end - least + 1 {
				if named[strings.Join(words[start:end], " ")] {
					return true
				}
			}
		}
		return false
	})
}

func parse(fact string) (kind, name string) {
	fact, _, _ = strings.Cut(fact, " = ")
	kind, name, _ = strings.Cut(fact, " ")
	return kind, name
}

// readText removes the carriage returns that Git adds on Windows.
func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r", "")
}
