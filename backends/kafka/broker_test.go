//go:build brokers

package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func startKafka(t *testing.T, options servers.KafkaOptions) *servers.Kafka {
	t.Helper()
	server, err := servers.StartKafka(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	return server
}

func TestABrokerThatIsKilledAndWiped(t *testing.T) {
	t.Parallel()
	server := startKafka(t, servers.KafkaOptions{Fsync: true, Properties: "create.topic.policy.class.name=StrictPolicy"})

	// This group has acked the next two offsets, as if the kill were about to take those records.
	f := fixtureOn(t, server.URL())
	b := f.declared(withDatabase())
	f.send(b, "held")
	f.edit(b, func(p *progress) { p.Finish(1, 3) })
	t.Run("a kill loses no confirmed message", func(t *testing.T) { testKill(t, server) })
	f.produce("second", "third", "fourth")
	r := f.consume(b)
	require.Equal(t, []string{"held", "second"}, r.ids(2), "the next leader has given the acked offsets to other records")
	r.take(2)

	// Another handler is stopped during a wipe, and comes back when the topic has messages again.
	database := withDatabase()
	f.sub.Handler = "stopped"
	f.declared(database)
	require.NoError(t, server.Wipe(f.Context()))
	testenv.Eventually(t, "a send succeeds", func() bool { return f.try(b, "after") == nil })
	assert.Equal(t, []string{"after"}, r.ids(1), "the running handler goes on by itself")
	assert.Equal(t, []string{"after"}, f.consume(f.declared(database)).ids(1))
}

func testKill(t *testing.T, server *servers.Kafka) {
	f := fixtureOn(t, server.URL())
	f.sub.Ordered = true
	b := f.declared(func(s *backends.Settings) { s.Partitions = 2 })
	r := f.consume(b)

	// One key's messages are sent as the forwarder would: each until it is confirmed.
	const total = 60
	var sender sync.WaitGroup
	defer sender.Wait()
	sending, stop := context.WithCancel(f.Context())
	defer stop()
	sender.Go(func() {
		for _, out := range f.batch(numbered("", total)...) {
			out.Message.Metadata[envelope.Key] = "account-7"
			for sending.Err() == nil {
				answer := b.Send(sending, []backends.Outgoing{out})[0]
				if answer == nil {
					break
				}
				assert.False(t, isAny(answer, backends.ErrRefused, backends.ErrUnroutable, backends.ErrDenied), "an outage was answered with %v", answer)
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
	next := 0
	takeUpTo := func(end int) {
		for next < end {
			msg := r.next()
			n, _ := strconv.Atoi(msg.UUID)
			require.LessOrEqual(t, n, next, "a message is missing")
			next = max(next, n+1)
			msg.Ack()
		}
	}
	takeUpTo(total / 3)
	server.Kill()

	// A service starts while the broker is down.
	late, lateSub := f.open(), backends.Subscription{Service: f.sub.Service, Handler: "late", Topic: f.sub.Topic + "-late"}
	require.Error(t, late.Ping(f.Context()))
	require.Error(t, late.Declare(f.Context(), lateSub))
	lateMessages, err := late.Consume(f.Context(), lateSub)
	require.NoError(t, err)

	require.NoError(t, server.Start(f.Context()))
	testenv.Eventually(t, "a send succeeds", func() bool { return late.Publish(lateSub.Topic, message.NewMessage("late", nil)) == nil })
	assert.Equal(t, "late", testenv.Receive(t, lateMessages).UUID)
	takeUpTo(total)
	assert.NotContains(t, f.log(), "level=ERROR")
	assert.Empty(t, f.inspect(b).Risks, "this broker flushes every message")
}

func TestSecurity(t *testing.T) {
	t.Parallel()
	server := startKafka(t, servers.KafkaOptions{TLS: true, ClientCertificates: true, Properties: `
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS`})
	f := fixtureOn(t, server.URL())
	ca, err := os.ReadFile(server.CAFile)
	require.NoError(t, err)
	certificate, err := tls.LoadX509KeyPair(server.CertFile, server.KeyFile)
	require.NoError(t, err)
	good := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{certificate}}
	require.True(t, good.RootCAs.AppendCertsFromPEM(ca))
	open := func(config *tls.Config, password, mechanism string, changes ...func(*backends.Settings)) *backend {
		return f.open(append(changes, func(s *backends.Settings) {
			u := url.URL{Scheme: "kafkas", User: url.UserPassword(server.User, password), Host: server.TLSAddr, RawQuery: "mechanism=" + mechanism}
			s.URLs, s.TLS = []string{u.String()}, config
			s.Logger = slog.New(slog.NewTextHandler(f, &slog.HandlerOptions{Level: slog.LevelDebug}))
		})...)
	}
	allow := func(acl *kadm.ACLBuilder, pattern kadm.ACLPattern, operations ...kadm.ACLOperation) {
		results, err := f.admin.CreateACLs(f.Context(), acl.Allow("User:"+server.User).ResourcePatternType(pattern).Operations(operations...))
		require.NoError(t, err)
		for _, result := range results {
			require.NoError(t, result.Err)
		}
	}

	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		assert.NoError(t, open(good, server.Password, mechanism).Ping(f.Context()), mechanism)
	}
	wrong := open(good, "wrong-"+server.Password, "").Ping(f.Context())
	require.ErrorContains(t, wrong, "SASL_AUTHENTICATION_FAILED")
	assert.NotContains(t, wrong.Error(), server.Password)
	assert.ErrorContains(t, open(nil, server.Password, "").Ping(f.Context()), "certificate", "the system does not trust this broker")
	assert.Error(t, open(&tls.Config{RootCAs: good.RootCAs}, server.Password, "").Ping(f.Context()), "there is no client certificate")

	alone := open(good, server.Password, "")
	b := open(good, server.Password, "", withDatabase())
	// The broker learns of a new permission a moment later.
	awaitDenial := func(permission, name string, call func() error) {
		testenv.Eventually(t, "a denial names "+permission, func() bool {
			err := call()
			return errors.Is(err, backends.ErrDenied) && strings.Contains(err.Error(), fmt.Sprintf("grant it %s %q", permission, name))
		})
	}
	declare, send := func() error { return b.Declare(f.Context(), f.sub) }, func() error { return f.try(open(good, server.Password, ""), "denied") }
	awaitDenial("Read on the topic", f.sub.Topic, declare)
	awaitDenial("Write on the topic", f.sub.Topic, send)
	allow(kadm.NewACLs().Topics(f.sub.Topic), kadm.ACLPatternLiteral, kadm.OpDescribe)
	awaitDenial("Create on the topic", f.sub.Topic, declare)
	allow(kadm.NewACLs().Topics(f.sub.Topic), kadm.ACLPatternLiteral, kadm.OpCreate)
	awaitDenial("Read on the topic", f.sub.Topic, declare)
	allow(kadm.NewACLs().Topics(f.sub.Topic), kadm.ACLPatternLiteral, kadm.OpRead)
	awaitDenial("Read on the group", f.group, declare)
	allow(kadm.NewACLs().Groups(f.sub.Service+"/"), kadm.ACLPatternPrefixed, kadm.OpRead)
	testenv.Eventually(t, "the group is declared", func() bool { return declare() == nil })
	awaitDenial("Create, Read and Write on the topic", backupTopic, func() error { return alone.Declare(f.Context(), f.sub) })
	require.NoError(t, alone.Close())
	assert.Contains(t, f.inspect(b).Risks[0], "grant DescribeConfigs")
	awaitDenial("Write on the topic", f.sub.Topic, func() error { return f.try(b, "denied") })

	allow(kadm.NewACLs().Topics(f.sub.Topic), kadm.ACLPatternLiteral, kadm.OpWrite)
	testenv.Eventually(t, "a send succeeds", func() bool { return f.try(b, "allowed") == nil })
	r := f.consume(b)
	assert.Equal(t, []string{"allowed"}, r.take(1))
	f.awaitBacklog(b, 0)
	r.stop()
	remove := func() error {
		return b.Remove(f.Context(), f.sub, func([]*message.Message) error { return errors.New("nothing is left") })
	}
	awaitDenial("Delete on the group", f.group, remove)
	allow(kadm.NewACLs().Groups(f.sub.Service+"/"), kadm.ACLPatternPrefixed, kadm.OpDelete)
	testenv.Eventually(t, "the group is removed", func() bool { return remove() == nil })

	assert.Contains(t, f.log(), "Kafka client: ")
	assert.NotContains(t, f.log(), server.Password)
}
