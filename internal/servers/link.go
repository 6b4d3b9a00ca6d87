package servers

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// A Link is a loopback TCP proxy that fails on demand. It is safe for concurrent use.
type Link struct {
	port     port
	upstream atomic.Pointer[string] // for new connections

	control sync.Mutex // serialises faults
	hangUp  func()     // closes the listener and its connections; nil while the link is cut

	held, lost atomic.Bool // whether bytes wait, and whether they are discarded
	changed    timing.Broadcast
}

// NewLink starts a healthy link to the upstream host and port.
func NewLink(upstream string) (*Link, error) {
	ports, err := reservePorts(1)
	if err != nil {
		return nil, err
	}
	return linkOn(ports[0], upstream)
}

// linkOn takes over the reserved port.
func linkOn(p port, upstream string) (*Link, error) {
	l := &Link{port: p}
	l.upstream.Store(&upstream)
	if err := l.Heal(); err != nil {
		release(l.port)
		return nil, err
	}
	return l, nil
}

// Addr is the host and port that clients dial. It never changes.
func (l *Link) Addr() string { return l.port.addr() }

// Cut closes every connection and refuses new ones.
func (l *Link) Cut() {
	l.control.Lock()
	defer l.control.Unlock()
	l.sever()
}

// Stall stops reading, in both directions and on new connections too, so writers
// block once the buffers are full. Heal delivers all that was held.
func (l *Link) Stall() {
	l.control.Lock()
	defer l.control.Unlock()
	l.held.Store(true)
}

// HalfOpen discards what either side sends, on new connections too, and hides one
// side's close from the other. Heal closes those connections.
func (l *Link) HalfOpen() {
	l.control.Lock()
	defer l.control.Unlock()
	l.held.Store(true)
	l.lost.Store(true)
	l.changed.Raise()
}

// Heal ends every fault.
func (l *Link) Heal() error {
	l.control.Lock()
	defer l.control.Unlock()
	if l.lost.Load() {
		l.sever()
	}
	l.lost.Store(false)
	l.held.Store(false)
	l.changed.Raise()
	if l.hangUp != nil {
		return nil
	}
	listener, err := net.Listen("tcp", l.Addr())
	if err != nil {
		return fmt.Errorf("link to %s: %w", *l.upstream.Load(), err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { l.connect(ctx, client) })
		}
	})
	l.hangUp = func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	}
	return nil
}

// Close cuts the link for good and gives up its port.
func (l *Link) Close() {
	l.Cut()
	release(l.port)
}

// sever returns when every socket is closed.
func (l *Link) sever() {
	if l.hangUp == nil {
		return
	}
	l.hangUp()
	l.hangUp = nil
	// A child that is just being forked keeps the listener open until its exec.
	for listening(l.Addr()) {
		time.Sleep(time.Millisecond)
	}
}

// connect carries one connection, until it ends or ctx does.
func (l *Link) connect(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", *l.upstream.Load())
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
	var up sync.WaitGroup
	up.Go(func() { l.pipe(ctx, client, server) })
	l.pipe(ctx, server, client)
	up.Wait()
}

// pipe carries one direction of a connection.
func (l *Link) pipe(ctx context.Context, from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		if l.await(ctx, func() bool { return !l.held.Load() || l.lost.Load() }) && !l.lost.Load() {
			_, _ = to.Write(buffer[:n]) // if that side has gone, the other pipe finds out and passes it on
		}
	}
	// The end of the stream is never lost, but it waits like any byte.
	l.await(ctx, func() bool { return !l.held.Load() })
}

// await reports whether done became true before ctx ended.
func (l *Link) await(ctx context.Context, done func() bool) bool {
	for changed := l.changed.Next(); !done(); changed = l.changed.Next() {
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
