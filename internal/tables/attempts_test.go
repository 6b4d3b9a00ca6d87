package tables_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/tables"
)

func TestLongHistoryKeepsTheFirstAndTheLatest(t *testing.T) {
	var all []int
	for i := range 200 {
		all = append(all, i)
	}
	require.Equal(t, append([]int{0}, all[151:]...), tables.DecodeAttempts[int]([]byte(tables.EncodeAttempts(all))))
	require.Equal(t, 1, all[1], "the caller's slice is untouched")
	require.Empty(t, tables.DecodeAttempts[int]([]byte("[1, damaged")))
}
