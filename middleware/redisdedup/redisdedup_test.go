//go:build integration

package redisdedup_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/middleware/redisdedup"
)

var errBoom = errors.New("boom")

func succeed(context.Context) error { return nil }

// instance is one process's view of one message.
type instance struct {
	middleware.Deduper
	*testenv.Link
	t      *testing.T
	client *redis.Client
	key    middleware.Key
}

func newKey(t *testing.T) middleware.Key {
	t.Parallel()
	return middleware.Key{Service: testenv.Name(t, "shop"), Handler: "sms", Topic: "paid", ID: "1"}
}

// connect puts Redis in front of inbox, or uses it alone if that is nil.
func connect(t *testing.T, key middleware.Key, inbox *middleware.Inbox, lease time.Duration) instance {
	url, link := testenv.LinkRedis(t)
	options, err := redis.ParseURL(url)
	require.NoError(t, err)
	options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, -1, 1
	in := instance{Link: link, t: t, client: redis.NewClient(options), key: key}
	t.Cleanup(func() { _ = in.client.Close() })
	cfg := redisdedup.Config{Lease: lease, Logger: testenv.Logger(t)}
	if inbox == nil {
		in.Deduper, err = redisdedup.New(in.client, cfg)
	} else {
		cfg.TTL = time.Hour
		in.Deduper, err = redisdedup.Cache(in.client, inbox, cfg)
	}
	require.NoError(t, err)
	return in
}

func (in instance) duplicate() bool {
	duplicate, err := in.Once(in.t.Context(), in.key, succeed)
	assert.NoError(in.t, err)
	return duplicate
}

