package main

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
)

func TestCommandsSayWhatTheyFoundAndDid(t *testing.T) {
	b := sqliteBank(t)
	b.start()()
	b.pay(1, 2, outbox.After(time.Hour), outbox.Key("ann"))
	_, err := b.topic.Prepare(t.Context(), b.Router(), 1, outbox.ID("A"))
	require.NoError(t, err)

	for list, second := range map[string]string{"scheduled list": "PAY:2", "search ann": "PAY:1"} {
		next := regexp.MustCompile(`--after \S+`).FindString(b.run(0, list+" --limit 1"))
		assert.Regexp(t, `^ID .*\n`+second+` .*\n$`, b.run(0, list+" --limit 1 "+next))
	}
	for _, step := range [][2]string{
		{"scheduled list --message PAY:3", "No match"},
		{"poison list --error x", "No match"},
		{"prepared resume A", "^Message A is due for a check"},
		{"trace A", `State +prepared(?s:.*) prepared\n`},
		{"prepared rollback A", "^Message A is rolled back"},
		{"prepared rollback A", "^Already done"},
		{"trace A", `State +rolled back(?s:.*) ops +rolled back\n`},
		{"audit --before 1", "No match"},
		{"jobs list --before 1", "No match"},
		{"pause ledger", "^Handler ledger is paused"},
		{"status", "ledger is paused, by ops since"},
		{"audit", `paused .*\n.* rolled back .*\n.* asked for a check .*\n$`},
	} {
		assert.Regexp(t, step[1], b.run(0, step[0]))
	}
}

func TestADetachedJobShowsWhatItWouldTouch(t *testing.T) {
	b := sqliteBank(t)
	b.buggy.Store(true)
	b.start()
	assert.Contains(t, b.run(exitRefused, "poison discard --all --detach"), "no job was started")
	b.pay(1, 1)
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 1 })
	assert.Regexp(t, `ledger(?s:.*)not confirmed`, b.run(exitRefused, "poison discard --all --detach"))
}

func TestBlankAndClashingSettingsAreRefused(t *testing.T) {
	b := sqliteBank(t)
	b.start()()
	assert.Contains(t, b.run(exitUsage, "poison list --handler ledger --unsent"), "--handler and --unsent cannot be used together")
	_, stderr := b.typing("", exitUsage, "pause", "ledger", "--actor", " ")
	assert.Contains(t, stderr, "the actor is blank")

	cmd := b.command("console", "--listen", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, tokenVariable+"=  ")
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "is blank")
}
