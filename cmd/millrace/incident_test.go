package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestABugPoisonsFiveHundredPayments(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		b := newBank(t, db, "{kind: sql}")
		stop := b.start()
		b.pay(1, 10)
		b.balances(10)
		b.buggy.Store(true)
		b.pay(11, 510)
		b.await("500 poison", func(h admin.HandlerStatus) bool { return h.Poison == 500 })
		stop() // the operator needs no service

		assert.Regexp(t, `has no currency(?s:.*)ledger +paid_\w+ +- +- +- +- +- +500 `, b.run(0, "status"))
		groups := read[[]admin.Group](b, 0, "poison groups")
		require.Len(t, groups, 1)
		assert.Equal(t, []any{500, "payment # has no currency"}, []any{groups[0].Count, groups[0].Pattern})
		assert.Regexp(t, `State +dead(?s:.*)attempt 1 failed: payment 77 has`, b.run(0, "trace PAY:77"))
		assert.Equal(t, 500, strings.Count(b.run(0, "poison export --handler ledger --since 1h"), `"state":"open"`))

		replay := "poison replay --group " + groups[0].ID
		assert.Contains(t, b.run(0, replay+" --dry-run"), "would replay 500 messages")
		assert.Contains(t, b.run(exitRefused, replay), "--yes")
		assert.EqualValues(t, 500, read[admin.Status](b, 0, "status").Handlers[0].Poison)

		b.buggy.Store(false)
		b.start()
		assert.Equal(t, 5, read[admin.Result](b, 0, replay+" --limit 5 --yes").Done)
		stdout, stderr := b.typing("y\n", 0, strings.Fields(replay+" --rate 2000")...)
		assert.Contains(t, stdout, "495 of 495 messages done")
		assert.Contains(t, stderr, "replay: 100 of 495")

		b.balances(510)
		assert.Contains(t, b.run(0, "poison list"), "No poison.")
		assert.Contains(t, b.run(0, "reconcile --until 0s"), "Nothing is missing.")
		assert.Regexp(t, `State +consumed(?s:.*)became poison(?s:.*)ops +replay`, b.run(0, "trace PAY:77"))
		assert.Regexp(t, `ops +replayed +495 +handler "ledger", error "payment # has no currency".*\n.*ops +replayed +5 `, b.run(0, "audit"))
	})
}
