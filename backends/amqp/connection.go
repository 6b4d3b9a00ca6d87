package amqp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"
)

const (
	dialTimeout = 4 * time.Second // for one URL, handshakes included
	// We give up on a silent broker after 1.5 heartbeats, and it gives up on us after 2 or 3.
	heartbeat = 5 * time.Second
)

// connection adds what the client library lacks: a way out of a call that the broker does not answer.
type connection struct {
	*amqp091.Connection
	socket net.Conn
	cork   *cork
	alarm  atomic.Pointer[string] // why the broker has stopped reading, or nil
	sends  *semaphore.Weighted    // those under way
	idle   chan confirmChannel    // kept for the next sends
}

func dial(ctx context.Context, url, name string, tlsConfig *tls.Config) (*connection, error) {
	uri, _ := amqp091.ParseURI(url) // New has checked it
	address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	timeout := cmp.Or(time.Duration(max(uri.ConnectionTimeout, 0))*time.Millisecond, dialTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := &connection{socket: socket, sends: semaphore.NewWeighted(maxSends), idle: make(chan confirmChannel, maxSends)}
	stop := context.AfterFunc(ctx, conn.abort)
	err = conn.handshake(url, uri, name, tlsConfig)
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
func (c *connection) handshake(url string, uri amqp091.URI, name string, tlsConfig *tls.Config) (err error) {
	socket := c.socket
	if uri.Scheme == "amqps" {
		config := cmp.Or(tlsConfig.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
		config.ServerName = cmp.Or(config.ServerName, uri.Host)
		socket, url = tls.Client(socket, config), "amqp"+url[len("amqps"):]
	}
	c.cork = newCork(socket)
	guarded := newGuard(c.cork)
	properties := amqp091.NewConnectionProperties()
	properties.SetClientConnectionName(name)
	c.Connection, err = amqp091.DialConfig(url, amqp091.Config{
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
	guarded.frameSize.Store(int64(c.Config.FrameSize))
	return nil
}

// watch follows the connection's notices, and returns why it ended: nil if it was closed on purpose.
func (c *connection) watch() *amqp091.Error {
	// The library's own shutdown waits for writers, which only a closed socket releases.
	defer c.abort()
	closed := c.NotifyClose(make(chan *amqp091.Error, 1))
	blocked := c.NotifyBlocked(make(chan amqp091.Blocking, 1))
	for {
		select {
		case reason := <-closed:
			return reason
		case notice, open := <-blocked:
			switch {
			case !open:
				blocked = nil
			case notice.Active:
				c.alarm.Store(&notice.Reason)
			default:
				c.alarm.Store(nil)
			}
		}
	}
}

func (c *connection) blocked() error {
	if reason := c.alarm.Load(); reason != nil {
		return fmt.Errorf("amqp: the broker is blocking publishers: %s", *reason)
	}
	return nil
}

// A step is one or more requests on a channel.
type step = func(*amqp091.Channel) error

// call runs the steps on a channel of their own, because the broker closes a channel when it rejects a request.
// If ctx ends first, the step under way is left to finish in the background.
func (c *connection) call(ctx context.Context, steps ...step) error {
	return await(ctx, func() error {
		ch, err := c.Channel()
		if err != nil {
			return err
		}
		defer closeChannel(ch)
		for _, step := range steps {
			if ctx.Err() != nil {
				return noAnswer(ctx)
			}
			if err := step(ch); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *connection) close() {
	defer time.AfterFunc(closeTimeout, c.abort).Stop()
	_ = c.Close() // it ends closed either way
}

func (c *connection) abort() { _ = c.socket.Close() }

// closeChannel has nothing to report: it fails only when the channel is gone already.
func closeChannel(ch *amqp091.Channel) { _ = ch.Close() }

// await runs fn, which cannot be interrupted, and stops waiting for it when ctx ends.
// The heartbeat bounds how long fn can outlive that.
func await(ctx context.Context, fn func() error) error { return awaitOrUndo(ctx, fn, func() {}) }

// awaitOrUndo is await for an fn that opens something. If it returns an error, it calls undo in the background, once fn has ended.
func awaitOrUndo(ctx context.Context, fn func() error, undo func()) error {
	if ctx.Err() != nil {
		go undo()
		return noAnswer(ctx)
	}
	done := make(chan error)
	go func() {
		err := fn()
		select {
		case done <- err:
			if err == nil {
				return
			}
		case <-ctx.Done():
		}
		undo()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return noAnswer(ctx)
	}
}

func noAnswer(ctx context.Context) error {
	return fmt.Errorf("amqp: no answer from the broker: %w", ctx.Err())
}
