package amqp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"
)

const (
	dialTimeout = 4 * time.Second // for one URL, handshakes included
	// We give up on a silent broker after 1.5 heartbeats, and it gives up on us after 2 or 3.
	heartbeat = 5 * time.Second
)

// The stages of an outage. Each is logged once, however many connections and tries it takes.
const (
	healthy int32 = iota
	interrupted
	unreachable
)

// dialer opens a backend's connections.
type dialer struct {
	cfg       Config
	connected func()
	preferred atomic.Int64 // index of the URL that worked last
	stage     atomic.Int32
}

// dial tries each URL once.
func (d *dialer) dial(ctx context.Context, purpose string) (*connection, error) {
	var failures []error
	first := int(d.preferred.Load())
	for i := range d.cfg.URLs {
		index := (first + i) % len(d.cfg.URLs)
		conn, err := d.dialURL(ctx, d.cfg.URLs[index], purpose)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		d.preferred.Store(int64(index))
		d.connected()
		if d.stage.Swap(healthy) != healthy {
			d.cfg.Logger.Info("connected to the broker again", "broker", conn.RemoteAddr().String())
		}
		return conn, nil
	}
	err := fmt.Errorf("amqp: cannot connect: %w", errors.Join(failures...))
	if ctx.Err() == nil && d.stage.Swap(unreachable) != unreachable {
		d.cfg.Logger.Warn("the broker is unreachable; trying until it is back", "error", err)
	}
	return nil, err
}

func (d *dialer) dialURL(ctx context.Context, url, purpose string) (*connection, error) {
	uri, _ := amqp091.ParseURI(url) // New has checked it
	address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	timeout := dialTimeout
	if uri.ConnectionTimeout > 0 {
		timeout = time.Duration(uri.ConnectionTimeout) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := &connection{socket: socket, pool: newChannelPool()}
	stop := context.AfterFunc(ctx, conn.abort)
	err = d.handshake(conn, url, uri, purpose)
	if !stop() {
		err = errors.Join(err, ctx.Err())
	}
	if err != nil {
		conn.abort()
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return conn, nil
}

// handshake does TLS itself, because the cork and the guard have to sit between that and the library.
func (d *dialer) handshake(conn *connection, url string, uri amqp091.URI, purpose string) (err error) {
	socket := conn.socket
	if uri.Scheme == "amqps" {
		config := cmp.Or(d.cfg.TLS.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
		config.ServerName = cmp.Or(config.ServerName, uri.Host)
		socket, url = tls.Client(socket, config), "amqp"+url[len("amqps"):]
	}
	conn.cork = newCork(socket)
	guarded := newGuard(conn.cork)
	properties := amqp091.NewConnectionProperties()
	properties.SetClientConnectionName(strings.TrimSpace(d.cfg.Group + " millrace " + purpose))
	conn.Connection, err = amqp091.DialConfig(url, amqp091.Config{
		Heartbeat:  heartbeat,
		Properties: properties,
		Dial:       func(string, string) (net.Conn, error) { return guarded, nil },
	})
	switch {
	case errors.Is(err, amqp091.ErrCredentials):
		return fmt.Errorf("%w: correct the user or password, or restart with a new token if it has expired", err)
	case errors.Is(err, amqp091.ErrVhost):
		return fmt.Errorf("%w: create vhost %q, or grant the user permissions on it", err, uri.Vhost)
	case err != nil:
		return err
	}
	guarded.frameSize.Store(int64(conn.Config.FrameSize))
	return nil
}

func (d *dialer) lost(reason error) {
	if d.stage.CompareAndSwap(healthy, interrupted) {
		d.cfg.Logger.Warn("lost the connection to the broker", "error", reason)
	}
}
