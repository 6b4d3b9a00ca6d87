package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

func TestMistakesAreExplained(t *testing.T) {
	b := sqliteBank(t)
	assert.Contains(t, b.run(exitFailed, "status"), "millrace migrate apply")
	b.start()()
	for _, mistake := range []struct {
		code         int
		args, advice string
	}{
		{exitUsage, "statsu", "status"},
		{exitUsage, "poison repaly", "millrace poison --help"},
		{exitUsage, "status --config nowhere.yaml", "nowhere.yaml"},
		{exitUsage, "poison show PAY:1", "--message"},
		{exitUsage, "poison discard --topic paid --handler=", "give a value"},
		{exitUsage, "poison list --since yesterday", "90m"},
		{exitUsage, "resend --everyone --handler ledger", "everyone"},
		{exitUsage, "pause", "--forwarding"},
		{exitUsage, "subscription set ledger sorted", "neither"},
		{exitNotFound, "pause ledgr", "it has ledger"},
		{exitNotFound, "trace PAY:1", "no record"},
		{exitNotFound, "poison replay 7", "no such poison entry"},
		{exitRefused, "poison discard --yes", "nothing is selected"},
		{exitRefused, "poison replay --all --rate -1", "rate"},
		{exitRefused, "subscription remove ledger", "not confirmed"},
	} {
		assert.Contains(t, b.run(mistake.code, mistake.args), mistake.advice)
	}
	assert.Empty(t, read[[]admin.Action](b, 0, "audit"))
}

func TestHostileTextStaysText(t *testing.T) {
	b := sqliteBank(t)
	const hostile = "x\x1b[2J\a\r\u009b\u202e\x7f\xff"
	msg := outbox.NewMessage([]byte(hostile), outbox.ID(hostile), outbox.Key(hostile), outbox.Metadata(hostile, hostile))
	require.NoError(t, b.Router().Poison().Add(t.Context(), poison.Failure{
		Handler: "ledger", Topic: "paid", Message: msg, Error: hostile, Attempts: []poison.Attempt{{Number: 1, At: time.Now(), Error: hostile}},
	}))
	for _, args := range []string{"status", "poison list", "poison groups", "poison show 1", "poison export", "trace " + hostile, "search " + hostile} {
		for _, format := range []string{"--json=false", "--json"} {
			out, _ := b.typing("", 0, append(strings.Split(args, " "), format)...)
			assert.Regexp(t, `x\\(x1b|u001b)\[`, out)
			assert.Equal(t, -1, strings.IndexFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }), "%s: %q", args, out)
		}
	}
	entry := read[admin.Detail](b, 0, "poison export")
	assert.Equal(t, []admin.Text{hostile, hostile}, []admin.Text{entry.Message.ID, entry.Message.Payload})
	assert.Equal(t, hostile, b.run(0, "poison show 1 --payload"))
}

func TestCorrectingAPayload(t *testing.T) {
	b := sqliteBank(t)
	b.start()
	require.NoError(t, b.Router().Outbox().Publish(b.topic.Name(), outbox.NewMessage([]byte("one"))))
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 1 })
	file := filepath.Join(t.TempDir(), "fixed.json")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff1\r\n"), 0o600))
	b.typing("", exitUsage, "poison", "replay", "--all", "--payload", file)
	b.typing("", 0, "poison", "replay", "1", "--payload", file, "--dry-run")
	b.typing("y\n", 0, "poison", "replay", "1", "--payload", file)
	b.balances(1)
	assert.Regexp(t, `Payload, 3 bytes\n  one\n\nCorrected payload\n  1`, b.run(0, "poison show 1"))
	assert.Contains(t, b.run(exitRefused, "poison discard 1 --yes"), "was replayed")
}

func TestEachChangeIsMadeAndRecorded(t *testing.T) {
	b := sqliteBank(t)
	b.start()()
	b.pay(1, 1, outbox.After(time.Hour))
	for _, id := range []string{"A", "B"} {
		_, err := b.topic.Prepare(t.Context(), b.Router(), 1, outbox.ID(id))
		require.NoError(t, err)
	}
	assert.Contains(t, b.run(0, "scheduled list"), "PAY:1")
	assert.Len(t, read[[]admin.Waiting](b, 0, "prepared list"), 2)
	assert.Contains(t, b.run(0, "__complete pause l"), "ledger")
	for _, args := range []string{"pause ledger", "pause --forwarding", "scheduled cancel PAY:1", "prepared commit A", "prepared rollback B", "subscription set ledger ordered"} {
		b.run(0, args)
	}
	assert.Regexp(t, `Forwarding is PAUSED(?s:.*)\(all\) +1 +\w+( +-){6}\n(?s:.*)PAUSED, .*ordered`, b.run(0, "status"))
	for _, args := range []string{"resume ledger", "resume --forwarding", "subscription remove ledger --yes --actor alice"} {
		b.run(0, args)
	}
	var done []string
	for _, action := range read[[]admin.Action](b, 0, "audit") {
		done = append(done, action.Actor+" "+action.Action)
	}
	assert.Equal(t, []string{"alice remove", "ops resume", "ops resume", "ops set_ordered", "ops rollback", "ops commit", "ops cancel", "ops pause", "ops pause"}, done)
}

