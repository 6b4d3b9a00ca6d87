//go:build unix && integration

package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Between them the two storms have SQL and AMQP, each database and every kind of outage.
func TestShortStorm(t *testing.T) {
	together(t, map[string]setting{"amqp/mysql": {"mysql", overAMQP}, "sql/postgres": {"postgres", overSQL}}, shortStorm)
}

func shortStorm(t *testing.T, set setting) {
	const orders = 600
	quick := *set.transport // a loss takes long to heal
	quick.faults = slices.DeleteFunc(slices.Clone(quick.faults), fault.losesMessages)
	set.transport = &quick
	out := &storm{setting: set, orders: orders, progress: t.Output()}
	out.play(showingLogs(t), 1)
	require.Zero(t, out.violations, out.Examples)
	require.GreaterOrEqual(t, out.Messages, orders)
	require.Equal(t, len(set.transport.faults), out.faults)
	require.Positive(t, out.Completed)
	require.Positive(t, out.Undone)
}

func TestJudgeCatchesSabotage(t *testing.T) {
	orders := []order{{ID: 1}, {ID: 2, Ships: true}, {ID: 3, Keyed: true}}
	type sabotage struct {
		spec spec
		want violations
	}
	together(t, map[string]sabotage{
		"dedup absorbs repeats": {spec{SendTwice: true}, violations{}},
		"and does so on pgx":    {spec{SendTwice: true, Pgx: true}, violations{}},
		// Two handlers take each order twice. The ledger then publishes twice, so mail runs four times.
		"dedup off":       {spec{SendTwice: true, NoDedup: true}, violations{Doubled: 3*2 + 3}},
		"dropped message": {spec{Drop: 3}, violations{Lost: 2}},
	}, func(t *testing.T, c sabotage) {
		st := open(t, onShared(t, setting{"postgres", overSQL}, c.spec))
		st.submit(orders...)
		finish(t, st, c.want)
	})
}
