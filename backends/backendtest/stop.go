package backendtest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
)

func stopCancels(f *fixture) {
	sub := f.subscription("handler")
	c := f.consume(f.backend, sub)
	f.send(numbered("m", 1)...)
	msg := c.next()
	require.NoError(f, msg.Context().Err())

	c.stop()
	receive(f.T, msg.Context().Done())
	if f.features.Durable {
		again := f.consume(f.backend, sub).next()
		assert.Equal(f, "m0", again.UUID)
		assert.False(f, backends.IsFirstDelivery(again.Context()), "a consumer has seen this message")
	}
}

func stopReturnsTheRest(f *fixture) {
	sub := f.subscription("handler")
	sub.Prefetch = 20
	c := f.consume(f.backend, sub)
	f.send(numbered("m", sub.Prefetch)...)

	var rest []string
	for i, msg := range c.hold(sub.Prefetch) {
		if i%3 == 2 {
			rest = append(rest, msg.UUID)
		} else {
			msg.Ack()
		}
	}
	c.stop()

	next := f.consume(f.another(), sub)
	assert.ElementsMatch(f, rest, next.take(len(rest)))
	next.requireQuiet()
}

func closeEndsAll(f *fixture) {
	c := f.consume(f.backend, f.subscription("handler"))
	f.send(numbered("m", 1)...)
	msg := c.next()

	require.NoError(f, f.backend.Close())
	c.awaitClose()
	receive(f.T, msg.Context().Done())
	require.NoError(f, f.backend.Close())

	err := f.backend.Publish(f.topic, numbered("late", 1)...)
	require.Error(f, err)
	assert.NotErrorIs(f, err, backends.ErrRefused, "closing is not the message's fault")
	assert.NotErrorIs(f, err, backends.ErrUnroutable)
}