func TestWatchFollowsChangesUntilInterrupted(t *testing.T) {
	b := sqliteBank(t)
	b.run(0, "migrate apply")
	cmd := b.command("status", "--watch", "--every", "100ms", "--json")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	updates := bufio.NewScanner(out)
	backlog := func() int64 {
		var status admin.Status
		require.True(t, updates.Scan())
		require.NoError(t, json.Unmarshal(updates.Bytes(), &status))
		return status.Outbox.Backlog
	}
	assert.Zero(t, backlog())
	b.pay(1, 3)
	testenv.Eventually(t, "the backlog to show", func() bool { return backlog() == 3 })
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait())
}

func TestMigrations(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		b := newBank(t, db, "{kind: sql}")
		assert.Contains(t, b.run(exitAttention, "migrate status"), "001_core.sql")
		for statement := range strings.SplitSeq(strings.TrimSuffix(b.run(0, "migrate sql --goose"), ";\n"), ";\n") {
			_, err := b.DB.ExecContext(t.Context(), statement)
			require.NoError(t, err)
		}
		assert.Empty(t, read[[]schema](b, 0, "migrate status")[0].Pending)
		b.run(0, "status")
	})
}

func TestConfigCheckHidesSecrets(t *testing.T) {
	t.Parallel()
	b := newBank(t, testenv.NewDatabase(t, "sqlite"), `{kind: amqp, url: "amqp://shop:s3cret@127.0.0.1:1/"}`)
	for _, args := range []string{"config check", "config check --json"} {
		out := b.run(0, args)
		assert.Contains(t, out, "quorum")
		assert.NotContains(t, out, "s3cret")
	}
}

func TestConfigCheckAsksTheTransport(t *testing.T) {
	t.Parallel()
	b := newBank(t, testenv.NewDatabase(t, "sqlite"), "{kind: sql}")
	for transport, want := range map[string]string{
		`{kind: kafka, url: "kafka://shop:s3cret@127.0.0.1:1", tls: {ca: absent.pem}}`:       "write kafkas://",
		`{kind: rocketmq, url: "rocketmq://shop:s3cret@127.0.0.1:1", tls: {ca: absent.pem}}`: "use rocketmqs://",
	} {
		file := filepath.Join(t.TempDir(), "millrace.yaml")
		require.NoError(t, os.WriteFile(file, []byte("service: shop\ndatabase: {driver: sqlite}\ntransport: "+transport), 0o600))
		out := b.run(exitUsage, "config check --config "+file)
		assert.Contains(t, out, want)
		assert.NotContains(t, out, "s3cret")
	}
}

func TestAMistypedSQLitePathMakesNoFile(t *testing.T) {
	b, dir := sqliteBank(t), t.TempDir()
	path := filepath.Join(dir, "my bank.db")
	for _, dsn := range []string{path, path + "?_txlock=immediate", "file:" + strings.ReplaceAll(path, " ", "%20")} {
		require.NoError(t, os.WriteFile(b.config, fmt.Appendf(nil, "service: bank\ndatabase: {driver: sqlite, dsn: %q}\n", dsn), 0o600))
		for _, command := range []string{"status", "migrate status"} {
			assert.Contains(t, b.run(exitUsage, command), "my bank.db: no such file")
			require.NoFileExists(t, path)
		}
		b.run(0, "migrate apply")
		b.run(0, "status")
		require.NoError(t, os.Remove(path))
	}
}

func TestAnotherDriversDSNIsNotTakenForAMissingFile(t *testing.T) {
	b := sqliteBank(t)
	require.NoError(t, os.WriteFile(b.config, []byte("service: bank\ndatabase: {driver: sqlite, dsn: 'ann:s3cret@tcp(db:3306)/bank'}\n"), 0o600))
	out := b.run(exitUsage, "status")
	assert.Contains(t, out, "dsn is not valid for sqlite")
	assert.NotContains(t, out, "@tcp")
}
