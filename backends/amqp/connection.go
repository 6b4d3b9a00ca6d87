package amqp

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"
)

// connection adds what the client library lacks: a way out of a call that the broker does not answer.
type connection struct {
	*amqp091.Connection
	socket net.Conn
	cork   *cork
	alarm  atomic.Pointer[string] // why the broker has stopped reading, or nil
	pool   channelPool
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

// call runs fn on a channel of its own, because the broker closes a channel when it rejects a request.
// If ctx ends first, fn is left to finish in the background.
func (c *connection) call(ctx context.Context, fn func(*amqp091.Channel) error) error {
	return await(ctx, func() error { return c.onChannel(fn) })
}

// onChannel is call for a caller that is inside a call already.
func (c *connection) onChannel(fn func(*amqp091.Channel) error) error {
	ch, err := c.Channel()
	if err != nil {
		return err
	}
	defer closeChannel(ch)
	return fn(ch)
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
func await(ctx context.Context, fn func() error) error {
	if ctx.Err() != nil {
		return noAnswer(ctx)
	}
	done := make(chan error, 1)
	go func() { done <- fn() }()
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
