//go:build integration

package redis

import (
	"context"
	"strconv"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

type fixture struct {
	*testing.T
	url    string
	sub    backends.Subscription
	stream string
	raw    goredis.UniversalClient
}

func on(t *testing.T, url string) *fixture {
	f := &fixture{T: t, url: url, sub: backends.Subscription{Service: "shop", Handler: "ledger", Topic: testenv.Name(t, "paid")}}
	f.stream, f.raw = "millrace:topic:"+f.sub.Topic, f.open().client
	return f
}

func shared(t *testing.T) *fixture {
	t.Parallel()
	return on(t, testenv.RedisURL(t))
}

// private starts a server for the test alone.
func private(t *testing.T, config ...string) (*fixture, *servers.Server) {
	t.Parallel()
	server, err := servers.StartRedisWith(t.Context(), config...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	return on(t, server.URL()), server
}

func (f *fixture) open(changes ...func(*backends.Settings)) *backend {
	settings := backends.Settings{URLs: []string{f.url}, Service: f.sub.Service, Logger: testenv.Logger(f)}
	for _, change := range changes {
		change(&settings)
	}
	b, err := Transport.New(settings)
	require.NoError(f, err)
	f.Cleanup(func() { assert.NoError(f, b.Close()) })
	return b.(*backend)
}

func (f *fixture) handler(name string) backends.Subscription {
	sub := f.sub
	sub.Handler = name
	return sub
}

func (f *fixture) declared(subs ...backends.Subscription) *backend {
	b := f.open()
	for _, sub := range subs {
		require.NoError(f, b.Declare(f.Context(), sub))
	}
	return b
}

func (f *fixture) consume(b *backend, sub backends.Subscription) (_ <-chan *message.Message, stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	require.NoError(f, b.Declare(ctx, sub))
	messages, err := b.Consume(ctx, sub)
	require.NoError(f, err)
	return messages, func() {
		cancel()
		for range messages { // until it closes
		}
	}
}

// send sends the messages with the ids from, from+1 and so on.
func (f *fixture) send(b *backend, from, n int) {
	f.Helper()
	require.NoError(f, b.Publish(f.sub.Topic, numbered(from, n, 1)...))
}

func numbered(from, n, size int) (messages message.Messages) {
	for i := range n {
		messages = append(messages, message.NewMessage(strconv.Itoa(from+i), make([]byte, size)))
	}
	return messages
}

// hold expects the messages that send made, in order.
func (f *fixture) hold(messages <-chan *message.Message, from, n int) (held message.Messages) {
	f.Helper()
	for i := range n {
		held = append(held, testenv.Receive(f, messages))
		require.Equal(f, strconv.Itoa(from+i), held[i].UUID)
	}
	return held
}

func (f *fixture) take(messages <-chan *message.Message, from, n int) {
	f.Helper()
	for i := range n {
		f.hold(messages, from+i, 1)[0].Ack()
	}
}

func (f *fixture) backlog(b *backend, sub backends.Subscription) int {
	n, err := b.Backlog(f.Context(), sub)
	require.NoError(f, err)
	return int(n)
}

func (f *fixture) awaitBacklog(b *backend, sub backends.Subscription, want int) {
	f.Helper()
	testenv.Eventually(f, "a backlog of "+strconv.Itoa(want), func() bool { return f.backlog(b, sub) == want })
}

func (f *fixture) do(args ...any) {
	f.Helper()
	require.NoError(f, f.raw.Do(f.Context(), args...).Err())
}

func (f *fixture) length() int { return int(f.raw.XLen(f.Context(), f.stream).Val()) }
