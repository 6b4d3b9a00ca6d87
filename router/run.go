package router

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/tables"
)

// Run forwards and handles messages until ctx ends, and waits out every outage meanwhile. Then it
// stops in stages: it takes no more messages, gives the running ones Config.Drain to finish, cancels
// the rest, which come again at no cost, closes the router and returns nil.
//
// It returns an error at once for a mistake in registration. A router runs once.
func (r *Router) Run(ctx context.Context) error {
	r.mu.Lock()
	again := r.started
	r.started = true
	r.mu.Unlock()
	if again {
		return errors.New("a router runs once: make another with New")
	}
	defer func() {
		for _, line := range r.lines {
			line.Flush()
		}
		if err := r.Close(); err != nil {
			r.log.Warn("closing connections", "error", err)
		}
	}()

	handlers, err := r.assemble()
	if err != nil {
		return err
	}
	if err := r.db().CheckWork(ctx, len(r.handlers) > 0); err != nil {
		return err
	}
	if err := r.subscribe(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	r.startSealing(ctx)
	defer r.join()()
	if err := r.defineSchedules(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	return r.serve(ctx, handlers)
}

// quietTrace keeps Watermill from formatting two trace lines for each message, only to drop them.
type quietTrace struct {
	watermill.LoggerAdapter
	log *slog.Logger
}

func (l quietTrace) Trace(msg string, fields watermill.LogFields) {
	if l.log.Enabled(context.Background(), watermill.LevelTrace) {
		l.LoggerAdapter.Trace(msg, fields)
	}
}

// assemble builds the Watermill router.
func (r *Router) assemble() (*message.Router, error) {
	// Watermill reports each step of its start and stop at the info level.
	logger := watermill.NewSlogLoggerWithLevelMapping(r.log, map[slog.Level]slog.Level{slog.LevelInfo: slog.LevelDebug})
	handlers, err := message.NewRouter(message.RouterConfig{CloseTimeout: time.Second}, quietTrace{logger, r.log})
	if err != nil {
		return nil, err
	}
	unused := maps.Clone(r.cfg.Handlers)
	for _, h := range r.handlers {
		delete(unused, h.name)
		delete(unused, h.renamed)
		h.engine = r.newEngine(h)
		chain, err := r.chain(h)
		if err != nil {
			r.mistakes = append(r.mistakes, h.mistake(err))
			continue
		}
		handlers.AddHandler(h.name, h.topic, h.engine, h.publishTo, r.outbox, h.fn).AddMiddleware(chain...)
		if h.compensations != nil {
			r.loops = append(r.loops, func(ctx context.Context) { r.compensate(ctx, h) })
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		r.log.Warn("the config names a handler that this process does not register", "handler", name)
	}
	return handlers, errors.Join(append(r.mistakes, r.checkSealing())...)
}

func (r *Router) serve(ctx context.Context, handlers *message.Router) (err error) {
	// The loops outlive the drain, so that what the last handlers publish still goes out.
	var background sync.WaitGroup
	loops, endLoops := context.WithCancel(context.WithoutCancel(ctx))
	work, endWork := context.WithCancel(context.WithoutCancel(ctx))
	failed := make(chan error, 1)
	background.Go(func() { failed <- handlers.Run(work) })

	select {
	case err = <-failed:
	case <-handlers.Running():
		for _, loop := range r.loops {
			background.Go(func() { loop(loops) })
		}
		close(r.running)
		<-ctx.Done()
	}

	r.draining.Store(true)
	for _, h := range r.handlers {
		h.engine.Drain()
	}
	defer time.AfterFunc(r.cfg.Drain, endWork).Stop()
	for _, h := range r.handlers {
		h.engine.Wait()
	}
	endWork()
	endLoops()
	if err == nil && handlers.Close() != nil {
		r.log.Warn("stopped while handlers that ignore their context were still running")
	}
	background.Wait()
	return err
}

// join puts all that the router runs in the process's heartbeat, until leave is called.
func (r *Router) join() (leave func()) {
	roles := []string{tables.OutboxQueue(r.cfg.Service)}
	for _, h := range r.handlers {
		roles = append(roles, tables.HandlerQueue(r.cfg.Service, h.name))
	}
	for _, s := range r.schedules {
		roles = append(roles, s.Role())
	}
	return r.db().Join(r.cfg.Service, roles...)
}
