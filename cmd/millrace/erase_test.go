package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
)

func TestOperatorErasesACustomer(t *testing.T) {
	b := sqliteBank(t)
	b.start()
	b.pay(1, 25, outbox.Key("ann"))
	b.balances(25)
	b.buggy.Store(true)
	b.pay(26, 26, outbox.Key("ann"))
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 1 && h.Backlog == 0 })

	for _, wrong := range []string{"erase", "erase ann", "erase --key=", "erase --key ann --message PAY:1"} {
		b.run(exitUsage, wrong)
	}
	b.run(exitNotFound, "erase --message PAY:99 --yes")
	require.Regexp(t, `(?s)There are 5 more.*PAY:26 .* open poison, in entry 1.*Dry run: would erase 25 messages.*Brokers, backups`, b.run(exitRefused, "erase --key ann --dry-run"))
	_, question := b.typing("n\n", exitRefused, "erase", "--key", "ann")
	require.Contains(t, question, "Erase 25 messages? This cannot be undone.")
	require.Contains(t, b.run(0, "trace PAY:1"), "ann")

	done, _ := b.typing("y\n", 0, "erase", "--message", "PAY:1")
	require.Contains(t, done, "Erased 1 message.")
	require.Regexp(t, `(?s)State +erased.*ops +erased`, b.run(0, "trace PAY:1"))
	result := read[admin.ErasureResult](b, exitRefused, "erase --key ann --yes")
	require.Equal(t, []int{24, 1}, []int{len(result.Erased), len(result.Left)})

	b.run(0, "poison discard --key ann --yes")
	require.Contains(t, b.run(0, "erase --key ann --yes"), "Erased 1 message, the filters of 1 audited action.")
	require.Contains(t, b.run(0, "erase --key ann"), "Nothing to erase.")
	require.NotRegexp(t, `\bann\b|no currency`, b.run(0, "audit")+b.run(0, "jobs list")+b.run(0, "poison show 1")+b.run(0, "trace PAY:26"))
}
