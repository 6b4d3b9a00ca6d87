package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-go/millrace/backends"
)

// A link is one connection. The client must not reconnect by itself: an ack names a message only by its
// number, and a server that has lost its data gives that number to another message.
type link struct {
	jetstream.JetStream
	alive  context.Context
	denial atomic.Pointer[denial]
}

// A denial is the server's note of a missing permission. It does not say which request it is about.
type denial struct {
	error
	at time.Time
}

var errDisconnected = errors.New("the connection has ended")

// connect returns the link, and makes a new one if that has ended.
func (b *backend) connect(ctx context.Context) (*link, error) {
	if err := b.dialing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer b.dialing.Release(1)
	if l := b.link.Load(); l != nil && l.alive.Err() == nil {
		return l, nil
	}
	alive, end := context.WithCancel(context.Background())
	l := &link{alive: alive}
	dialer := &dialer{ctx: ctx}
	conn, err := nats.Connect(strings.Join(slices.Concat(b.nodes, b.discovered), ","), append([]nats.Option{
		nats.Name(cmp.Or(b.cfg.Service, "millrace")), nats.NoReconnect(), nats.SetCustomDialer(dialer), nats.SkipHostLookup(),
		nats.PingInterval(3 * time.Second), nats.FlusherTimeout(callTimeout), nats.ClosedHandler(func(*nats.Conn) { end() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if b.trouble.Write(slog.Any("error", err)); errors.Is(err, nats.ErrPermissionViolation) {
				l.denial.Store(&denial{err, time.Now()})
			}
		}),
	}, b.options...)...)
	if err == nil {
		dialer.keep()
		l.JetStream, err = jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(math.MaxInt32), jetstream.WithPublishAsyncTimeout(confirmTimeout))
	}
	if err != nil {
		end()
		return nil, fmt.Errorf("connect: %w", err)
	}
	if peers := conn.DiscoveredServers(); len(peers) > 0 {
		b.discovered = peers
	}
	b.routes.Clear()
	b.link.Store(l)
	return l, nil
}

// A dialer lets a context end the client's handshake.
type dialer struct {
	ctx  context.Context
	keep func() bool // parts the last socket from the context
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: nats.DefaultTimeout}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	d.keep = context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	return socket{conn}, nil
}

// A socket closes when a write fails. The client would go on in the middle of a message, and wait for each write again.
type socket struct{ net.Conn }

func (s socket) Write(data []byte) (int, error) {
	n, err := s.Conn.Write(data)
	if err != nil {
		_ = s.Close()
	}
	return n, err
}

// call connects, and gives fn a short time for its requests.
func (b *backend) call(ctx context.Context, what string, fn func(context.Context, *link) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	began := time.Now()
	l, err := b.connect(ctx)
	if err == nil {
		defer context.AfterFunc(l.alive, cancel)()
		err = fn(ctx, l)
	}
	return l.explain(what, began, err)
}

// explain turns the client's error into one of the backend's answers. The link may be nil.
func (l *link) explain(what string, began time.Time, err error) error {
	var code jetstream.ErrorCode
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		code = api.ErrorCode
	}
	silent := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, jetstream.ErrAsyncPublishTimeout) || errors.Is(err, errSilent)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrMaxPayload) || code == jetstream.JSErrCodeStreamMessageExceedsMaximum:
		err = backends.Refusal(fmt.Errorf("%w: raise the server's max_payload and the stream's max_msg_size, or send a smaller message", err))
	case code == codeLargeHeaders || code == jetstream.JSErrCodeStreamNameInUse:
		err = backends.Refusal(err)
	case slices.Contains(codesOfFull, code):
		err = fmt.Errorf("%w: %w", backends.ErrFull, err)
	case errors.Is(err, nats.ErrNoResponders):
		err = fmt.Errorf("%w: check that the server and the account have JetStream enabled", err)
	case l != nil && l.alive.Err() != nil && errors.Is(err, context.Canceled):
		err = errDisconnected
	case l != nil && silent:
		if d := l.denial.Load(); d != nil && d.at.After(began) {
			err = fmt.Errorf("%w: %w", backends.ErrDenied, d.error)
		}
	}
	return fmt.Errorf("nats: %s: %w", what, err)
}

// The server's error codes for which the client has no name.
const codeLargeHeaders, codeNoCluster = 10097, 10074

// These say that the account, the server or the stream is full, or that the stream is too busy.
var codesOfFull = []jetstream.ErrorCode{10002, 10023, 10077, 10167}

func (b *backend) ping(ctx context.Context) error {
	return b.call(ctx, "ping", func(ctx context.Context, l *link) error {
		_, err := l.AccountInfo(ctx)
		return err
	})
}

func (b *backend) close() error {
	if l := b.link.Load(); l != nil {
		l.Conn().Close()
	}
	b.trouble.Flush()
	return nil
}
