package attempt_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/attempt"
)

func TestLongHistoryKeepsTheFirstAndTheLatest(t *testing.T) {
	var all []int
	for i := range 200 {
		all = append(all, i)
	}
	require.Equal(t, append([]int{0}, all[151:]...), attempt.Decode[int]([]byte(attempt.Encode(all))))
	require.Equal(t, 1, all[1], "the caller's slice is untouched")
	require.Empty(t, attempt.Decode[int]([]byte("[1, damaged")))
}
