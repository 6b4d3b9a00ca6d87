//go:build brokers && cluster && unix

package rocketmq

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

// The subtests share the servers, because they are slow to start.
func TestOnTwoBrokers(t *testing.T) {
	server, err := servers.StartRocketMQ(t.Context(), servers.RocketMQOptions{Brokers: 2, Links: true, Properties: "flushConsumerOffsetInterval=200\nautoCreateTopicEnable=true"})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	second := server.Brokers[1]
	keyed := func(id string, broker int) *message.Message {
		msg := sized(id, 1)
		msg.Metadata[envelope.Key] = keyOf(broker)(0)
		return msg
	}
	deliver := func(f *fixture, b *backend, msg *message.Message) {
		testenv.Eventually(f, "a confirm for "+msg.UUID, func() bool { return f.answers(b, msg)[0] == nil })
	}

	t.Run("ABrokerIsDownAndTheInstanceRestarts", func(t *testing.T) {
		f, lonely := fixtureAt(t, server.URL()), fixtureAt(t, server.URL())
		f.declare()
		f.send(keyed("first", 1))
		share := f.route()[1]
		topic, _ := lonely.names()
		require.NoError(t, f.backend.client.SaveTopic(f.ctx, topic, share))
		lonely.settings.Memory = f.settings.Memory

		second.Kill()
		testenv.Eventually(t, "the name server to drop the broker", func() bool {
			listed, err := f.backend.routes.brokers(f.ctx)
			return err == nil && len(listed) == 1
		})
		b := f.open()
		assert.NoError(t, b.Declare(f.ctx, f.sub))
		assert.ErrorContains(t, f.answers(b, keyed("overtaker", 1))[0], "broker-b")
		assert.NoError(t, errors.Join(f.answers(b, keyed("other key", 0), sized("a", 1), sized("b", 1))...))
		_, err := f.open().Backlog(f.ctx, f.sub)
		assert.ErrorContains(t, err, "broker-b")
		assert.NotErrorIs(t, lonely.answers(lonely.open(), sized("optional", 1))[0], backends.ErrUnroutable, "the topic only looks missing")
		assert.Error(t, lonely.open().Declare(f.ctx, lonely.sub), "the topic must not be made again elsewhere")
		removal := f.open().Remove(f.ctx, f.sub, func([]*message.Message) error { return nil })
		messages := f.consume(b)

		require.NoError(t, second.Start(f.ctx))
		require.ErrorContains(t, removal, "broker-b")
		deliver(f, b, keyed("second", 1))
		got := f.take(messages, 5).IDs()
		assert.ElementsMatch(t, []string{"other key", "a", "b"}, got[:3])
		assert.Equal(t, []string{"first", "second"}, got[3:])
	})

	for name, fault := range map[string]func(*servers.Link){"Cut": (*servers.Link).Cut, "Stalled": (*servers.Link).Stall} {
		t.Run("AListedBrokerIs"+name, func(t *testing.T) {
			f := fixtureAt(t, server.URL())
			f.declare()
			fault(second.Link)
			defer func() { assert.NoError(t, second.Link.Heal()) }()
			f.sub.Handler = "new"
			b := f.open()
			require.NoError(t, b.Declare(f.ctx, f.sub))
			messages := f.consume(b)
			brief, cancel := context.WithTimeout(f.ctx, 500*time.Millisecond)
			defer cancel()
			require.Error(t, b.Send(brief, []backends.Outgoing{{Topic: f.sub.Topic, Message: keyed("d", 1)}})[0])
			require.NoError(t, errors.Join(f.answers(b, keyed("a", 0), sized("b", 1), sized("c", 1))...))
			f.take(messages, 3)
			_, err := b.Backlog(f.ctx, f.sub)
			require.Error(t, err)

			require.NoError(t, second.Link.Heal())
			deliver(f, f.backend, keyed("d", 1))
			assert.Equal(t, []string{"d"}, f.take(messages, 1).IDs())
		})
	}

	t.Run("ALostTailIsRefilled", func(t *testing.T) {
		stopped, running := fixtureAt(t, server.URL()), fixtureAt(t, server.URL())
		stopped.declare()
		running.sub.Topic, running.sub.Prefetch = stopped.sub.Topic, 1
		running.declare()
		tail := keyed("lost", 1)
		tail.Payload = []byte(testenv.Name(t, "tail"))
		stopped.send(keyed("kept", 1))
		stopped.send(tail)
		stopped.handleAndStop(2)
		messages := running.consume(running.backend)
		running.take(messages, 2)

		settings, err := stopped.backend.client.BrokerConfig(stopped.ctx, second.Addr())
		require.NoError(t, err)
		store := settings["storePathRootDir"]
		topic, _ := stopped.names()
		testenv.Eventually(t, "the offsets of both groups to be on the disk", func() bool {
			saved, _ := os.ReadFile(filepath.Join(store, "config", "consumerOffset.json"))
			return len(regexp.MustCompile(topic+`@[^"]+":\{([^}]*,)?\s*"?0"?:2\b`).FindAll(saved, -1)) == 2
		})
		second.Link.Cut()
		second.Kill()
		file := filepath.Join(store, "commitlog", "00000000000000000000")
		log, err := os.ReadFile(file)
		require.NoError(t, err)
		at := bytes.Index(log, tail.Payload)
		require.Positive(t, at)
		clear(log[at : at+4096]) // as after a power cut
		require.NoError(t, os.WriteFile(file, log, 0o600))
		require.NoError(t, second.Start(stopped.ctx))

		// The sender goes round the link, so that the queue is full again before a consumer sees it.
		q := stopped.route().readQueues(topic)[1]
		q.Addr = second.Addr()
		end, err := stopped.backend.client.EndOffset(stopped.ctx, q)
		require.NoError(t, err)
		require.EqualValues(t, 1, end)
		for i := range 3 {
			stopped.sendTo(q, keyed(strconv.Itoa(i), 1))
		}
		require.NoError(t, second.Link.Heal())
		assert.Equal(t, []string{"0"}, running.take(messages, 1).IDs())
		assert.Equal(t, []string{"0"}, stopped.handleAndStop(1))
	})

	t.Run("AWipedBrokerKeepsItsKeys", func(t *testing.T) {
		f := fixtureAt(t, server.URL())
		f.declare()
		messages := f.consume(f.open())
		f.send(keyed("before", 1), keyed("before", 1))
		f.take(messages, 2)
		require.NoError(t, second.Wipe(f.ctx))
		began := time.Now()
		deliver(f, f.open(), keyed("after", 1))
		assert.Equal(t, []string{"after"}, f.take(messages, 1).IDs())
		t.Log("the consumer went on after", time.Since(began))
		topic, _ := f.names()
		route, err := f.open().routes.get(f.ctx, topic)
		require.NoError(t, err)
		require.Len(t, route.readQueues(topic), 2)
		end, err := f.backend.client.EndOffset(f.ctx, route.readQueues(topic)[1])
		require.NoError(t, err)
		assert.EqualValues(t, 1, end)
	})

	t.Run("ARestartedNameServerKnowsOnlyOneBroker", func(t *testing.T) {
		f := fixtureAt(t, server.URL())
		f.declare()
		f.send(keyed("first", 1))
		topic, _ := f.names()
		first := f.route()[0]
		server.NameServer.Kill()
		require.NoError(t, server.NameServer.Start(f.ctx))
		f.configure(first.Addr, "brokerPermission=6") // this makes it register at once
		deliver(f, f.open(), keyed("second", 1))
		end, err := f.backend.client.EndOffset(f.ctx, shares{first}.readQueues(topic)[0])
		require.NoError(t, err)
		assert.Zero(t, end, "the key has moved")
	})
}

func (f *fixture) sendTo(q remoting.Queue, msg *message.Message) {
	encoded, _, err := encode(q.Topic, msg)
	require.NoError(f, err)
	require.NoError(f, f.backend.client.Send(f.ctx, q, []*remoting.Message{encoded}))
}
