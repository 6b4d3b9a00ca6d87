//go:build integration

package nats_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestMetadataIsNeverAnOrderToTheServer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	b := f.declared()
	sent := message.NewMessage("same", nil)
	sent.Metadata = message.Metadata{
		"Nats-Msg-Id": "same", "Nats-Rollup": "all", "Status": "404", "a": "b\r\nNats-Expected-Stream: other", " ": " ", "": "%zz",
		"_watermill_message_uuid": "other", "millrace_escaped": "x", "millrace_escaped_a": "%41",
	}
	require.NoError(t, b.Publish(f.sub.Topic, sent, sent))
	messages, _ := f.consume(b)
	for range 2 {
		got := testenv.Receive(t, messages)
		assert.True(t, sent.Equals(got), "got %+v", got)
	}
}

func TestEveryTopicNameHasASubjectOfItsOwn(t *testing.T) {
	t.Parallel()
	f, name := newFixture(t), testenv.Name(t, "odd")
	for _, topic := range []string{name + ".a", name + "..a", "." + name, name + ".", name + ":a", name + "_a", "_INBOX." + name} {
		f.sub.Topic, f.sub.Handler = topic, topic
		b := f.declared()
		require.NoError(t, b.Publish(topic, message.NewMessage(topic, nil)))
		messages, _ := f.consume(b)
		assert.Equal(t, []string{topic}, f.take(messages, 1))
	}
}

func TestTooLargeIsRefusedAndFullIsBackPressure(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	b := f.declared()
	cfg := f.stream().CachedInfo().Config
	cfg.MaxMsgs, cfg.MaxMsgSize = 2, 100_000
	_, err := f.admin().UpdateStream(t.Context(), cfg)
	require.NoError(t, err)

	var batch []backends.Outgoing
	for _, size := range []int{1, 9 << 20, 200_000, 1, 1} {
		batch = append(batch, backends.Outgoing{Topic: f.sub.Topic, Message: message.NewMessage("m", make([]byte, size))})
	}
	answers := b.Send(t.Context(), batch)
	for i, want := range []error{nil, backends.ErrRefused, backends.ErrRefused, nil, backends.ErrFull} {
		assert.ErrorIs(t, answers[i], want, "message %d", i)
	}
	assert.ErrorContains(t, answers[1], "max_payload")

	messages, _ := f.consume(b)
	testenv.Receive(t, messages).Ack()
	f.sendSoon(b, "an ack makes room")
}

func TestIDsOfOtherProducers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	messages, _ := f.consume(f.declared())
	js := f.admin()
	arrives := func(header client.Header) *message.Message {
		_, err := js.PublishMsg(t.Context(), &client.Msg{Subject: f.sub.Topic, Header: header})
		require.NoError(t, err)
		return testenv.Receive(t, messages)
	}
	assert.Regexp(t, `^A-1@[0-9a-f]{24}$`, arrives(client.Header{jetstream.MsgIDHeader: {"A-1"}}).UUID)
	assert.Regexp(t, `^E-1@[0-9a-f]{64}$`, arrives(client.Header{"ce-id": {"E-1"}, "ce-source": {"bank"}}).UUID)

	bare := arrives(client.Header{"Status": {"404"}, "tag": {"a", "b"}})
	assert.True(t, envelope.LacksOwnID(bare))
	assert.Subset(t, bare.Metadata, message.Metadata{"Status": "404", "tag": "a, b"})
	bare.Nack()
	assert.Equal(t, bare.UUID, testenv.Receive(t, messages).UUID)
	assert.NotEqual(t, bare.UUID, arrives(nil).UUID)
}

// A stream without a leader is as silent as one that is deleted.
func TestABatchKeepsItsOrderWhileTheStreamIsAway(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sub.Ordered = true
	b, peer, js, name := f.declared(), f.declared(), f.admin(), f.stream().CachedInfo().Config.Name
	var batch message.Messages
	for i := range 2000 {
		batch = append(batch, message.NewMessage(fmt.Sprintf("%04d", i), nil))
	}
	f.send(b, 0, 0)
	require.NoError(t, js.DeleteStream(t.Context(), name))
	var sending sync.WaitGroup
	sending.Go(func() { _ = b.Publish(f.sub.Topic, batch...) }) // it may fail
	time.Sleep(jetstream.DefaultPubRetryWait / 2)
	require.NoError(t, peer.Declare(t.Context(), f.sub))
	sending.Wait()

	f.sendSoon(b, "last")
	messages, _ := f.consume(peer)
	for previous := ""; previous != "last"; {
		id := f.take(messages, 1)[0]
		require.Greater(t, id, previous)
		previous = id
	}
}
