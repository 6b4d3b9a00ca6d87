package servers

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

// A Link is a loopback TCP proxy that fails on demand. It is safe for concurrent use.
type Link struct {
	port  port
	proxy *toxiproxy.Proxy

	control sync.Mutex // serialises faults; taken before mu

	mu      sync.Mutex
	flowing chan struct{} // closed while bytes may pass
	current *generation
}

// A generation is the connections accepted between two cuts.
type generation struct {
	lost    chan struct{} // closed once their bytes are discarded
	severed chan struct{} // closed once their sockets are
}

func newGeneration() *generation {
	return &generation{lost: make(chan struct{}), severed: make(chan struct{})}
}

// NewLink starts a healthy link to the upstream host and port.
func NewLink(upstream string) (*Link, error) {
	p, err := reservePort()
	if err != nil {
		return nil, err
	}
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &Link{
		port:    p,
		proxy:   toxiproxy.NewProxy(api, "link", p.addr(), upstream),
		flowing: make(chan struct{}),
		current: newGeneration(),
	}
	for _, stream := range []string{"upstream", "downstream"} {
		toxic, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "valve", "stream": "` + stream + `"}`))
		if err != nil {
			p.release()
			return nil, fmt.Errorf("link to %s: %w", upstream, err)
		}
		toxic.Toxic = &valve{link: l}
	}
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
	closeOnce(l.current.lost)
}

// Heal ends every fault.
func (l *Link) Heal() error {
	l.control.Lock()
	defer l.control.Unlock()
	if closed(l.current.lost) {
		l.sever()
	}
	closeOnce(l.flowing)
	if l.proxy.Enabled {
		return nil
	}
	if err := l.proxy.Start(); err != nil {
		return fmt.Errorf("link to %s: %w", l.proxy.Upstream, err)
	}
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

func (l *Link) sever() {
	open := l.proxy.Enabled
	l.proxy.Stop()
	// A child that is just being forked keeps the listener open until its exec.
	for open && listening(l.Addr()) {
		time.Sleep(time.Millisecond)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.current.severed)
	l.current = newGeneration()
}

func (l *Link) gate() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flowing
}

// A valve is a toxic that stays in place and obeys its link. Toxiproxy's own toxics
// cannot stall a stream: under back-pressure, adding one blocks and removing one drops bytes.
type valve struct{ link *Link }

func init() { toxics.Register("valve", new(valve)) }

// NewState binds a connection to its generation as it is accepted.
func (v *valve) NewState() any {
	v.link.mu.Lock()
	defer v.link.mu.Unlock()
	return v.link.current
}

// Pipe carries one direction of one connection.
func (v *valve) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	gen := stub.State.(*generation)
	for chunk := range stub.Input {
		select {
		case <-v.link.gate():
			select {
			case stub.Output <- chunk:
			case <-gen.severed:
			}
		case <-gen.lost:
		case <-gen.severed:
		}
	}
	// The end of the stream waits like any byte.
	select {
	case <-v.link.gate():
	case <-gen.severed:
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
