package sql_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/backendtest"
	"github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var inventory = backends.Subscription{Service: "shop", Handler: "inventory", Topic: "paid"}

func newStore(t *testing.T, db testenv.Database) *store.Store {
	t.Helper()
	pool := db.Open(t)
	pool.SetMaxOpenConns(12)
	pool.SetMaxIdleConns(12)
	st, err := store.New(t.Context(), pool, store.Config{Driver: db.Driver, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	return st
}

func open(t *testing.T, st *store.Store, cfg sql.Config) *sql.Backend {
	t.Helper()
	b, err := sql.New(t.Context(), st, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}

func consume(t *testing.T, b *sql.Backend) <-chan *message.Message {
	t.Helper()
	require.NoError(t, b.Declare(t.Context(), inventory))
	messages, err := b.Consume(t.Context(), inventory)
	require.NoError(t, err)
	return messages
}

func outgoing(ids ...string) (batch []backends.Outgoing) {
	for _, id := range ids {
		batch = append(batch, backends.Outgoing{Topic: inventory.Topic, Message: message.NewMessage(id, nil)})
	}
	return batch
}

// Promise: The transport is configuration.
func TestConformance(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		st := newStore(t, db)
		backendtest.Run(t, backendtest.Features{
			Durable: true, Unroutable: true, Concurrent: true, Ordered: true, FirstDelivery: true, FlushesAcks: true, Short: true,
		}, func(t *testing.T, group string) backends.Backend { return open(t, st, sql.Config{Group: group}) })
	})
}

func TestARefusedMessageSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		b := open(t, newStore(t, db), sql.Config{MaxPayload: 10})
		require.NoError(t, b.Declare(t.Context(), inventory))
		batch := outgoing(slices.Repeat([]string{"m"}, 102)...)
		batch[0].Message.Payload, batch[1].Topic = make([]byte, 11), "no such name"

		answers := b.Send(t.Context(), batch)
		for i, reason := range []string{"the limit is 10", "topic name"} {
			assert.ErrorIs(t, answers[i], backends.ErrRefused)
			assert.ErrorContains(t, answers[i], reason)
		}
		assert.NoError(t, errors.Join(answers[2:]...))
		backlog, err := b.Backlog(t.Context(), inventory)
		require.NoError(t, err)
		assert.EqualValues(t, 100, backlog)
	})
}

func TestAHandlerCannotChangeItsTopic(t *testing.T) {
	t.Parallel()
	b := open(t, newStore(t, testenv.NewDatabase(t, "sqlite")), sql.Config{})
	require.NoError(t, b.Declare(t.Context(), inventory))
	moved := inventory
	moved.Topic = "shipped"
	err := b.Declare(t.Context(), moved)
	assert.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, `subscribed to "paid"`)
	assert.NoError(t, b.Send(t.Context(), outgoing("a"))[0])
}

// Ids are not in commit order, which is how a reader that keeps an offset loses messages.
//
// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/311
// Promise: Sent if and only if committed.
func TestConcurrentWritersLoseNothing(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		messages := consume(t, open(t, newStore(t, db), sql.Config{}))
		publisher := open(t, newStore(t, db), sql.Config{}) // another service on the bus
		var sent, got []string
		var writers sync.WaitGroup
		defer writers.Wait()
		for writer := range 16 {
			for i := range 10 {
				sent = append(sent, strconv.Itoa(10*writer+i))
			}
			batch := outgoing(sent[10*writer:]...)
			writers.Go(func() {
				for one := range slices.Chunk(batch, 1) {
					assert.NoError(t, publisher.Send(t.Context(), one)[0])
				}
			})
		}
		for range sent {
			msg := testenv.Receive(t, messages)
			got = append(got, msg.UUID)
			msg.Ack()
		}
		assert.ElementsMatch(t, sent, got)
	})
}

func TestRemoveWaitsForASendUnderWay(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		st := newStore(t, db)
		b := open(t, st, sql.Config{})
		require.NoError(t, b.Declare(t.Context(), inventory))

		var kept message.Messages
		removed := make(chan struct{})
		require.NoError(t, instance.Of(st).Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
			err := b.SendIn(ctx, tx, outgoing("a"))
			go func() {
				defer close(removed)
				assert.NoError(t, b.Remove(t.Context(), inventory, func(batch []*message.Message) error {
					kept = append(kept, batch...)
					return nil
				}))
			}()
			select {
			case <-removed:
			case <-time.After(300 * time.Millisecond): // its chance to overtake the commit
			}
			return err
		}))
		testenv.Receive(t, removed)
		assert.Equal(t, []string{"a"}, kept.IDs())
	})
}
