package backendtest

import (
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
)

// manager is a backend that has declared nothing, like an operator's.
func (f *fixture) manager() backends.Manager {
	manager, ok := f.another().(backends.Manager)
	require.True(f, ok)
	return manager
}

func backlog(f *fixture) {
	sub, manager := f.declare(f.subscription("handler")), f.manager()
	awaitBacklog := func(want int64) {
		require.EventuallyWithT(f, func(t *assert.CollectT) {
			got, err := manager.Backlog(f.Context(), sub)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}, patience, 10*time.Millisecond)
	}
	awaitBacklog(0)
	f.send(numbered("m", 7)...)
	awaitBacklog(7)
	f.consume(f.backend, sub).take(7)
	awaitBacklog(0)
}

// keeper is a keep function's memory.
type keeper struct {
	kept  sequences
	count int
}

func (k *keeper) keep(batch []*message.Message) error {
	for _, msg := range batch {
		k.kept.note(msg)
	}
	k.count += len(batch)
	return nil
}

func remove(f *fixture) {
	const keys, rounds = 50, 4
	sub := f.subscription("handler")
	sub.Ordered = f.features.Ordered
	owner := f.another()
	require.NoError(f, owner.Declare(f.Context(), sub))
	require.NoError(f, owner.Close())
	neighbour := f.declare(f.subscription("neighbour"))
	sent := f.sendKeyed(keys, rounds)

	manager, k := f.manager(), &keeper{kept: sequences{}}
	require.NoError(f, manager.Remove(f.Context(), sub, k.keep))
	assert.Equal(f, sent, k.kept)

	f.send(numbered("after", 1)...)
	require.NoError(f, manager.Remove(f.Context(), sub, k.keep))
	assert.Equal(f, keys*rounds, k.count, "each message is kept once, and none is collected afterwards")
	assert.Contains(f, f.consume(f.backend, neighbour).take(keys*rounds+1), "after0")
}

func removeKeepsOnFailure(f *fixture) {
	sub := f.subscription("handler")
	sub.Ordered = f.features.Ordered
	f.declare(sub)
	sent := f.sendKeyed(3, 5)
	manager, ok := f.backend.(backends.Manager)
	require.True(f, ok)

	errNoRoom := errors.New("no room")
	require.ErrorIs(f, manager.Remove(f.Context(), sub, func([]*message.Message) error { return errNoRoom }), errNoRoom)

	k := &keeper{kept: sequences{}}
	require.NoError(f, manager.Remove(f.Context(), sub, k.keep))
	assert.Equal(f, sent, k.kept)
	if f.features.Unroutable {
		assert.ErrorIs(f, f.backend.Publish(f.topic, numbered("after", 1)...), backends.ErrUnroutable)
	}
}
