package outbox_test

import (
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/311
// Promise: Sent if and only if committed.
func TestSentIfAndOnlyIfCommitted(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		forward(testshop.NewBare(t, s.Peer(), "shop"), to, outbox.ForwardConfig{Batch: 7})
		var (
			writers   sync.WaitGroup
			mu        sync.Mutex
			committed []string
		)
		begin := func(id string, commit bool) (end func()) {
			tx := s.Begin()
			assert.NoError(t, s.Outbox.Add(t.Context(), tx, topic, msg(id)))
			return func() {
				if !commit {
					assert.NoError(t, tx.Rollback())
				} else if assert.NoError(t, tx.Commit()) {
					mu.Lock()
					defer mu.Unlock()
					committed = append(committed, id)
				}
			}
		}
		for writer := range 16 {
			writers.Go(func() {
				for i := range 12 {
					id := fmt.Sprint(writer, "-", i)
					end := begin(id, i%5 != 0)
					if i%4 == 1 && s.Driver != "sqlite" { // a higher id is committed and sent first
						begin(id+" overtakes", true)()
						s.Stored().Sent().WithID(id + " overtakes").Await(1)
					}
					end()
				}
			})
		}
		writers.Wait()
		require.ElementsMatch(t, committed, sentIDs(s, to, 0))
		require.Equal(t, len(committed), s.Stored().Sent().Count())
	})
}

func TestManyMessagesInOneCall(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var messages []*message.Message
		for i := range 1200 {
			messages = append(messages, message.NewMessage("", []byte(strconv.Itoa(i))))
		}
		publish(s, messages...)
		to := forwarding(s)
		require.Len(t, sentIDs(s, to, 0), len(messages))
		for _, got := range to.messages() {
			i, err := strconv.Atoi(string(got.Payload))
			require.NoError(t, err)
			require.NotEmpty(t, got.UUID)
			require.Equal(t, messages[i].UUID, got.UUID, "the caller can read the generated id")
			messages[i].UUID = "" // each comes once
		}
	})
}

func TestAsAWatermillPublisher(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var publisher message.Publisher = s.Outbox
		for id, end := range map[string]func(*sql.Tx) error{"committed": (*sql.Tx).Commit, "rolled back": (*sql.Tx).Rollback} {
			tx, m := s.Begin(), msg(id)
			m.SetContext(store.WithTx(t.Context(), tx))
			require.NoError(t, publisher.Publish(topic, m))
			require.NoError(t, end(tx))
		}
		require.NoError(t, publisher.Close())
		require.NoError(t, publisher.Publish(topic))
		require.NoError(t, publisher.Publish(topic, msg("by itself")))
		require.ElementsMatch(t, []string{"committed", "by itself"}, sentIDs(s, forwarding(s), 0))
	})
}

func TestServicesShareADatabase(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		other, err := outbox.New(t.Context(), s.Store, outbox.Config{Service: "Shop"})
		require.NoError(t, err)
		require.NoError(t, other.Publish(topic, msg("theirs", outbox.Key("k"))))
		publish(s, msg("ours", outbox.Key("k")))
		require.Equal(t, []string{"ours"}, sentIDs(s, forwarding(s), 1))
	})
}
