package amqp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/millrace-go/millrace/internal/timing"
)

// The stages of an outage. Each is logged once, however many connections and tries it takes.
const (
	healthy int32 = iota
	interrupted
	unreachable
)

// link is one connection, dialled again whenever it is wanted and found dead.
type link struct {
	backend  *Backend
	name     string
	life     context.Context
	end      context.CancelFunc
	watching sync.WaitGroup
	conn     atomic.Pointer[connection]

	dialing sync.Mutex
	failure error
	retryAt time.Time
	pauses  *backoff.ExponentialBackOff
}

func (b *Backend) link(purpose string) *link {
	l := &link{backend: b, name: strings.TrimSpace(b.cfg.Group + " millrace " + purpose), pauses: timing.Backoff()}
	l.life, l.end = context.WithCancel(context.Background())
	return l
}

// get returns a live connection. Callers share one dial, and between dials they fail at once.
func (l *link) get(ctx context.Context) (*connection, error) {
	if !l.isUp() {
		if err := await(ctx, l.connect); err != nil {
			return nil, err
		}
	}
	return l.conn.Load(), nil
}

func (l *link) isUp() bool {
	conn := l.conn.Load()
	return conn != nil && !conn.IsClosed()
}

// connect tries each URL once.
func (l *link) connect() error {
	l.dialing.Lock()
	defer l.dialing.Unlock()
	switch {
	case l.life.Err() != nil:
		return errors.New("amqp: the backend is closed")
	case l.isUp():
		return nil
	case time.Now().Before(l.retryAt):
		return l.failure
	}
	b := l.backend
	var failures []error
	first := int(b.preferredURL.Load())
	for i := range b.cfg.URLs {
		index := (first + i) % len(b.cfg.URLs)
		conn, err := dial(l.life, b.cfg.URLs[index], l.name, b.cfg.TLS)
		if err == nil {
			b.preferredURL.Store(int64(index))
			l.use(conn)
			return nil
		}
		failures = append(failures, err)
	}
	l.failure, l.retryAt = fmt.Errorf("amqp: cannot connect: %w", errors.Join(failures...)), time.Now().Add(l.pauses.NextBackOff())
	if l.life.Err() == nil && b.outage.Swap(unreachable) != unreachable {
		b.cfg.Logger.Warn("the broker is unreachable; trying until it is back", "error", l.failure)
	}
	return l.failure
}

func (l *link) use(conn *connection) {
	b := l.backend
	b.invalidate() // before anyone can send on it
	if b.outage.Swap(healthy) != healthy {
		b.cfg.Logger.Info("connected to the broker again", "broker", conn.RemoteAddr().String())
	}
	l.pauses.Reset()
	l.conn.Store(conn)
	l.watching.Go(func() {
		defer context.AfterFunc(l.life, conn.close)()
		if reason := conn.watch(); reason != nil && l.life.Err() == nil && b.outage.CompareAndSwap(healthy, interrupted) {
			b.cfg.Logger.Warn("lost the connection to the broker", "error", reason)
		}
	})
}

func (l *link) close() {
	l.end()
	l.dialing.Lock()
	defer l.dialing.Unlock()
	l.watching.Wait()
}
