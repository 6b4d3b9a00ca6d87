package servers

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// A Link is a loopback TCP proxy that fails on demand. It is safe for concurrent use.
type Link struct {
	port     port
	upstream string

	control sync.Mutex  // serialises faults; taken before mu
	current *generation // nil while the link is cut

	mu      sync.Mutex
	flowing chan struct{} // closed while bytes may pass
}

// A generation is a listener, and the connections that it accepts until the next cut.
type generation struct {
	listener net.Listener
	lost     chan struct{} // closed once their bytes are discarded
	sever    context.CancelFunc
	running  sync.WaitGroup
}

// NewLink starts a healthy link to the upstream host and port.
func NewLink(upstream string) (*Link, error) {
	p, err := reservePort()
	if err != nil {
		return nil, err
	}
	l := &Link{port: p, upstream: upstream, flowing: make(chan struct{})}
	if err := l.Heal(); err != nil {
		p.release()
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
	l.hold()
}

// HalfOpen discards what either side sends, on new connections too, and hides one
// side's close from the other. Heal closes those connections.
func (l *Link) HalfOpen() {
	l.control.Lock()
	defer l.control.Unlock()
	l.hold()
	if l.current != nil {
		closeOnce(l.current.lost)
	}
}

// Heal ends every fault.
func (l *Link) Heal() error {
	l.control.Lock()
	defer l.control.Unlock()
	if l.current != nil && closed(l.current.lost) {
		l.sever()
	}
	closeOnce(l.flowing)
	if l.current != nil {
		return nil
	}
	listener, err := net.Listen("tcp", l.Addr())
	if err != nil {
		return fmt.Errorf("link to %s: %w", l.upstream, err)
	}
	ctx, sever := context.WithCancel(context.Background())
	gen := &generation{listener: listener, lost: make(chan struct{}), sever: sever}
	gen.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			gen.running.Go(func() { l.connect(ctx, client, gen.lost) })
		}
	})
	l.current = gen
	return nil
}

// Close cuts the link for good and gives up its port.
func (l *Link) Close() {
	l.Cut()
	l.port.release()
}

func (l *Link) hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if closed(l.flowing) {
		l.flowing = make(chan struct{})
	}
}

func (l *Link) gate() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flowing
}

// sever returns when every socket is closed.
func (l *Link) sever() {
	if l.current == nil {
		return
	}
	_ = l.current.listener.Close()
	l.current.sever()
	l.current.running.Wait()
	l.current = nil
	// A child that is just being forked keeps the listener open until its exec.
	for listening(l.Addr()) {
		time.Sleep(time.Millisecond)
	}
}

// connect carries one connection, until it ends or ctx does.
func (l *Link) connect(ctx context.Context, client net.Conn, lost <-chan struct{}) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", l.upstream)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
	var up sync.WaitGroup
	up.Go(func() { l.pipe(ctx, client, server, lost) })
	l.pipe(ctx, server, client, lost)
	up.Wait()
}

// pipe carries one direction of a connection.
func (l *Link) pipe(ctx context.Context, from, to net.Conn, lost <-chan struct{}) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			break
		}
		select {
		case <-l.gate():
			_, _ = to.Write(buffer[:n]) // if that side has gone, the other pipe finds out and passes it on
		case <-lost:
		case <-ctx.Done():
		}
	}
	// The end of the stream waits like any byte.
	select {
	case <-l.gate():
	case <-ctx.Done():
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func closeOnce(c chan struct{}) {
	if !closed(c) {
		close(c)
	}
}
