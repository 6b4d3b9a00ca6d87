//go:build integration

package main

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if os.Getenv(trialVariable) != "" {
		runTrial(troubled())
		return
	}
	*runs = 1
	m.Run()
}

func troubled() []group {
	gives := func(r result) trial { return func(*lab) result { return r } }
	hang := func(*lab) result { time.Sleep(time.Hour); return result{} }
	crash := func(l *lab) result { go check(errors.New("on purpose")); return hang(l) }
	beside := func(name string, ours, peer trial) group {
		return group{name, postgres, []trial{ours, peer, gives(result{Value: 1})}, func(_ string, r []result) []row {
			return []row{atLeast(2, name, r[0], r[1], "peer"), atLeast(2, "neighbour", r[0], r[2], "other")}
		}}
	}
	return []group{
		beside("crash", gives(result{Value: 4}), crash),
		beside("loss", gives(result{Value: 4, Faults: 1, Of: 9}), gives(result{Value: 1})),
		beside("slow", gives(result{Value: 4}), gives(result{Value: 3})),
		{"hang", postgres, []trial{hang}, func(_ string, r []result) []row { return []row{row{"hang"}.checked(r[0])} }},
	}
}

func table(groups string, timeLimit time.Duration) (string, error) {
	*only, *limit = groups, timeLimit
	var out strings.Builder
	err := report(&out, troubled())
	return out.String(), err
}

func TestTroubleFailsOnlyItsRowAndThenTheRun(t *testing.T) {
	out, err := table("crash|loss|slow", time.Minute)
	require.ErrorContains(t, err, "3 of the rows failed")
	assert.Contains(t, out, "| crash | PostgreSQL |  |  | a trial did not finish | ≥ 2 × | **failed** |\n| neighbour | PostgreSQL | 4/s | other 1/s | 4.00 × | ≥ 2 × | met |")
	assert.Contains(t, out, "| loss | PostgreSQL | 4/s (1 of 9 lost, doubled or out of order) | peer 1/s | 4.00 × | ≥ 2 × | **failed** |")
	assert.Contains(t, out, "Targets: 2 met, 1 missed. Rows that failed: 3.")
}

func TestAHangFailsItsRow(t *testing.T) {
	out, err := table("hang", time.Second)
	require.ErrorContains(t, err, "1 of the rows failed")
	assert.Contains(t, out, "| hang | PostgreSQL |  |  | a trial did not finish |  | **failed** |")
}

func TestAMissedTargetDoesNotFailTheRun(t *testing.T) {
	out, err := table("slow", time.Minute)
	require.NoError(t, err)
	assert.Contains(t, out, "| 1.33 × | ≥ 2 × | **missed** |")
}
