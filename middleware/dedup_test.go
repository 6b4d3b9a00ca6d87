package middleware_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/store"
)

// books is a business table with no unique index, so that a doubled effect shows.
type books struct {
	*teststore.Instance
	inbox      *middleware.Inbox
	dedup      message.HandlerMiddleware
	duplicates notes[string]
}

func newBooks(in *teststore.Instance, cfg middleware.InboxConfig) *books {
	in.Do("CREATE TABLE effects (id " + in.DB.Pick("VARBINARY(255)", "BYTEA", "BLOB") + ")")
	b := &books{Instance: in, inbox: must(middleware.NewInbox(in.Store, cfg))}
	b.dedup = must(middleware.Dedup(middleware.DedupConfig{
		Deduper: b.inbox, Service: service, Handler: handler, Topic: topic,
		OnDuplicate: func(msg *message.Message) { b.duplicates.add(msg.UUID) },
	}))
	return b
}

func txOf(msg *message.Message) *sql.Tx {
	tx, _ := store.TxFrom(msg.Context())
	return tx
}

func (b *books) write(msg *message.Message) error {
	return b.DB.On(txOf(msg)).Do(msg.Context(), sqldb.Q("INSERT INTO effects VALUES ($1)", []byte(msg.UUID)))
}

func (b *books) effects(t *testing.T) []string {
	return must(sqldb.Column[string](t.Context(), b.DB.Pool(), sqldb.Q("SELECT id FROM effects")))
}

// Promise: One effect per handler.
func TestConcurrentDuplicatesTakeEffectOnce(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b, pubSub := newBooks(in, middleware.InboxConfig{}), newPubSub(t)
		ids := []string{"a", "A", "a ", "á", "a\x00", "\xff", "\xfe", "'; --", strings.Repeat("x", 255)}
		for range 3 {
			serve(t, pubSub, b.write, b.dedup)
		}
		publish(t, pubSub, ids...)
		testenv.Eventually(t, "the duplicates", func() bool { return len(b.duplicates.all()) == 2*len(ids) })
		assert.ElementsMatch(t, ids, b.effects(t))
	})
}

func TestDuplicatesWaitForAFirstThatRollsBack(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b := newBooks(in, middleware.InboxConfig{})
		running, fail := make(chan struct{}), make(chan struct{})
		first := start(chain(func(msg *message.Message) error {
			assert.NoError(t, b.write(msg))
			close(running)
			<-fail
			return errBoom
		}, b.dedup), newMessage(t.Context(), "1"))
		testenv.Receive(t, running)

		retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: 1})
		second, third := start(chain(b.write, retry, b.dedup), newMessage(t.Context(), "1")), start(chain(b.write, retry, b.dedup), newMessage(t.Context(), "1"))
		switch in.Driver {
		case "mysql": // where the two then deadlock
			in.Await(2, "information_schema.processlist WHERE db = DATABASE() AND info LIKE 'INSERT IGNORE%'")
		case "postgres":
			testenv.Eventually(t, "three transactions", func() bool { return in.Pool.Stats().InUse == 3 })
		}
		close(fail)
		require.ErrorIs(t, testenv.Receive(t, first), errBoom)
		require.NoError(t, errors.Join(testenv.Receive(t, second), testenv.Receive(t, third)))
		assert.Equal(t, []string{"1"}, b.effects(t))
		assert.Len(t, b.duplicates.all(), 1)
	})
}

var endings = map[string]func(*sql.Tx) error{"commit": (*sql.Tx).Commit, "rollback": (*sql.Tx).Rollback}

func TestHandlerThatEndsItsTransactionIsTold(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b := newBooks(in, middleware.InboxConfig{})
		for id, end := range endings {
			err := chain(func(msg *message.Message) error { return errors.Join(b.write(msg), end(txOf(msg))) }, b.dedup)(newMessage(t.Context(), id))
			require.ErrorContains(t, err, "committed or rolled back its transaction")
			assert.Equal(t, fault.Permanent, fault.Of(err))
			require.NoError(t, chain(b.write, b.dedup)(newMessage(t.Context(), id)), "a replay")
		}
		assert.ElementsMatch(t, []string{"commit", "rollback"}, b.effects(t))
	})
}

func TestExternalHandler(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b := newBooks(in, middleware.InboxConfig{External: true})
		ctx, stop := context.WithCancel(t.Context())
		var keys notes[string]
		handle := chain(func(msg *message.Message) error {
			assert.Nil(t, txOf(msg))
			if keys.add(middleware.IdempotencyKey(msg.Context())) == 1 {
				return errBoom
			}
			stop() // the effect must be recorded all the same
			return nil
		}, b.dedup)
		require.ErrorIs(t, handle(newMessage(ctx, "1")), errBoom)
		require.NoError(t, handle(newMessage(ctx, "1")))
		require.NoError(t, handle(newMessage(t.Context(), "1")))
		key := middleware.Key{Service: service, Handler: handler, Topic: topic, ID: "1"}.String()
		assert.Equal(t, []string{key, key}, keys.all())
	})
}

func TestMessageIDs(t *testing.T) {
	b := newBooks(onSQLite(t), middleware.InboxConfig{})
	for id, want := range map[string]string{"": "has no id", strings.Repeat("x", 256): "256 bytes"} {
		err := chain(b.write, b.dedup)(newMessage(t.Context(), id))
		require.ErrorContains(t, err, want)
		assert.Equal(t, fault.Permanent, fault.Of(err))
	}
	var broken atomic.Bool
	for _, name := range []string{"one", "one", "two"} {
		handle := chain(b.write, must(middleware.Dedup(middleware.DedupConfig{
			Deduper: b.inbox, Service: service, Handler: name, Topic: topic,
			DeriveID: func(*message.Message) (string, error) {
				if broken.Swap(false) {
					return "", errBoom
				}
				return "derived", nil
			},
		})))
		require.NoError(t, handle(newMessage(t.Context(), "")))
		broken.Store(true)
		assert.Equal(t, fault.Permanent, fault.Of(handle(newMessage(t.Context(), ""))))
	}
	assert.Equal(t, []string{"derived", "derived"}, b.effects(t), "once for each handler")
}

func TestDedupLetsNothingEscapeAFailedTransaction(t *testing.T) {
	b := newBooks(onSQLite(t), middleware.InboxConfig{})
	msg := newMessage(t.Context(), "1")
	require.ErrorContains(t, producing(func(msg *message.Message) ([]*message.Message, error) {
		msg.Ack()
		return []*message.Message{msg}, b.write(msg)
	}, b.dedup)(msg), "put Confirm inside Dedup")
	assert.True(t, msg.Nack(), "the early ack must not count")
	assert.Empty(t, b.effects(t))
}
