//go:build integration

package middleware_test

import (
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
)

// deadlocking returns books on MySQL, and a function that makes a handler lose a deadlock and carry on.
func deadlocking(t *testing.T, cfg middleware.InboxConfig) (*books, func(*message.Message)) {
	t.Parallel()
	b := newBooks(teststore.Open(t, testenv.NewDatabase(t, "mysql"), 0), cfg)
	b.Do("CREATE TABLE locks (id INT PRIMARY KEY)")
	b.Do("INSERT INTO locks VALUES (1), (2)")
	lock := func(conn sqldb.Conn, id int) error {
		return b.DB.On(conn).Do(t.Context(), sqldb.Q("DELETE FROM locks WHERE id = $1", id))
	}
	rival := b.Begin()
	for id := range 50 { // InnoDB rolls back the smaller transaction
		require.NoError(t, b.DB.On(rival).Do(t.Context(), sqldb.Q("INSERT INTO locks VALUES ($1)", 10+id)))
	}
	require.NoError(t, lock(rival, 1))
	var once sync.Once
	return b, func(msg *message.Message) {
		once.Do(func() {
			assert.NoError(t, lock(txOf(msg), 2))
			var waiting sync.WaitGroup
			waiting.Go(func() { assert.NoError(t, lock(rival, 2)) })
			assert.ErrorContains(t, lock(txOf(msg), 1), "Deadlock")
			waiting.Wait()
			assert.NoError(t, rival.Rollback())
		})
	}
}

// Promise: One effect per handler.
func TestSwallowedDeadlockLosesNothing(t *testing.T) {
	b, deadlock := deadlocking(t, middleware.InboxConfig{})
	retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: 1})
	require.NoError(t, chain(func(msg *message.Message) error {
		require.NoError(t, b.write(msg))
		deadlock(msg)
		return b.write(msg) // this must not commit by itself
	}, retry, b.dedup)(newMessage(t.Context(), "1")))
	assert.Equal(t, []string{"1", "1"}, b.effects(t))
	b.checkAutocommit(t)
}

// Promise: Batches.
func TestSwallowedDeadlockInABatchDoublesNobody(t *testing.T) {
	b, deadlock := deadlocking(t, grouped)
	peer := must(middleware.Dedup(middleware.DedupConfig{
		Deduper: must(middleware.NewInbox(b.Store, middleware.InboxConfig{})), Service: service, Handler: handler, Topic: topic,
	}))
	assert.Empty(t, b.together(t, func(msg *message.Message) error {
		if msg.UUID == "c" {
			deadlock(msg)
			// A duplicate's record must not pass for the batch's own.
			assert.NoError(t, chain(b.write, peer)(newMessage(t.Context(), "a")))
		}
		return b.write(msg)
	}, abcd...))
	assert.ElementsMatch(t, abcd, b.effects(t))
	b.checkAutocommit(t)
}

// Promise: Only the message's own failures count.
func TestDatabaseOutageCostsNoAttempt(t *testing.T) {
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			db, link := testenv.NewDatabase(t, driver).Link(t)
			b := newBooks(teststore.Open(t, db, 0), middleware.InboxConfig{})
			cut := sync.OnceFunc(link.Cut)
			var tries notes[int]
			healing := func(next message.HandlerFunc) message.HandlerFunc {
				return func(msg *message.Message) ([]*message.Message, error) {
					if tries.add(0) == 4 {
						link.Heal()
					}
					return next(msg)
				}
			}
			retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: 1})
			require.NoError(t, chain(func(msg *message.Message) error { cut(); return b.write(msg) }, retry, healing, b.dedup)(newMessage(t.Context(), "1")))
			assert.Equal(t, []string{"1"}, b.effects(t))
		})
	}
}
