package router_test

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func hot(int) []outbox.Option { return []outbox.Option{outbox.Key("hot")} }

// inSequence records n if it is the key's next number, and otherwise -1.
func inSequence(ctx context.Context, tx *sql.Tx, e event) error {
	var before int
	if err := tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM effects").Scan(&before); err != nil {
		return err
	}
	if before != e.N {
		e.N = -1
	}
	return record(ctx, tx, "ledger", e.N)
}

// Promise: Order per key, on request.
func TestOneKeySharesTransactionsInOrder(t *testing.T) {
	everywhere(t, func(s *shop) {
		var mu sync.Mutex
		sizes, largest := map[*sql.Tx]int{}, 0
		r := s.Router()
		s.Topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
			mu.Lock()
			sizes[tx]++
			largest = max(largest, sizes[tx])
			mu.Unlock()
			return inSequence(ctx, tx, e)
		}, router.Ordered(), router.GroupCommit(8))
		s.Start(r)
		s.PublishAll(r, 200, hot)
		s.Expect("ledger", upTo(200)...)
		mu.Lock()
		defer mu.Unlock()
		assert.Greater(s, largest, 1)
		assert.LessOrEqual(s, largest, 8)
	})
}

// Promise: Order per key, on request.
func TestAFailureInAKeysBacklogIsNotOvertaken(t *testing.T) {
	for name, opts := range map[string][]router.HandlerOption{"single": nil, "grouped": {router.GroupCommit(8)}} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(s *shop) {
				const retried, broken, all = 7, 13, 30
				var fixed atomic.Bool
				r := s.Router()
				s.Topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
					switch attempt := router.Message(ctx).Attempt; {
					case e.N == retried && attempt == 1:
						return errBug
					case e.N == broken && !fixed.Load():
						return middleware.Permanent(errBug)
					case e.N != retried && e.N != broken:
						assert.Equal(s, 1, attempt, "message %d paid for another's failure", e.N)
					}
					return inSequence(ctx, tx, e)
				}, append(opts, router.Ordered())...)
				s.Start(r)
				s.PublishAll(r, all, hot)
				dead := s.AwaitPoison(r, poison.Open, 1)[0]
				require.Equal(s, upTo(broken), s.Effects("ledger"))

				fixed.Store(true)
				require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
				s.Expect("ledger", upTo(all)...)
				s.Stored().Queued().Await(0)
			})
		})
	}
}

func TestAStopInAKeysBacklogRepeatsNothing(t *testing.T) {
	everywhere(t, func(s *shop) {
		const all = 100
		handled := make(chan int, 2*all)
		start := func() (*router.Router, func()) {
			r := s.Router()
			s.Topic.HandleExternal(r, "sms", func(_ context.Context, e event) error { handled <- e.N; return nil }, router.Ordered())
			return r, s.Start(r)
		}
		r, stop := start()
		s.PublishAll(r, all, hot)
		for n := range all {
			if require.Equal(s, n, testenv.Receive(s, handled)); n == 5 {
				stop()
				require.Zero(s, s.Stored().Queued().Claimed().Count(), "the key would wait for the lease to end")
				start()
			}
		}
		s.Stored().Queued().Await(0)
		require.Empty(s, handled)
	})
}
