//go:build integration

package nats_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

type backend interface {
	backends.Backend
	backends.Manager
	backends.Inspector
}

func open(t *testing.T, settings backends.Settings) backend {
	t.Helper()
	settings.Logger = testenv.Logger(t)
	b, err := nats.Transport.New(settings)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b.(backend)
}

// A fixture is one subscription. A change of its fields holds for the backends that are opened after it.
type fixture struct {
	*testing.T
	settings backends.Settings
	sub      backends.Subscription
}

func newFixture(t *testing.T, urls ...string) *fixture {
	if len(urls) == 0 {
		urls = []string{testenv.BrokerURL(t, "nats")}
	}
	sub := backends.Subscription{Service: "shop", Handler: "ledger", Topic: testenv.Name(t, "order") + ".paid"}
	return &fixture{t, backends.Settings{URLs: urls, Service: sub.Service}, sub}
}

func private(t *testing.T, opts servers.NATSOptions) *servers.NATS {
	server, err := servers.StartNATS(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	return server
}

func (f *fixture) open() backend { return open(f.T, f.settings) }

func (f *fixture) declared() backend {
	f.Helper()
	b := f.open()
	require.NoError(f, b.Declare(f.Context(), f.sub))
	return b
}

func (f *fixture) consume(b backend) (_ <-chan *message.Message, stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	messages, err := b.Consume(ctx, f.sub)
	require.NoError(f, err)
	return messages, func() {
		cancel()
		for range messages { // until it closes
		}
	}
}

// admin is the server's own client.
func (f *fixture) admin() jetstream.JetStream {
	conn, err := client.Connect(strings.Join(f.settings.URLs, ","))
	require.NoError(f, err)
	f.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(f, err)
	return js
}

// stream returns the one that holds the topic.
func (f *fixture) stream() jetstream.Stream {
	js := f.admin()
	name, err := js.StreamNameBySubject(f.Context(), f.sub.Topic)
	require.NoError(f, err)
	stream, err := js.Stream(f.Context(), name)
	require.NoError(f, err)
	return stream
}

// send sends the messages with the ids from first to last, and returns those.
func (f *fixture) send(b backend, first, last int) (ids []string) {
	f.Helper()
	var batch message.Messages
	for i := first; i <= last; i++ {
		batch = append(batch, message.NewMessage(strconv.Itoa(i), []byte("x")))
	}
	require.NoError(f, b.Publish(f.sub.Topic, batch...))
	return batch.IDs()
}

// sendSoon waits out an outage.
func (f *fixture) sendSoon(b backend, id string) {
	f.Helper()
	testenv.Eventually(f, "a send succeeds", func() bool { return b.Publish(f.sub.Topic, message.NewMessage(id, nil)) == nil })
}

// take acks messages until it has seen n ids, and returns those in the order of their first arrival.
func (f *fixture) take(messages <-chan *message.Message, n int) (ids []string) {
	f.Helper()
	for seen := map[string]bool{}; len(ids) < n; {
		msg := testenv.Receive(f, messages)
		if msg.Ack(); !seen[msg.UUID] {
			seen[msg.UUID], ids = true, append(ids, msg.UUID)
		}
	}
	return ids
}
