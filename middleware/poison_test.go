package middleware_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

func explode(msg *message.Message) error {
	msg.Payload, msg.Metadata["changed"] = nil, "yes"
	panic("out of stock")
}

func TestPoisonStoresTheMessageAsItArrived(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		pubSub := newPubSub(t)
		serve(t, pubSub, explode, must(middleware.Poison(middleware.PoisonConfig{Sink: must(poison.New(in.Store, service))})))
		publish(t, pubSub, "1")

		entry := onlyPoison(t, in)
		assert.Equal(t, []string{handler, topic, "panic: out of stock"}, []string{entry.Handler, entry.Topic, entry.Error})
		assert.Equal(t, poison.Failed, entry.Reason)
		assert.True(t, entry.Message.Equals(newMessage(t.Context(), "1")), "%+v", entry.Message)
		require.Len(t, entry.Attempts, 1)
		assert.Contains(t, entry.Attempts[0].Stack, "middleware_test.explode")
	})
}

func TestPoisonTopicCarriesTheHistory(t *testing.T) {
	t.Parallel()
	pubSub := newPubSub(t)
	dead := must(pubSub.Subscribe(t.Context(), "dead"))
	retry, _ := quickRetry(t, middleware.RetryConfig{})
	serve(t, pubSub, explode, poisonTo(t, middleware.PoisonTopic(pubSub, "dead")), retry)
	require.NoError(t, pubSub.Publish(topic, outbox.NewMessage([]byte("x"), outbox.ID("1"), outbox.Optional(), outbox.After(m))))

	msg := testenv.Receive(t, dead)
	msg.Ack()
	var attempts []poison.Attempt
	require.NoError(t, json.Unmarshal([]byte(msg.Metadata["attempts_poisoned"]), &attempts))
	require.Len(t, attempts, 3)
	assert.Contains(t, attempts[2].Stack, "middleware_test.explode")
	delete(msg.Metadata, "attempts_poisoned")
	assert.Equal(t, message.Metadata{"reason_poisoned": "panic: out of stock", "topic_poisoned": topic, "handler_poisoned": handler}, msg.Metadata)
	assert.Equal(t, []string{"1", "x"}, []string{msg.UUID, string(msg.Payload)})
}

func TestPoisonTopicNeverOutgrowsTheLimit(t *testing.T) {
	in := onSQLite(t)
	sink := middleware.PoisonTopic(newOutbox(t, in), "dead")
	attempts := make([]poison.Attempt, 50)
	for room := 200; room < 4000; room += 190 {
		msg := newMessage(t.Context(), "1")
		msg.Metadata["big"] = strings.Repeat("x", envelope.MaxMetadata-room)
		require.NoError(t, sink.Add(t.Context(), poison.Failure{Handler: handler, Topic: topic, Message: msg, Error: "boom", Attempts: attempts}))
	}
	assert.Equal(t, 20, in.Stored().Queued().On("dead").Count())
}

func TestPoisonTopicDropsWatermillsDelay(t *testing.T) {
	in := onSQLite(t)
	sink := middleware.PoisonTopic(newOutbox(t, in), "dead")
	for key, value := range map[string]string{delay.DelayedForKey: "1h", delay.DelayedUntilKey: "not a time"} {
		msg := newMessage(t.Context(), "1")
		msg.Metadata[key] = value
		require.NoError(t, sink.Add(t.Context(), poison.Failure{Handler: handler, Topic: topic, Message: msg}))
	}
	assert.Equal(t, 2, in.Stored().Queued().Due().Count())
}

func TestPoisonWaitsForItsSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back, stored := time.Now().Add(time.Hour), 0
		handle := chain(failWith(errBoom), poisonTo(t, sinkFunc(func(poison.Failure) error {
			if time.Now().Before(back) {
				return errors.New("away")
			}
			stored++
			return nil
		})))
		ctx, cancel := context.WithTimeout(t.Context(), m)
		defer cancel()
		require.Error(t, handle(newMessage(ctx, "1")), "a message that was not stored must be nacked")
		require.NoError(t, handle(newMessage(t.Context(), "1")))
		assert.Equal(t, 1, stored)
	})
}

func TestPoisonLeavesOutagesAlone(t *testing.T) {
	sink, dead := notePoison(t)
	require.ErrorIs(t, chain(failWith(middleware.Outage(errBoom)), sink)(newMessage(t.Context(), "1")), errBoom)
	assert.Empty(t, dead.all())
}

func TestClosingAStockRouterPoisonsNothing(t *testing.T) {
	t.Parallel()
	pubSub, running := newPubSub(t), make(chan struct{}, 100)
	sink, dead := notePoison(t)
	stop := serve(t, pubSub, func(msg *message.Message) error {
		running <- struct{}{}
		<-msg.Context().Done()
		return errBoom
	}, sink)
	publish(t, pubSub, "1")
	testenv.Receive(t, running)
	stop()
	assert.Empty(t, dead.all())
}

func newOutbox(t *testing.T, in *teststore.Instance) *outbox.Outbox {
	return must(outbox.New(t.Context(), in.Store, outbox.Config{Service: service}))
}
