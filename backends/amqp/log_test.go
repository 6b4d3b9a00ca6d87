//go:build integration

package amqp_test

import (
	"log/slog"
	"strings"
	"sync"
)

// logBook is a logger that a test can read back.
type logBook struct {
	*slog.Logger
	mu    sync.Mutex
	lines strings.Builder
}

func newLog() *logBook {
	l := &logBook{}
	l.Logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return l
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(p)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.String()
}
