package backendtest

import (
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// hold receives n messages without settling them.
func (c *consumer) hold(n int) message.Messages {
	c.Helper()
	held := make(message.Messages, n)
	for i := range held {
		held[i] = c.next()
	}
	return held
}

func consumersCompete(f *fixture) {
	sub := f.subscription("handler")
	sub.Prefetch = 5
	first, second := f.consume(f.backend, sub), f.consume(f.another(), sub)
	messages := numbered("m", 10)
	f.send(messages...)
	assert.ElementsMatch(f, messages.IDs(), append(first.hold(5), second.hold(5)...).IDs())
}

// A message may come twice while its partition moves, but then the two consumers have disjoint shares.
func consumersSharePartitions(f *fixture) {
	const keys = 20
	sub := f.subscription("handler")
	first, second := f.consume(f.backend, sub), f.consume(f.another(), sub)
	for round, began := 0, time.Now(); time.Since(began) < patience; round++ {
		messages, missing := numbered(strconv.Itoa(round)+"-", keys), map[string]bool{}
		for key, msg := range messages {
			msg.Metadata[envelope.Key], missing[msg.UUID] = strconv.Itoa(key), true
		}
		f.send(messages...)
		var counts [2]int
		for len(missing) > 0 {
			msg, from := either(first, second)
			counts[from]++
			require.NotNil(f, msg, "these did not arrive: %v", missing)
			delete(missing, msg.UUID)
			msg.Ack()
		}
		if counts[0] > 0 && counts[1] > 0 && counts[0]+counts[1] == keys {
			return
		}
		time.Sleep(quiet / 4)
	}
	require.Fail(f, "the consumers never shared a round of messages")
}

func prefetch(f *fixture) {
	sub := f.subscription("handler")
	sub.Prefetch = 8
	c := f.consume(f.backend, sub)
	messages := numbered("m", 30)
	f.send(messages...)

	held := c.hold(sub.Prefetch)
	c.requireQuiet()

	// The oldest message stays unsettled, and must not hold up the others.
	for _, msg := range held[1:] {
		msg.Ack()
	}
	assert.ElementsMatch(f, messages.IDs(), append(held.IDs(), c.take(len(messages)-len(held))...))
	assert.NoError(f, held[0].Context().Err())
}

func nackRedelivers(f *fixture) {
	c := f.consume(f.backend, f.subscription("handler"))
	f.send(numbered("m", 1)...)
	// More often than the 20 deliveries at which some brokers give up by default.
	for i := range 25 {
		msg := c.next()
		require.Equal(f, "m0", msg.UUID)
		require.Equal(f, i == 0 && f.features.FirstDelivery, backends.IsFirstDelivery(msg.Context()), "the mark on delivery %d", i+1)
		msg.Nack()
	}
	assert.Equal(f, []string{"m0"}, c.take(1))
	c.requireQuiet()
}
