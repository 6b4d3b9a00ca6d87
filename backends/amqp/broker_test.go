//go:build integration

package amqp_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

// These tests configure or disturb a broker, so they run one after another on a private one.
//
// Modelled on https://github.com/MassTransit/MassTransit/issues/6216
// Modelled on https://github.com/rabbitmq/amqp091-go/issues/178
// Promise: Nothing vanishes.
func TestPrivateBroker(t *testing.T) {
	t.Parallel()
	broker, err := servers.StartRabbitMQ(t.Context(), servers.RabbitMQOptions{
		TLS: true, Config: "max_message_size = 1048576\n" + definitions(t) + tokenConfig,
		Advanced: advancedConfig(), Plugins: []string{"rabbitmq_auth_backend_oauth2"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, broker.Stop()) })

	t.Run("TLS", func(t *testing.T) { overTLS(on(t, broker.URL()), broker) })
	t.Run("Oversized", func(t *testing.T) {
		f := on(t, broker.URL())
		huge := backends.Outgoing{Topic: f.sub.Topic, Message: message.NewMessage("huge", make([]byte, 2<<20))}
		f.requireOnlyRefused(f.open(amqp.Config{}), huge, "message size")
	})
	t.Run("ReadOnly", func(t *testing.T) { readOnlyConsumer(on(t, broker.URL()), broker) })
	t.Run("LockedDown", func(t *testing.T) { // these disturb nobody, so they run together
		for name, test := range map[string]func(*fixture, *servers.RabbitMQ){
			"NoConfigure": publisherWithoutConfigure, "OneTopicDenied": oneTopicDenied, "OneKeyDenied": oneKeyDenied,
			"Grant": waitForAGrant, "LeastPermissions": leastPermissions, "ExpiredToken": expiredToken,
			"TTLPolicy": ttlPolicy, "TTLPolicyOnEverything": ttlPolicyOnEverything, "NoProtectedQueue": noProtectedQueue,
			"AlternateExchange": alternateExchange, "OverflowPolicy": overflowPolicy,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(on(t, broker.URL()), broker)
			})
		}
	})
	t.Run("FrozenQueue", func(t *testing.T) { frozenQueue(t, broker) })
	t.Run("MemoryAlarm", func(t *testing.T) { memoryAlarm(on(t, broker.URL()), broker) })
	t.Run("Kill", func(t *testing.T) { kill(on(t, broker.URL()), broker) })
}

func overTLS(f *fixture, broker *servers.RabbitMQ) {
	pem, err := os.ReadFile(broker.CAFile)
	require.NoError(f, err)
	roots := x509.NewCertPool()
	require.True(f, roots.AppendCertsFromPEM(pem))
	open := func(config *tls.Config) *amqp.Backend {
		return f.open(amqp.Config{URLs: []string{broker.TLSURL}, TLS: config})
	}

	b := open(&tls.Config{RootCAs: roots})
	messages := f.consume(b, f.sub)
	require.NoError(f, f.send(b, "a"))
	f.await(messages, "a")

	for cause, config := range map[string]*tls.Config{
		"unknown authority": nil,
		"not other.invalid": {RootCAs: roots, ServerName: "other.invalid"},
	} {
		err := f.send(open(config), "b")
		f.requireUnavailable(err)
		assert.ErrorContains(f, err, cause)
	}
}

func memoryAlarm(f *fixture, broker *servers.RabbitMQ) {
	setWatermark := func(fraction string) {
		_, err := broker.Ctl(f.Context(), "set_vm_memory_high_watermark", fraction)
		require.NoError(f, err)
	}
	f.sub.Prefetch = 1
	b, doomed := f.open(amqp.Config{}), f.open(amqp.Config{})
	messages := f.consume(b, f.sub)
	require.NoError(f, f.send(b, "a", "b", "c"))
	require.NoError(f, doomed.Ping(f.Context()))

	setWatermark("0")
	f.requireSendAndCloseReturn(doomed)
	stuck := background(func() error { return f.send(b, "stuck") })
	testenv.Eventually(f, "Ping to notice", func() bool { return b.Ping(f.Context()) != nil })
	assert.ErrorContains(f, b.Ping(f.Context()), "low on memory")
	f.requireUnavailable(f.send(b, "blocked"))
	f.await(messages, "a", "b", "c") // acks still get through, which is how an alarm ends

	setWatermark("0.4")
	_ = testenv.Receive(f, stuck) // it only has to return
	f.sendAfterOutage(b, "after")
	f.await(messages, "after")
}

func kill(f *fixture, broker *servers.RabbitMQ) {
	b, ids := f.open(amqp.Config{}), numbers(200)
	messages := f.consume(b, f.sub)
	require.NoError(f, broker.Settle(f.Context()))
	require.NoError(f, f.send(b, ids...))
	held := testenv.Receive(f, messages)

	broker.Kill()
	testenv.Receive(f, held.Context().Done())
	f.requireUnavailable(f.send(b, "during"))
	require.NoError(f, broker.Start(f.Context()))
	f.sendAfterOutage(b, "after")
	f.await(messages, append(ids, "after")...)
}
