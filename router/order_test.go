package router_test

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

const keys = 5

func keyed(n int) []outbox.Option { return []outbox.Option{outbox.Key(strconv.Itoa(n % keys))} }

// inOrder is a handler whose effect is to append to its key's sequence. It records -1 if n does not
// directly follow the key's last effect.
func inOrder(ctx context.Context, tx *sql.Tx, e event) error {
	name := "key" + strconv.Itoa(e.N%keys)
	var before int
	if err := tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM effects WHERE handler = '"+name+"'").Scan(&before); err != nil {
		return err
	}
	if before != e.N/keys {
		return record(ctx, tx, name, -1)
	}
	return record(ctx, tx, name, e.N)
}

func expectInOrder(s *shop, n int) {
	s.Helper()
	for key := range keys {
		s.Expect("key"+strconv.Itoa(key), slices.DeleteFunc(upTo(n), func(i int) bool { return i%keys != key })...)
	}
}

// Promise: Order per key, on request.
func TestOrderHoldsAcrossInstancesRetriesAndStops(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry.Attempts, s.Config.Retry.Later = 2, []time.Duration{time.Millisecond}
		halfway := make(chan struct{})
		reached := sync.OnceFunc(func() { close(halfway) })
		start := func(opts ...router.HandlerOption) (*router.Router, func()) {
			r := s.Router()
			s.Topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
				if e.N > 20 {
					reached()
				}
				if router.Message(ctx).Attempt <= e.N%7-4 { // some fail in place, and some until later
					return errBug
				}
				return inOrder(ctx, tx, e)
			}, append(opts, router.Ordered())...)
			return r, s.Start(r)
		}
		first, stopFirst := start()
		start()
		start(router.GroupCommit(4))
		s.PublishAll(first, 60, keyed)
		testenv.Receive(s, halfway)
		stopFirst()
		expectInOrder(s, 60)
	})
}

// Promise: Order per key, on request.
func TestPoisonHoldsItsKeyUntilItIsReplayedOrDiscarded(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		var fixed atomic.Bool
		handled := make(chan int, 10)
		s.Topic.HandleExternal(r, "ledger", func(_ context.Context, e event) error {
			if e.N == 0 && !fixed.Load() || e.N == 1 {
				return middleware.Permanent(errBug)
			}
			handled <- e.N
			return nil
		}, router.Ordered(), router.AllowKeyless())
		s.Start(r)
		s.PublishAll(r, 3, func(int) []outbox.Option { return []outbox.Option{outbox.Key("stuck")} })
		dead := s.AwaitPoison(r, poison.Open, 1)[0]
		assert.True(s, dead.HoldsKey)

		for i, outside := range [][]outbox.Option{{outbox.Key("other")}, nil} {
			s.Publish(r, 10+i, outside...)
			require.Equal(s, 10+i, testenv.Receive(s, handled))
		}

		fixed.Store(true)
		require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
		require.Equal(s, 0, testenv.Receive(s, handled))
		dead = s.AwaitPoison(r, poison.Open, 1)[0]
		require.Empty(s, handled)
		require.NoError(s, r.Poison().Discard(s.Context(), dead.ID))
		require.Equal(s, 2, testenv.Receive(s, handled))
	})
}

func TestSkipPoisonLetsTheKeyGoOn(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 0 {
				return middleware.Permanent(errBug)
			}
			return record(ctx, tx, "ledger", e.N)
		}, router.Ordered(), router.SkipPoison())
		s.Start(r)
		s.PublishAll(r, 3, func(int) []outbox.Option { return []outbox.Option{outbox.Key("k")} })
		s.Expect("ledger", 1, 2)
		assert.False(s, s.AwaitPoison(r, poison.Open, 1)[0].HoldsKey)
	})
}

func TestKeysRunInParallel(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		started := make(chan int, keys)
		release := make(chan struct{})
		defer close(release)
		s.Topic.HandleExternal(r, "ledger", func(_ context.Context, e event) error {
			started <- e.N
			<-release
			return nil
		}, router.Ordered())
		s.Start(r)
		s.PublishAll(r, 2*keys, keyed)
		for range keys {
			assert.Less(s, testenv.Receive(s, started), keys)
		}
	})
}

// Modelled on https://github.com/dotnetcore/CAP/issues/1271
// Promise: Any number of instances.
func TestTenInstancesShareDueRetries(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry.Attempts, s.Config.Retry.Later = 1, []time.Duration{50 * time.Millisecond}
		limitPool(s, 20)
		var retries [100]atomic.Int32
		var r *router.Router
		for range 10 {
			r = s.Router()
			s.Topic.HandleExternal(r, "sms", func(ctx context.Context, e event) error {
				if router.Message(ctx).Attempt == 1 {
					return errBug
				}
				retries[e.N].Add(1)
				return nil
			})
			s.Start(r)
		}
		s.PublishAll(r, len(retries), nil)
		s.Stored().Recorded().Await(len(retries))
		s.Stored().Queued().Await(0)
		for n := range retries {
			assert.EqualValues(s, 1, retries[n].Load(), "message %d", n)
		}
	})
}
