package backendtest

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

func dataIsExact(f *fixture) {
	c := f.consume(f.backend, f.subscription("handler"))
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	for id, payload := range map[string][]byte{
		"empty":                             nil,
		"json":                              []byte(`{"b": 1.10, "a": 1e2}`),
		"large":                             bytes.Repeat(everyByte, 4096),
		`'; -- "%_\ 订单 🙂 `:                  everyByte, //nolint:gocritic // the trailing space is part of the test
		strings.Repeat("i", envelope.MaxID): []byte("longest id"),
	} {
		sent := message.NewMessage(id, payload)
		sent.Metadata = message.Metadata{
			"case": "lower", "Case": "upper", "empty": "", "键": "值 🙂\r\n\"", "long": strings.Repeat("m", 30_000),
			envelope.ContentType: "application/json",
		}
		before := sent.Copy()
		f.send(sent)
		assert.True(f, sent.Equals(before), "Send changed the message")

		got := c.next()
		assert.Equal(f, id, got.UUID)
		assert.True(f, bytes.Equal(payload, got.Payload), "the payload of %q changed", id)
		assert.Subset(f, got.Metadata, before.Metadata)
		got.Ack()
	}
}

func batchOfMixedTopics(f *fixture) {
	other := backends.Subscription{Service: f.service, Handler: "other", Topic: unique("topic")}
	first, second := f.consume(f.backend, f.subscription("handler")), f.consume(f.backend, other)
	as, bs := numbered("a", 50), numbered("b", 50)
	var batch []backends.Outgoing
	for i := range as {
		batch = slices.Concat(batch, to(f.topic, as[i]), to(other.Topic, bs[i]))
	}

	assert.Empty(f, f.backend.Send(f.Context(), nil))
	require.Equal(f, make([]error, len(batch)), f.backend.Send(f.Context(), batch))
	assert.ElementsMatch(f, as.IDs(), first.take(len(as)))
	assert.ElementsMatch(f, bs.IDs(), second.take(len(bs)))
	assert.NoError(f, f.backend.Ping(f.Context()))
}

func concurrentSends(f *fixture) {
	c := f.consume(f.backend, f.subscription("handler"))
	var ids []string
	var senders sync.WaitGroup
	for i := range 8 {
		messages := numbered(strconv.Itoa(i)+"-", 25)
		ids = append(ids, messages.IDs()...)
		senders.Go(func() { assert.NoError(f, errors.Join(f.backend.Send(f.Context(), to(f.topic, messages...))...)) })
	}
	senders.Wait()
	assert.ElementsMatch(f, ids, c.take(len(ids)))
}

func plaintextOfASealedTopic(f *fixture) {
	c := f.consume(f.backend, f.subscription("handler"))
	card := message.NewMessage("card", []byte("4111"))
	card.Metadata[envelope.MustSeal] = "1"

	assert.ErrorIs(f, f.backend.Publish(f.topic, card), backends.ErrRefused)
	answers := f.backend.Send(f.Context(), to(f.topic, card, message.NewMessage("other", nil)))
	require.Len(f, answers, 2)
	assert.ErrorIs(f, answers[0], backends.ErrRefused, "it has the metadata %s", envelope.MustSeal)
	assert.NoError(f, answers[1])
	assert.Equal(f, []string{"other"}, c.take(1))
	c.requireQuiet()
}

func unroutable(f *fixture) {
	c := f.consume(f.backend, f.subscription("handler"))
	nowhere := backends.Subscription{Service: f.service, Handler: "late", Topic: unique("topic")}
	same := message.NewMessage("same", []byte("x"))

	answers := f.backend.Send(f.Context(), slices.Concat(to(f.topic, same), to(nowhere.Topic, same, same), to(f.topic, numbered("m", 1)...)))
	require.Len(f, answers, 4)
	assert.NoError(f, answers[0])
	assert.ErrorIs(f, answers[1], backends.ErrUnroutable)
	assert.ErrorIs(f, answers[2], backends.ErrUnroutable)
	assert.NoError(f, answers[3])
	assert.ElementsMatch(f, []string{"same", "m0"}, c.take(2))

	late := f.consume(f.backend, nowhere)
	require.NoError(f, f.backend.Publish(nowhere.Topic, message.NewMessage("routed", nil)))
	assert.Equal(f, []string{"routed"}, late.take(1))
	late.requireQuiet()
}
