package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// DefaultAddress is where [Console.Listen] listens when given no address.
const DefaultAddress = "127.0.0.1:8377"

// Listen opens a TCP address for [Console.Serve]. One with no host, such as ":9000", is on loopback.
func (c *Console) Listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(cmp.Or(address, DefaultAddress))
	if err != nil {
		return nil, fmt.Errorf("console: %w: write HOST:PORT or :PORT", err)
	}
	l, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	return l, nil
}

// Serve answers on l until ctx ends, and then closes it and returns nil. Unless the console is
// read-only, it also carries on the jobs that no other process works on. At the end it leaves its jobs to other processes.
func (c *Console) Serve(ctx context.Context, l net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !c.cfg.ReadOnly {
		running.Go(func() { c.runJobs(ctx) })
	}
	server := &http.Server{
		Handler: c, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return context.WithValue(context.Background(), servingKey{}, ctx) },
		ErrorLog:    slog.NewLogLogger(c.cfg.Logger.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("console: %w", err)
	}
	return nil
}
