//go:build integration

package nats_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestTLSAndAPassword(t *testing.T) {
	t.Parallel()
	server := private(t, servers.NATSOptions{TLS: true, Config: `authorization {user: shop, password: "s3/cret"}`})
	f := newFixture(t, "natss://shop:s3%2Fcret@"+server.Addr())
	assert.ErrorContains(t, f.open().Ping(t.Context()), "certificate")

	pem, err := os.ReadFile(server.CAFile)
	require.NoError(t, err)
	f.settings.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	f.settings.TLS.RootCAs.AppendCertsFromPEM(pem)
	f.send(f.declared(), 1, 1)

	f.settings.URLs = []string{"natss://shop:wr0ng@" + server.Addr()}
	err = f.open().Ping(t.Context())
	require.ErrorContains(t, err, "Authorization Violation")
	assert.NotContains(t, err.Error(), "wr0ng")
}

func TestAToken(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "nats://:s3cret@"+private(t, servers.NATSOptions{Config: "authorization {token: s3cret}"}).Addr())
	f.send(f.declared(), 1, 1)
}

// The permissions are those that the manual lists.
func TestAMissingPermissionIsNamed(t *testing.T) {
	t.Parallel()
	server := private(t, servers.NATSOptions{Config: `authorization {users: [{user: shop, password: pw, permissions: {
		subscribe: "_INBOX.>", publish: {allow: [paid, "$JS.API.>", "$JS.ACK.>"], deny: "$JS.API.STREAM.CREATE.closed"}}}]}`})
	f := newFixture(t, "nats://shop:pw@"+server.Addr())
	f.sub.Topic = "paid"
	b := f.declared()
	messages, _ := f.consume(b)
	assert.Equal(t, f.send(b, 1, 1), f.take(messages, 1))

	for topic, try := range map[string]func(backend, backends.Subscription) error{
		"closed": func(b backend, sub backends.Subscription) error { return b.Declare(t.Context(), sub) },
		"read-only": func(b backend, sub backends.Subscription) error {
			require.NoError(t, b.Declare(t.Context(), sub))
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			return b.Send(ctx, []backends.Outgoing{{Topic: sub.Topic, Message: message.NewMessage("m", nil)}})[0]
		},
	} {
		t.Run(topic, func(t *testing.T) {
			t.Parallel()
			err := try(open(t, f.settings), backends.Subscription{Service: "shop", Handler: "ledger", Topic: topic})
			require.ErrorIs(t, err, backends.ErrDenied)
			assert.Regexp(t, `Permissions Violation for Publish to ".*`+topic, err.Error())
		})
	}
}

func TestAnAckFromBeforeAWipeDoesNotSettleAnotherMessage(t *testing.T) {
	t.Parallel()
	server := private(t, servers.NATSOptions{})
	f := newFixture(t, server.URL())
	b := f.declared()
	messages, stop := f.consume(b)
	f.send(b, 1, 1)
	old := testenv.Receive(t, messages)

	server.Kill()
	_, err := b.Backlog(t.Context(), f.sub)
	require.Error(t, err)
	require.NoError(t, server.Wipe(t.Context()))
	f.sendSoon(b, "new")
	assert.Equal(t, "new", testenv.Receive(t, messages).UUID)
	old.Ack()
	stop()
	messages, _ = f.consume(b)
	assert.Equal(t, []string{"new"}, f.take(messages, 1))
}

func TestAStalledLinkIsReplaced(t *testing.T) {
	t.Parallel()
	url, link := testenv.LinkBroker(t, "nats")
	f := newFixture(t, url)
	b := f.declared()
	messages, _ := f.consume(b)
	f.send(b, 1, 1)
	held := testenv.Receive(t, messages)
	link.Stall()
	large := message.NewMessage("large", make([]byte, 7<<20))
	require.Error(t, b.Publish(f.sub.Topic, large, large, large, large), "more than the socket's buffer holds")
	testenv.Receive(t, held.Context().Done())
	link.Cut()
	link.Heal()
	f.sendSoon(b, "after")
	testenv.Eventually(t, "the consumer reads again", func() bool { return f.take(messages, 1)[0] == "after" })
}

func TestAClusterLosesNothingWithItsLeader(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartNATSCluster(t.Context(), true)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	nodes := cluster.Nodes
	f := newFixture(t, nodes[0].URL(), nodes[1].URL(), nodes[2].URL())
	f.sub.Ordered, f.sub.Prefetch, f.settings.Lease = true, 4, 2*time.Second
	b := f.open()
	testenv.Eventually(t, "the cluster is ready", func() bool { return b.Declare(t.Context(), f.sub) == nil })
	storage, err := b.Inspect(t.Context(), f.sub)
	require.NoError(t, err)
	assert.Empty(t, storage.Risks)
	sent := f.send(b, 1, 20)

	leader := nodes[slices.Index([]string{"n0", "n1", "n2"}, f.stream().CachedInfo().Cluster.Leader)]
	settings := f.settings
	settings.URLs = []string{leader.URL()} // it learns of the others
	b = open(t, settings)
	require.NoError(t, b.Ping(t.Context()))
	leader.Kill()
	testenv.Eventually(t, "a count, which is never too low", func() bool {
		count, err := b.Backlog(t.Context(), f.sub)
		require.True(t, err != nil || count == 20, "it counts %d", count)
		return err == nil
	})
	messages, _ := f.consume(b)
	f.sendSoon(b, "after")
	assert.Equal(t, append(sent, "after"), f.take(messages, 21))

	f.sub.Topic += ".new"
	testenv.Eventually(t, "a stream is made while a node is down", func() bool { return b.Declare(t.Context(), f.sub) == nil })
	assert.Equal(t, 3, f.stream().CachedInfo().Config.Replicas)
}
