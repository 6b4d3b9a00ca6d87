// Package testenv gives tests private databases, the addresses of real servers,
// links that fail on demand, and ways to wait for events.
//
// Without the integration build tag only SQLite is used. With it the servers come
// from AMQP_URL, MYSQL_DSN, POSTGRES_URL and REDIS_URL, which `make integration`
// sets. A missing server fails a test; it never skips one.
package testenv

import (
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It only has to be longer than a busy machine ever needs.
const patience = 90 * time.Second

// integration says that the build has that tag.
var integration bool

// Name returns the prefix with a unique suffix that is valid in a topic, a service
// name and an SQL identifier.
func Name(t testing.TB, prefix string) string {
	t.Helper()
	return prefix + "_" + strings.ToLower(rand.Text()[:12])
}

// Receive returns the next value from c. It fails the test if c stays silent, or is
// closed without being a plain signal (a channel of struct{}).
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	var value T
	var open bool
	select {
	case value, open = <-c:
		if _, signal := any(value).(struct{}); !open && !signal {
			t.Fatalf("the %T was closed", c)
		}
	case <-time.After(patience):
		t.Fatalf("nothing came from the %T in %v", c, patience)
	}
	return value
}

// Patience returns a context for a call that must not wait for ever.
func Patience(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until done reports true, or fails the test naming what it waited
// for. It calls done on the caller's goroutine, so done may use require.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		began := time.Now()
		if done() {
			return
		}
		if began.After(deadline) {
			t.Fatalf("waited %v for: %s", patience, what)
		}
		time.Sleep(pause + min(2*time.Since(began), 4*pause)) // a costly check must leave time for the work that it waits for
	}
}

// Logger returns a logger that writes to the test's log, and nowhere once the test is over.
func Logger(t testing.TB) *slog.Logger {
	w := &testWriter{out: t.Output()}
	t.Cleanup(w.close)
	return slog.New(slog.NewTextHandler(w, nil))
}

type testWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *testWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(p)
}

func (w *testWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out = io.Discard
}
