//go:build brokers

package rocketmq

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/testenv"
)

// fixture is one test's subscription, and a backend that has not declared it yet.
type fixture struct {
	testing.TB
	ctx      context.Context
	settings backends.Settings
	sub      backends.Subscription
	backend  *backend

	mu  sync.Mutex
	log bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureAt(t, testenv.RocketMQURL(t))
}

func fixtureAt(t testing.TB, url string) *fixture {
	f := &fixture{TB: t, ctx: t.Context()}
	f.sub = backends.Subscription{Service: testenv.Name(t, "service"), Handler: "handler", Topic: testenv.Name(t, "order.paid")}
	f.settings = backends.Settings{URLs: []string{url}, Service: f.sub.Service, Partitions: 1, Memory: newProcessMemory(), Logger: slog.New(slog.NewTextHandler(f, nil))}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.logged())
		}
	})
	f.backend = f.open()
	return f
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *fixture) logged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

func (f *fixture) awaitLog(text string) {
	f.Helper()
	testenv.Eventually(f, "the log line "+text, func() bool { return strings.Contains(f.logged(), text) })
}

// open returns another backend, with the settings as they are now.
func (f *fixture) open() *backend {
	b, err := Transport.New(f.settings)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, b.Close()) })
	return b.(*backend)
}

func (f *fixture) declare() {
	f.Helper()
	require.NoError(f, f.backend.Declare(f.ctx, f.sub))
}

func (f *fixture) names() (topic, group string) {
	s, err := f.backend.cfg.subscription(f.sub)
	require.NoError(f, err)
	return s.topic.Name, s.group.Name
}

func (f *fixture) route() shares {
	topic, _ := f.names()
	route, err := f.backend.routes.get(f.ctx, topic)
	require.NoError(f, err)
	return slices.Clone(route)
}

func (f *fixture) firstQueue() remoting.Queue {
	topic, _ := f.names()
	return f.route().readQueues(topic)[0]
}

// linked returns a backend that reaches the broker through a link, and whose name server is down.
func (f *fixture) linked() (*backend, *testenv.Link) {
	route, b := f.route(), f.open()
	nameServer, link := testenv.NewLink(f, route[0].Addr), testenv.NewLink(f, route[0].Addr)
	nameServer.Cut()
	topic, _ := f.names()
	route[0].Addr = link.Addr()
	b.routes.nameServers = []string{nameServer.Addr()}
	b.routes.learn(topic, route)
	return b, link
}

func (f *fixture) configure(broker, setting string) {
	const updateBrokerConfig = 25
	_, err := f.backend.client.Call(f.ctx, broker, updateBrokerConfig, nil, []byte(setting))
	require.NoError(f, err)
}

func (f *fixture) consume(b *backend) <-chan *message.Message {
	f.Helper()
	messages, err := b.Consume(f.ctx, f.sub)
	require.NoError(f, err)
	return messages
}

func (f *fixture) send(messages ...*message.Message) {
	f.Helper()
	require.NoError(f, errors.Join(f.answers(f.backend, messages...)...))
}

// fill is send for a test that goes on with offsets. A broker answers a send before the queue lists its messages.
func (f *fixture) fill(messages ...*message.Message) {
	f.Helper()
	end := func() int64 {
		offset, err := f.backend.client.EndOffset(f.ctx, f.firstQueue())
		require.NoError(f, err)
		return offset
	}
	want := end() + int64(len(messages))
	f.send(messages...)
	testenv.Eventually(f, "the messages to be in the queue", func() bool { return end() == want })
}

func (f *fixture) answers(b *backend, messages ...*message.Message) []error {
	batch := make([]backends.Outgoing, len(messages))
	for i, msg := range messages {
		batch[i] = backends.Outgoing{Topic: f.sub.Topic, Message: msg}
	}
	return b.Send(f.ctx, batch)
}

// take acks n messages, and returns them.
func (f *fixture) take(from <-chan *message.Message, n int) (taken message.Messages) {
	f.Helper()
	for range n {
		msg := testenv.Receive(f, from)
		msg.Ack()
		taken = append(taken, msg)
	}
	return taken
}

func (f *fixture) awaitBacklog(want int64) {
	f.Helper()
	testenv.Eventually(f, "a backlog of "+strconv.FormatInt(want, 10), func() bool {
		got, err := f.backend.Backlog(f.ctx, f.sub)
		return err == nil && got == want
	})
}

func numbered(prefix string, n int) (messages message.Messages) {
	for i := range n {
		messages = append(messages, message.NewMessage(prefix+strconv.Itoa(i), []byte("x")))
	}
	return messages
}

func sized(id string, size int) *message.Message { return message.NewMessage(id, make([]byte, size)) }
