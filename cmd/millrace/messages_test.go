package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

func TestCommandsSayWhoIsAffected(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		b := newBank(t, db, "{kind: sql}")
		start := func() (stop func()) {
			r := b.Router()
			b.topic.HandleExternal(r, "ledger", func(context.Context, int) error { return middleware.Permanent(errors.New("payment 1 has no currency")) })
			b.topic.HandleExternal(r, "mail", func(context.Context, int) error { return nil })
			return b.Start(r)
		}
		start()()
		b.run(0, "pause mail") // before the start, because a running instance takes a moment to see it
		start()
		b.pay(1, 1, outbox.Key("ann"))
		b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 1 })

		assert.Regexp(t, `/ledger dead; \S+/mail sent, paused`, b.run(0, "search ann"))
		assert.Regexp(t, "(?s)Commands +poison replay, poison discard, cancel mail\n.*the handler is paused", b.run(0, "trace PAY:1"))
		assert.Contains(t, b.run(exitRefused, "poison discard 1"), "Handler ledger gives up 1 message. Handler mail still gets 1 message.")
		found, _ := b.typing("", 0, "poison", "list", "--words", "currency LEDG pay:1")
		assert.Contains(t, found, "PAY:1")
		assert.Contains(t, b.run(0, "poison list --after 1"), "No match")

		b.run(0, "poison export --group "+read[[]admin.Group](b, 0, "poison groups")[0].ID)
		exported := read[[]admin.Action](b, 0, "audit")[0]
		assert.Equal(t, []string{"export", `handler "ledger", error "payment # has no currency"`, "PAY:1"}, []string{exported.Action, exported.Target, exported.MessageID})

		_, question := b.typing("2", exitRefused, "poison", "replay", "1", "--payload", "-")
		assert.Contains(t, question, "The correction changes:\n  - 1\n  + 2\n")
		b.typing("2", 0, "poison", "replay", "1", "--payload", "-", "--yes")
		assert.Contains(t, b.run(exitAttention, "jobs show 1 --wait"), "1 failed again")

		b.run(0, "pause ledger")
		b.run(0, "poison replay --all --yes")
		assert.Contains(t, b.run(0, "jobs show 2"), "1 still waiting, handler ledger is paused")

		b.pay(7, 7, outbox.After(time.Hour))
		b.pay(7, 7, outbox.After(2*time.Hour))
		assert.Contains(t, b.run(0, "trace PAY:7"), "2 unsent messages have this id")
		assert.Regexp(t, `Due .*: 7\nDue .*: 7\nCancel 2 messages`, b.run(exitRefused, "scheduled cancel PAY:7"))
		assert.Contains(t, b.run(0, "scheduled cancel PAY:7 --yes"), "2 messages with the id PAY:7 are cancelled")
		assert.Equal(t, 2, read[[]admin.Action](b, 0, "audit")[0].Messages)
		assert.Regexp(t, "State +cancelled", b.run(0, "trace PAY:7"))
	})
}

func TestATimerThatFallsDueDuringAPauseIsListedAndCancelled(t *testing.T) {
	b := sqliteBank(t)
	b.start()()
	b.run(0, "pause --forwarding")
	b.pay(1, 1, outbox.After(time.Millisecond))
	testenv.Eventually(t, "the timer's time", func() bool { return len(read[[]admin.Waiting](b, 0, "scheduled list")) == 0 })

	assert.Contains(t, b.run(0, "scheduled list"), "add --all")
	assert.Regexp(t, `PAY:1 .* sending .* forwarding is paused`, b.run(0, "scheduled list --all"))
	assert.Regexp(t, "Commands +scheduled cancel\n", b.run(0, "trace PAY:1"))
	b.run(0, "scheduled cancel PAY:1")
	assert.NotContains(t, b.run(0, "trace PAY:1"), "Commands")
}

func TestAGroupNamesItsRunningJob(t *testing.T) {
	b := sqliteBank(t)
	b.buggy.Store(true)
	stop := b.start()
	b.pay(1, 2)
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 2 })
	stop()
	assert.Regexp(t, `ledger +\S+ +\S+ +- +- +2\d{3}-`, b.run(0, "poison groups"))
	b.run(0, "poison replay --all --detach --yes")
	assert.Regexp(t, `RUNNING JOB .*\n.*ledger +\S+ +\S+ +- +1 +2\d{3}-`, b.run(0, "poison groups"))
}

// lateEraser lets something happen after each erasure or dry run.
type lateEraser struct {
	*admin.Admin
	then func()
}

func (l lateEraser) Erase(ctx context.Context, e admin.Erasure) (admin.ErasureResult, error) {
	defer l.then()
	return l.Admin.Erase(ctx, e)
}

func TestWhatFinishesDuringAnErasureIsNotErasedUnasked(t *testing.T) {
	b := sqliteBank(t)
	b.buggy.Store(true)
	b.start()
	b.pay(1, 1, outbox.Key("ann"))
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 1 })

	c := &cli{in: strings.NewReader(""), out: io.Discard, err: io.Discard}
	_, err := c.erase(t.Context(), lateEraser{b.Router().Admin(), func() { b.run(0, "poison discard --all --yes") }}, admin.Erasure{Key: "ann"})
	require.NoError(t, err)
	assert.Regexp(t, "State +discarded", b.run(0, "trace PAY:1"))
}

func TestACancelTakesNoMoreThanItShowed(t *testing.T) {
	b := sqliteBank(t)
	b.start()
	twin := func() { b.pay(7, 7, outbox.After(time.Hour)) }
	twin()
	twin()
	cmd := b.command("scheduled", "cancel", "PAY:7")
	answer, err := cmd.StdinPipe()
	require.NoError(t, err)
	said, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = bufio.NewReader(said).ReadString(']') // the end of the question
	require.NoError(t, err)
	twin()
	_, err = io.WriteString(answer, "y\n")
	require.NoError(t, err)
	refusal, _ := io.ReadAll(said)
	require.Error(t, cmd.Wait())
	assert.Contains(t, string(refusal), "have changed since you were asked")
	assert.Len(t, read[[]admin.Log](b, 0, "trace PAY:7")[0].Unsent, 3)
}
