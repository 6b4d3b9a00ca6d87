//go:build unix

package main

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJudgeFindsEachViolation(t *testing.T) {
	orders := []order{
		{ID: 1, Account: 7, Seq: 1, Keyed: true},
		{ID: 2, Account: 7, Seq: 2, Keyed: true},
		{ID: 3, Account: 8, Seq: 1, Keyed: true},
		{ID: 4, Account: 7, Seq: 3, Ships: true},
		{ID: 5, Account: 7, Seq: 4},
		{ID: 6, Account: 7, Seq: 0, Keyed: true, Reading: true},
		{ID: 7, Account: 7, Seq: 1, Keyed: true, Reading: true},
	}
	// Accounts, handlers and keyless orders may all overtake each other.
	clean := []delivery{
		{balance, 1}, {balance, 2}, {balance, 3}, {statement, 3}, {statement, 1}, {statement, 2},
		{ledger, 5}, {ledger, 4}, {stats, 4}, {stats, 5}, {mail, 4}, {meter, 6}, {meter, 7},
	}
	without := func(d delivery) []delivery {
		return slices.DeleteFunc(slices.Clone(clean), func(other delivery) bool { return other == d })
	}
	for name, c := range map[string]struct {
		effects []delivery
		refunds []refund
		want    violations
	}{
		"clean":           {effects: clean},
		"lost":            {effects: without(delivery{stats, 5}), want: violations{Lost: 1}},
		"lost onward":     {effects: without(delivery{mail, 4}), want: violations{Lost: 1}},
		"nothing arrived": {want: violations{Lost: 12}},
		"doubled":         {effects: append(slices.Clone(clean), delivery{balance, 1}), want: violations{Doubled: 1}},
		"rolled back":     {effects: append(slices.Clone(clean), delivery{ledger, 99}), want: violations{RolledBack: 1}},
		"out of order":    {effects: append(without(delivery{statement, 1}), delivery{statement, 1}), want: violations{OutOfOrder: 1}},
		"late reading":    {effects: append(without(delivery{meter, 6}), delivery{meter, 6}), want: violations{OutOfOrder: 1}},
		"poisoned":        {without(delivery{ledger, 5}), []refund{{delivery{ledger, 5}, "crashed"}}, violations{Poisoned: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			v := judge(orders, c.effects, c.refunds)
			require.Equal(t, c.want, v.violations)
			require.Equal(t, c.want != violations{}, failureOf(t, v.require) != nil)
		})
	}
}

func TestJudgeFindsEachBrokenSaga(t *testing.T) {
	type steps = map[string]int
	completed, undone, both := []bool{true}, []bool{false}, steps{reserve: 1, ship: 1}
	for name, c := range map[string]struct {
		checkout
		want violations
	}{
		"completed":             {checkout{succeeds, completed, both, nil}, violations{}},
		"refused":               {checkout{refused, undone, steps{reserve: 1}, steps{reserve: 1}}, violations{}},
		"late and undone":       {checkout{hurried, undone, steps{reserve: 1, express: 1}, steps{reserve: 1, express: 1}}, violations{}},
		"never ended":           {checkout{succeeds, nil, both, nil}, violations{Lost: 1}},
		"ended twice":           {checkout{succeeds, []bool{true, true}, both, nil}, violations{Doubled: 1}},
		"never committed":       {checkout{noSaga, completed, both, nil}, violations{RolledBack: 1}},
		"a step is missing":     {checkout{hurried, completed, both, nil}, violations{HalfDone: 1}},
		"a step ran twice":      {checkout{succeeds, completed, steps{reserve: 2, ship: 1}, nil}, violations{HalfDone: 1}},
		"completed, but undone": {checkout{succeeds, completed, both, steps{ship: 1}}, violations{HalfDone: 1}},
		"a late step stays":     {checkout{hurried, undone, steps{reserve: 1, express: 1}, steps{reserve: 1}}, violations{HalfDone: 1}},
		"an undo of nothing":    {checkout{hurried, undone, steps{reserve: 1}, steps{reserve: 1, express: 1}}, violations{HalfDone: 1}},
		"undone for no reason":  {checkout{succeeds, undone, both, both}, violations{HalfDone: 1}},
	} {
		var v verdict
		v.judgeSagas(map[int64]*checkout{1: &c.checkout})
		require.Equal(t, c.want, v.violations, name)
		require.Equal(t, c.want != violations{}, len(v.Examples) > 0, name)
	}
}

// A script is a scenario that needs no server.
type script func(tester)

func (s script) play(t tester, _ uint64) { s(t) }
func (script) String() string            { return "of a test" }
func (script) row() string               { return "" }

// failureOf returns the error with which the program would end.
func failureOf(t *testing.T, s script) error {
	r := &run{ctx: t.Context(), chosen: regexp.MustCompile("script"), dir: t.TempDir()}
	playAll(r, "script", 1, "", []script{s})
	return r.failure()
}

func TestAFatalErrorEndsTheScenarioAndFailsTheRun(t *testing.T) {
	var did []string
	err := failureOf(t, func(t tester) {
		t.Cleanup(func() { did = append(did, "the first cleanup") })
		t.Cleanup(func() {
			did = append(did, "the second cleanup")
			t.Fatal("cannot stop")
		})
		must(t, errors.New("stuck"))
		did = append(did, "the next step")
	})
	require.EqualError(t, err, "script of a test: stuck\nscript of a test: cannot stop")
	require.Equal(t, []string{"the second cleanup", "the first cleanup"}, did)
}

func TestSlowRecoveryFailsTheRun(t *testing.T) {
	require.NoError(t, failureOf(t, func(t tester) { requireQuick(t, "losing the service", recoveryLimit) }))
	require.ErrorContains(t, failureOf(t, func(t tester) { requireQuick(t, "losing the broker", recoveryLimit+1) }), "losing the broker")
}

func TestScheduleFollowsItsSeed(t *testing.T) {
	total := 0
	for _, set := range slices.Concat(stormy, withJava) {
		steps := schedule(set, 1)
		require.Equal(t, steps, schedule(set, 1))
		require.NotEqual(t, steps, schedule(set, 2))

		var dealt []fault
		for _, f := range slices.Concat(steps...) {
			dealt = append(dealt, fault{action: f.action, target: f.target})
			if f.action == freeze {
				require.Greater(t, f.hold, shortLease)
			}
		}
		require.ElementsMatch(t, set.transport.faults, dealt)
		total += len(dealt)
	}
	require.GreaterOrEqual(t, total, 50)
}
