package amqp

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/millrace-go/millrace/internal/timing"
)

// link is one connection, dialled again whenever it is wanted and found dead.
type link struct {
	dialer  *dialer
	purpose string
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	conn    *connection
	dialing chan struct{} // closed when the dial under way ends
	failure error
	retryAt time.Time
	pauses  *backoff.ExponentialBackOff
}

func (d *dialer) link(purpose string) *link {
	l := &link{dialer: d, purpose: purpose, pauses: timing.Backoff()}
	l.life, l.end = context.WithCancel(context.Background())
	return l
}

// get returns a live connection. Callers share one dial, and between dials they fail at once.
func (l *link) get(ctx context.Context) (*connection, error) {
	conn, dialing, err := l.state()
	if dialing == nil {
		return conn, err
	}
	select {
	case <-dialing:
	case <-ctx.Done():
		return nil, noAnswer(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conn, l.failure
}

func (l *link) state() (*connection, <-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.life.Err() != nil:
		return nil, nil, errClosed
	case l.conn != nil && !l.conn.IsClosed():
		return l.conn, nil, nil
	case time.Now().Before(l.retryAt):
		return nil, nil, l.failure
	case l.dialing == nil:
		l.dialing = make(chan struct{})
		l.running.Go(l.connect)
	}
	return nil, l.dialing, nil
}

// connect dials, and stays for the life of the connection.
func (l *link) connect() {
	conn, err := l.dialer.dial(l.life, l.purpose)

	l.mu.Lock()
	l.conn, l.failure = conn, err
	if err != nil {
		l.retryAt = time.Now().Add(l.pauses.NextBackOff())
	} else {
		l.pauses.Reset()
	}
	close(l.dialing)
	l.dialing = nil
	l.mu.Unlock()

	if err != nil {
		return
	}
	defer context.AfterFunc(l.life, conn.close)()
	if reason := conn.watch(); reason != nil && l.life.Err() == nil {
		l.dialer.lost(reason)
	}
}

func (l *link) close() {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.running.Wait()
}
