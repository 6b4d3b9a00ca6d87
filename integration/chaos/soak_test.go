//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASoakFindsEachLeakAndForgivesAPeak(t *testing.T) {
	for v, may := range allowances {
		level, leaking := make([]sample, 9), make([]sample, 9)
		for round := range level {
			level[round][v], leaking[round][v] = 100*may.plus, 100*may.plus*(round+1)
		}
		level[8][v] *= 10
		require.NoError(t, checkLevel(level))
		require.ErrorContains(t, checkLevel(leaking), may.name)
	}
}

func TestOnlyThePartsOfThisCodeAreAddedUp(t *testing.T) {
	const parts = `{"Code":"old","Setting":"A","Messages":1,"Faults":1,"Seconds":60}
{"Code":"new","Setting":"A","Messages":20,"Faults":2,"Seconds":60,"Passed":true}
{"Code":"new","Setting":"B","Messages":30,"Faults":3,"Seconds":120,"Passed":true}
{"Code":"new","Setting":"A","Messages":40,"Faults":4,"Seconds":60,"Passed":true}
`
	var table strings.Builder
	require.NoError(t, addUp(&table, strings.NewReader(parts), "new"))
	require.Equal(t, "\nAll parts on new\tMessages\tFaults\tMinutes\nB\t30\t3\t2\nA\t60\t6\t2\nTotal\t90\t9\t4\n", table.String())
	require.ErrorContains(t, addUp(&table, strings.NewReader(parts), "old"), "part A with seed 0 has failed")
}
