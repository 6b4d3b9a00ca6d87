package instance_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// finishLine ends all ids at once. Its first poll fails.
type finishLine struct {
	polls, most atomic.Int64
	open        atomic.Bool
}

func (f *finishLine) Ended(_ context.Context, _ sqldb.Querier, ids []string) ([]string, error) {
	if f.polls.Add(1) == 1 {
		return nil, errors.New("the database is away")
	}
	if f.most.Store(max(f.most.Load(), int64(len(ids)))); f.open.Load() {
		return ids, nil
	}
	return nil, nil
}

// Promise: Requests.
func TestAThousandWaitersShareOnePoll(t *testing.T) {
	const n = 1000
	in, line, ctx := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0), &finishLine{}, testenv.Patience(t)
	before := goleak.IgnoreCurrent()
	var reads atomic.Int64
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() {
			assert.NoError(t, in.DB.Await(ctx, line, strconv.Itoa(i), func(context.Context, sqldb.Querier) (bool, error) {
				reads.Add(1)
				return line.open.Load(), nil
			}))
		})
	}
	testenv.Eventually(t, "one poll for all", func() bool { return line.most.Load() == n })
	line.open.Store(true)
	callers.Wait()
	require.EqualValues(t, 2*n, reads.Load(), "each reads at its start and at its end")
	testenv.Eventually(t, "the poll to stop", func() bool { return goleak.Find(before) == nil })
}
