//go:build integration

package redis

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func (f *fixture) risks(b *backend) string {
	storage, err := b.Inspect(f.Context(), f.sub)
	require.NoError(f, err)
	return strings.Join(storage.Risks, "\n")
}

func TestAPolicyThatCanEvictAStreamIsRefused(t *testing.T) {
	f, _ := private(t, "maxmemory-policy allkeys-lru")
	b := f.declared(f.sub) // with no limit, nothing is evicted
	f.do("CONFIG", "SET", "maxmemory", "100mb")
	err := f.open().Declare(t.Context(), f.sub)
	assert.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, "set maxmemory-policy noeviction")
	err = b.Publish(f.sub.Topic, numbered(0, 1, 1)...)
	assert.ErrorContains(t, err, "set maxmemory-policy noeviction")
	assert.NotErrorIs(t, err, backends.ErrRefused, "the message must wait, and not become poison")
	assert.Contains(t, f.risks(b), "noeviction")

	f.do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	f.send(b, 0, 1)
}

func TestAFullServerPushesBackAndIsReadEmpty(t *testing.T) {
	f, _ := private(t)
	abandoned := f.handler("abandoned")
	b := f.declared(f.sub, abandoned)
	require.NoError(t, b.Publish(f.sub.Topic, numbered(0, 200, 100_000)...))
	f.do("CONFIG", "SET", "maxmemory", "10mb")
	require.ErrorIs(t, b.Publish(f.sub.Topic, numbered(200, 1, 1)...), backends.ErrFull)
	messages, _ := f.consume(f.open(), f.sub)
	f.take(messages, 0, 200)
	f.awaitBacklog(b, f.sub, 0)
	require.NoError(t, b.Remove(t.Context(), abandoned, discard))
	testenv.Eventually(t, "room", func() bool { return b.Publish(f.sub.Topic, numbered(200, 1, 1)...) == nil })
	f.take(messages, 200, 1)
}

func TestInspectNamesEachUnsafeSetting(t *testing.T) {
	f, _ := private(t)
	b := f.open()
	assert.Contains(t, f.risks(b), "set appendonly yes")
	f.do("CONFIG", "SET", "appendonly", "yes")
	assert.Contains(t, f.risks(b), "power cut")
	f.do("CONFIG", "SET", "appendfsync", "always")
	assert.Empty(t, f.risks(b))
}

func TestGroupsComeBackAfterAWipe(t *testing.T) {
	f, server := private(t)
	unread := f.handler("unread")
	b := f.declared(unread)
	messages, _ := f.consume(b, f.sub)
	for i, wipe := range []func(){
		func() { f.do("FLUSHALL") },
		func() { server.Kill(); require.NoError(t, server.Start(t.Context())) },
	} {
		wipe()
		testenv.Eventually(t, "a send", func() bool { return b.Publish(f.sub.Topic, numbered(i, 1, 1)...) == nil })
		f.take(messages, i, 1)
		assert.Equal(t, 1, f.backlog(b, unread), "nothing is sent until all groups are back")
	}
	f.awaitBacklog(b, f.sub, 0)
	f.do("XGROUP", "DESTROY", f.stream, "shop/unread")
	testenv.Eventually(t, "the group that nobody reads, with what it had", func() bool { return f.backlog(b, unread) == 1 })
}

func TestTheBacklogIsRightAfterARestartAndUnknownDuringIt(t *testing.T) {
	f, server := private(t, "appendonly yes", "appendfsync always")
	b := f.declared(f.sub, f.handler("idle"))
	messages, stop := f.consume(b, f.sub)
	for i := range 10 {
		f.send(b, i, 1)
		f.take(messages, i, 1)
	}
	stop()
	f.send(b, 10, 3)
	server.Kill()
	_, err := b.Backlog(t.Context(), f.sub)
	require.Error(t, err)
	require.NoError(t, server.Start(t.Context()))
	testenv.Eventually(t, "an answer", func() bool { return b.Ping(t.Context()) == nil })
	assert.Equal(t, 3, f.backlog(b, f.sub))
}

func TestWorkGoesOnAfterAFailover(t *testing.T) {
	pair := startPair(t)
	f := on(t, pair.URL())
	b := f.open()
	messages, _ := f.consume(b, f.sub)
	assert.Contains(t, f.risks(b), "failover")
	require.NoError(t, pair.FailOver(t.Context()))
	testenv.Eventually(t, "a send", func() bool { return b.Publish(f.sub.Topic, numbered(0, 1, 1)...) == nil })
	f.take(messages, 0, 1)
}

func TestADeadNodeOfAClusterStopsOnlyItsTopics(t *testing.T) {
	nodes := startCluster(t)
	for _, node := range nodes {
		on(t, node.URL()).do(append(shopUser, "+info", "+cluster|slots")...)
	}
	f := on(t, "redis://shop:s3cret@"+nodes[0].Addr()+"?mode=cluster")
	single, b := on(t, nodes[0].URL()).open(), f.open()
	var byNode [2]backends.Subscription
	for i := range 8 {
		f.sub.Topic = strconv.Itoa(i)
		node := 0
		if err := single.Declare(t.Context(), f.sub); errors.Is(err, backends.ErrRefused) {
			assert.ErrorContains(t, err, "add mode=cluster")
			node = 1
		}
		byNode[node] = f.sub
	}
	require.NoError(t, b.Declare(t.Context(), byNode[1]))
	assert.Contains(t, f.risks(b), "set appendonly yes")
	f.sub = byNode[0]
	messages, _ := f.consume(b, f.sub)
	require.NoError(t, single.client.ConfigSet(t.Context(), "cluster-require-full-coverage", "no").Err())
	nodes[1].Kill()
	_, err := b.Backlog(t.Context(), byNode[1])
	assert.Error(t, err)
	f.send(b, 0, 1)
	f.take(messages, 0, 1)
}

// shopUser has the permissions that the manual lists, except +info.
var shopUser = []any{"ACL", "SETUSER", "shop", "on", ">s3cret", "~millrace:topic:*", "+@stream", "+@scripting", "+@connection", "+exists", "+del", "+time"}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	f, server := private(t)
	f.do(shopUser...)
	f.url = "redis://shop:s3cret@" + server.Addr()
	b := f.open()
	require.ErrorIs(t, b.Declare(t.Context(), f.sub), backends.ErrDenied)
	f.do("ACL", "SETUSER", "shop", "+info")
	messages, stop := f.consume(b, f.sub)
	f.send(b, 0, 1)
	f.take(messages, 0, 1)
	stop()
	assert.NotEmpty(t, f.risks(b))
	assert.NoError(t, b.Remove(t.Context(), f.sub, discard))
}

func TestTLSVerifiesTheServer(t *testing.T) {
	t.Parallel()
	server, url, caFile, err := servers.StartRedisTLS(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	f := on(t, url)
	assert.ErrorContains(t, f.open().Ping(t.Context()), "certificate")
	pem, err := os.ReadFile(caFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	assert.NoError(t, f.open(func(s *backends.Settings) { s.TLS = &tls.Config{RootCAs: roots} }).Ping(t.Context()))
}
