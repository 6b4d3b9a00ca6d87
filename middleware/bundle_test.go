package middleware

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWaitingCallersShareTheNextCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed, errThree := make(chan struct{}), errors.New("three")
		calls := newBundler(2, func(items []int) ([]int, error) {
			if <-proceed; items[0] == 3 {
				return nil, errThree
			}
			return items, nil
		})
		results, errs := make([][]int, 4), make([]error, 4)
		var callers sync.WaitGroup
		for item := range results {
			callers.Go(func() { results[item], errs[item] = calls.Do(t.Context(), item) })
			synctest.Wait()
		}
		close(proceed)
		callers.Wait()
		assert.Equal(t, [][]int{{0}, {1, 2}, {1, 2}, nil}, results)
		assert.Equal(t, []error{nil, nil, nil, errThree}, errs)
	})
}

func TestAStuckCallHoldsUpOnlyItsOwnCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unlock := make(chan struct{})
		defer close(unlock)
		calls := newBundler(10, func(items []string) (string, error) {
			if items[0] == "stuck" {
				<-unlock
			}
			return items[0], nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := calls.Do(ctx, "stuck")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		for _, item := range []string{"next", "later"} {
			got, err := calls.Do(t.Context(), item)
			require.NoError(t, err)
			assert.Equal(t, item, got)
		}
	})
}
