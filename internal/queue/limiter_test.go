package queue_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/internal/timing"
)

// The database's clock is the test's here, so that a minute of starts takes no time.
//
// Promise: Tenants and limits.
func TestStartsAreSmoothOverInstances(t *testing.T) {
	for _, perSecond := range []float64{0.2, 1, 2.5, 5, 7, 20, 200} {
		t.Run(fmt.Sprint(perSecond), func(t *testing.T) {
			t.Parallel()
			database := testenv.NewDatabase(t, "sqlite")
			synctest.Test(t, func(t *testing.T) {
				db := teststore.Open(t, database, 0).DB
				length := time.Duration(max(3, 60/perSecond) * float64(time.Second))
				ctx, cancel := context.WithTimeout(t.Context(), length)
				defer cancel()
				var mu sync.Mutex
				var starts []time.Time
				limiters := []*queue.Limiter{queue.NewLimiter(db, "q", perSecond), queue.NewLimiter(db, "q", perSecond), queue.NewLimiter(db, "q", perSecond)}
				db.Freeze()
				var instances sync.WaitGroup
				instances.Go(func() { timing.Every(ctx, 2*time.Millisecond, func() { db.Advance(2 * time.Millisecond) }) })
				for seed, l := range limiters {
					dice := rand.New(rand.NewPCG(uint64(seed), 0))
					instances.Go(func() {
						for l.Await(ctx) == nil {
							if dice.IntN(30) == 0 { // no connection is free
								time.Sleep(time.Duration(dice.IntN(300)) * time.Millisecond)
							}
							if l.Take(ctx) {
								mu.Lock()
								starts = append(starts, time.Now())
								mu.Unlock()
							}
						}
					})
				}
				instances.Wait()

				for i, start := range starts {
					end, _ := slices.BinarySearchFunc(starts, start.Add(time.Second), time.Time.Compare)
					assert.LessOrEqual(t, float64(end-i), max(1, 1.2*perSecond), "the second from start %d", i)
				}
				assert.InEpsilon(t, perSecond*length.Seconds(), len(starts), 0.25)
			})
		})
	}
}
