package servers_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newLink returns a link and a way to open both ends of a connection through it.
func newLink(t *testing.T) (*testenv.Link, func() (client, server net.Conn)) {
	t.Helper()
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = upstream.Close() })
	link := testenv.NewLink(t, upstream.Addr().String())
	return link, func() (client, server net.Conn) {
		client, err := net.Dial("tcp", link.Addr())
		require.NoError(t, err)
		server, err = upstream.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		return client, server
	}
}

func requireCarries(t *testing.T, from, to net.Conn) {
	t.Helper()
	_, err := from.Write([]byte("x"))
	require.NoError(t, err)
	got := make([]byte, 1)
	_, err = to.Read(got)
	require.NoError(t, err)
	require.Equal(t, "x", string(got))
}

func requireSilent(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, conn.SetReadDeadline(time.Time{}))
}

// fill writes more than any socket buffers hold, and returns what was taken before the write blocked.
func fill(t *testing.T, conn net.Conn) []byte {
	t.Helper()
	data := bytes.Repeat([]byte(rand.Text()), 2<<20)
	require.NoError(t, conn.SetWriteDeadline(time.Now().Add(time.Second)))
	n, err := conn.Write(data)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	return data[:n]
}

func TestCutClosesAndRefuses(t *testing.T) {
	t.Parallel()
	link, connect := newLink(t)
	client, server := connect()
	requireCarries(t, client, server)

	link.Cut()
	for _, conn := range []net.Conn{client, server} {
		_, err := conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	}
	_, err := net.Dial("tcp", link.Addr())
	require.Error(t, err)

	link.Heal()
	client, server = connect()
	requireCarries(t, server, client)
}

func TestCutRefusesWhileProcessesStart(t *testing.T) {
	link, _ := newLink(t)
	var starting sync.WaitGroup
	defer starting.Wait()
	var done atomic.Bool
	starting.Go(func() {
		defer done.Store(true)
		for range 200 {
			assert.NoError(t, exec.Command("true").Run())
		}
	})
	for !done.Load() {
		link.Cut()
		_, err := net.Dial("tcp", link.Addr())
		require.Error(t, err)
		link.Heal()
	}
}

func TestStallHoldsBytesUntilHealed(t *testing.T) {
	t.Parallel()
	link, connect := newLink(t)
	oldClient, oldServer := connect()
	link.Stall()
	newClient, newServer := connect()

	up, down := fill(t, oldClient), fill(t, newServer)
	require.NoError(t, oldClient.Close())
	require.NoError(t, newServer.Close())
	requireSilent(t, oldServer)
	requireSilent(t, newClient)

	link.Heal()
	for conn, sent := range map[net.Conn][]byte{oldServer: up, newClient: down} {
		got, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(sent, got), "sent %d bytes, got %d", len(sent), len(got))
	}
}

func TestHalfOpenLosesBytesAndHidesTheClose(t *testing.T) {
	t.Parallel()
	link, connect := newLink(t)
	client, server := connect()

	link.HalfOpen()
	_, err := server.Write([]byte("lost"))
	require.NoError(t, err)
	require.NoError(t, server.Close())
	requireSilent(t, client)

	link.Heal()
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.Empty(t, got)
	client, server = connect()
	requireCarries(t, client, server)
}

func TestCutEndsABackedUpConnection(t *testing.T) {
	t.Parallel()
	link, connect := newLink(t)
	client, _ := connect()
	fill(t, client)

	link.Cut()
	_, err := client.Read(make([]byte, 1))
	require.Error(t, err) // and TestMain finds none of its goroutines
}

func TestLinkPassesOnAClose(t *testing.T) {
	t.Parallel()
	_, connect := newLink(t)
	client, server := connect()
	_, err := server.Write([]byte("last words"))
	require.NoError(t, err)
	require.NoError(t, server.Close())

	got, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.Equal(t, "last words", string(got))
}

func TestLinkToNothingClosesItsClients(t *testing.T) {
	t.Parallel()
	down, _ := newLink(t)
	down.Cut()
	client, err := net.Dial("tcp", testenv.NewLink(t, down.Addr()).Addr())
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}
