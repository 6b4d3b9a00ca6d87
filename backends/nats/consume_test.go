//go:build integration

package nats_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestOrderSurvivesAnInstanceThatDiesWithMessages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	neighbour := f.declared() // so that the stream keeps what is older than the subscription
	f.send(neighbour, -3, 0)
	f.sub.Handler, f.sub.Ordered, f.sub.Prefetch, f.settings.Lease = "ordered", true, 5, time.Hour
	heir := f.declared()
	url, link := testenv.LinkBroker(t, "nats")
	direct := f.settings.URLs
	f.settings.URLs = []string{url}
	doomed, _ := f.consume(f.declared())
	f.settings.URLs = direct

	sent := f.send(heir, 1, 20)
	for range f.sub.Prefetch {
		testenv.Receive(t, doomed)
	}
	link.Cut()
	require.NoError(t, f.stream().UnpinConsumer(t.Context(), "shop=ordered", "ordered"), "as its expiry would")
	messages, _ := f.consume(heir)
	assert.Equal(t, sent, f.take(messages, len(sent)))
}

func TestAHandlerCanChangeItsOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i := range 3 {
		f.sub.Ordered = i == 1
		b := f.declared()
		sent := f.send(b, i, i)
		messages, stop := f.consume(b)
		assert.Equal(t, sent, f.take(messages, 1))
		stop()
	}
}

func TestASlowHandlerKeepsItsMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.settings.Lease = 2 * time.Second
	b := f.declared()
	f.send(b, 1, 1)
	messages, _ := f.consume(b)
	testenv.Receive(t, messages)
	select {
	case <-messages:
		assert.Fail(t, "the message came again while it was held")
	case <-time.After(2 * f.settings.Lease):
	}
}

func TestMessagesLargerThanTheWindowComeOneByOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sub.PrefetchBytes = 1000
	b := f.declared()
	for _, id := range []string{"a", "b", "c"} {
		require.NoError(t, b.Publish(f.sub.Topic, message.NewMessage(id, make([]byte, 5<<20))))
	}
	messages, _ := f.consume(b)
	assert.Equal(t, []string{"a", "b", "c"}, f.take(messages, 3))
}

func TestADeletedStreamIsMadeAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sub.Ordered = true
	b := f.declared()
	messages, _ := f.consume(b)
	assert.Equal(t, f.send(b, 1, 5), f.take(messages, 5))
	require.NoError(t, f.admin().DeleteStream(t.Context(), f.stream().CachedInfo().Config.Name))
	f.sendSoon(b, "after")
	assert.Equal(t, []string{"after"}, f.take(messages, 1))
}

// The stream drops what has no consumer, so a sender must learn of the removal before the last message is handed over.
func TestRemoveLosesNothingThatWasConfirmed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	sender, confirmed := f.declared(), make(chan []string)
	ids := f.send(sender, 0, 0)
	go func() {
		for {
			msg := message.NewMessage(time.Now().String(), nil)
			if err := sender.Publish(f.sub.Topic, msg); err != nil {
				assert.ErrorIs(t, err, backends.ErrUnroutable)
				confirmed <- ids
				return
			}
			ids = append(ids, msg.UUID)
		}
	}()
	var kept message.Messages
	require.NoError(t, f.open().Remove(t.Context(), f.sub, func(batch []*message.Message) error { kept = append(kept, batch...); return nil }))
	assert.Equal(t, testenv.Receive(t, confirmed), kept.IDs())
}
