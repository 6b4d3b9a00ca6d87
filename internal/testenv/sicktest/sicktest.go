// Package sicktest checks, with a real forwarder, that a part of a broker that does not answer delays only its own messages.
package sicktest

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
)

// A Place is where messages go. Key returns the key of the nth one, or "" for none.
type Place struct {
	Topic string
	Key   func(n int) string
	// Arrivals is a consumer of the topic.
	Arrivals <-chan *message.Message
}

// Run sends more messages to the sick place than the forwarder can hold, and then some to both places.
// Those for the healthy places must arrive before heal is called, and the others after it.
func Run(t *testing.T, backend backends.Backend, heal func(), sick Place, healthy ...Place) {
	const backlog, rounds = 700, 10
	in := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	box, err := outbox.New(t.Context(), in.Store, outbox.Config{Service: "shop"})
	require.NoError(t, err)
	missing, count := map[string]bool{}, 0
	publish := func(places ...Place) (ids []string) {
		tx := in.Begin()
		for _, to := range places {
			count++
			options := []outbox.Option{outbox.ID(strconv.Itoa(count))}
			if key := to.Key(count); key != "" {
				options = append(options, outbox.Key(key))
			}
			msg := outbox.NewMessage([]byte("x"), options...)
			require.NoError(t, box.Add(t.Context(), tx, to.Topic, msg))
			missing[msg.UUID], ids = true, append(ids, msg.UUID)
		}
		require.NoError(t, tx.Commit())
		return ids
	}
	await := func(at Place, id string) {
		for missing[id] {
			msg := testenv.Receive(t, at.Arrivals)
			delete(missing, msg.UUID)
			msg.Ack()
		}
	}

	publish(slices.Repeat([]Place{sick}, backlog)...)
	defer in.Go(func(ctx context.Context) error { return box.Forward(ctx, backend, outbox.ForwardConfig{Batch: 100}) })()
	began := time.Now()
	for range rounds {
		for i, id := range publish(append(slices.Clone(healthy), sick)...)[:len(healthy)] {
			await(healthy[i], id)
			require.Less(t, time.Since(began), 20*time.Second, "healthy messages have waited until a send timed out")
		}
	}
	require.Len(t, missing, backlog+rounds, "the sick place has taken messages")
	heal()
	for id := range missing {
		await(sick, id)
	}
}