// hold starts handling the message, until it is given a result or is cancelled.
func (in instance) hold() (chan<- error, <-chan error) {
	running, finish, result := make(chan struct{}), make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := in.Once(in.t.Context(), in.key, func(ctx context.Context) error {
			close(running)
			select {
			case err := <-finish:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		result <- err
	}()
	testenv.Receive(in.t, running)
	return finish, result
}

func (in instance) ttl(prefix string) time.Duration {
	ttl, err := in.client.PTTL(in.t.Context(), prefix+in.key.String()).Result()
	require.NoError(in.t, err)
	return ttl
}

func TestDuplicateInFlightWaitsForTheOutcome(t *testing.T) {
	for name, outcome := range map[string]error{"success": nil, "failure": errBoom} {
		t.Run(name, func(t *testing.T) {
			in := connect(t, newKey(t), nil, time.Hour)
			finish, result := in.hold()
			waited := make(chan bool, 1)
			go func() { waited <- in.duplicate() }()

			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			duplicate, err := in.Once(ctx, in.key, succeed)
			assert.False(t, duplicate)
			assert.Equal(t, fault.Outage, fault.Of(err))
			assert.Empty(t, waited)

			finish <- outcome
			assert.Equal(t, outcome, testenv.Receive(t, result))
			assert.Equal(t, outcome == nil, testenv.Receive(t, waited))
			assert.True(t, in.duplicate())
			assert.InDelta(t, 24, in.ttl("millrace:dedup:").Hours(), 0.1)
		})
	}
}

func TestLeaseIsRenewedAndThenTakenOver(t *testing.T) {
	key := newKey(t)
	owner, peer := connect(t, key, nil, time.Second), connect(t, key, nil, time.Second)
	_, result := owner.hold()
	expiry := func() time.Time { return time.Now().Add(peer.ttl("millrace:dedup:")) }
	first := expiry()
	testenv.Eventually(t, "a whole new lease", func() bool { return expiry().Sub(first) > time.Second })

	owner.Cut()
	assert.False(t, peer.duplicate())
	owner.Heal()
	err := testenv.Receive(t, result)
	require.ErrorContains(t, err, "took the message over")
	assert.Equal(t, fault.Outage, fault.Of(err))
	assert.True(t, peer.duplicate(), "the old owner must not release the new one's record")
}

// Promise: Only the message's own failures count.
func TestRedisDownCostsNoAttempt(t *testing.T) {
	in := connect(t, newKey(t), nil, 0)
	in.Cut()
	_, err := in.Once(t.Context(), in.key, func(context.Context) error { return errBoom })
	require.NotErrorIs(t, err, errBoom)
	assert.Equal(t, fault.Outage, fault.Of(err))

	in.Heal()
	testenv.Eventually(t, "a connection", func() bool { return in.client.Ping(t.Context()).Err() == nil })
	duplicate, err := in.Once(t.Context(), in.key, func(context.Context) error {
		in.Cut() // between the effect and its record
		time.AfterFunc(100*time.Millisecond, in.Heal)
		return nil
	})
	require.NoError(t, err)
	assert.False(t, duplicate)
	assert.True(t, in.duplicate())
}

func cached(t *testing.T) (instance, *teststore.Instance) {
	key, db := newKey(t), teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	inbox, err := middleware.NewInbox(db.Store, middleware.InboxConfig{})
	require.NoError(t, err)
	return connect(t, key, inbox, 0), db
}

func TestCacheHoldsOnlyWhatCommitted(t *testing.T) {
	const prefix = "millrace:inbox:"
	in, db := cached(t)
	finish, result := in.hold()
	assert.Negative(t, in.ttl(prefix))
	finish <- errBoom
	require.ErrorIs(t, testenv.Receive(t, result), errBoom)
	assert.False(t, in.duplicate())

	require.NoError(t, in.client.Del(t.Context(), prefix+in.key.String()).Err())
	testenv.Eventually(t, "a refill", func() bool { return assert.True(t, in.duplicate()) && in.ttl(prefix) > 0 })
	assert.InDelta(t, 1, in.ttl(prefix).Hours(), 0.1)

	tx, err := db.Pool.Begin() // it takes SQLite's one write lock
	require.NoError(t, err)
	defer tx.Rollback()
	assert.True(t, in.duplicate(), "a duplicate needs no transaction")
}

// Promise: One effect per handler.
func TestCacheDropsNothingThatItsDatabaseHasNotHandled(t *testing.T) {
	in, _ := cached(t)
	testenv.Eventually(t, "Redis to know the message", func() bool { in.duplicate(); return in.ttl("millrace:inbox:") > 0 })
	restored, err := middleware.NewInbox(teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0).Store, middleware.InboxConfig{})
	require.NoError(t, err)
	other := connect(t, in.key, restored, 0)
	assert.False(t, other.duplicate())
	assert.True(t, other.duplicate())
}

func TestAnotherPayloadIsNoDuplicate(t *testing.T) {
	for name, open := range map[string]func(*testing.T) instance{
		"alone": func(t *testing.T) instance { return connect(t, newKey(t), nil, 0) },
		"cache": func(t *testing.T) instance { in, _ := cached(t); return in },
	} {
		t.Run(name, func(t *testing.T) {
			in, calls := open(t), 0
			dedup, err := middleware.Dedup(middleware.DedupConfig{Deduper: in.Deduper, Service: in.key.Service, Handler: in.key.Handler, Topic: in.key.Topic})
			require.NoError(t, err)
			handle := func(payload string) error {
				_, err := dedup(func(*message.Message) ([]*message.Message, error) { calls++; return nil, nil })(message.NewMessage("n1", []byte(payload)))
				return err
			}
			require.NoError(t, handle("1000"))
			require.NoError(t, handle("1000"))
			assert.ErrorAs(t, handle("5000"), new(envelope.Conflict))
			assert.Equal(t, 1, calls)
		})
	}
}

func TestCacheIsBypassedWhileRedisIsAway(t *testing.T) {
	for name, fail := range map[string]func(instance){"cut": instance.Cut, "silent": instance.HalfOpen} {
		t.Run(name, func(t *testing.T) {
			in, _ := cached(t)
			fail(in)
			assert.False(t, in.duplicate())
			assert.True(t, in.duplicate())
		})
	}
}
