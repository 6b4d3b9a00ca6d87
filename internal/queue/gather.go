package queue

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Batching says when the waiting messages of a batch handler start together. The zero value is for other handlers.
type Batching struct {
	Size int
	Wait time.Duration
	// Classify is that of the handler, or nil.
	Classify func(error) error
}

// Batching is that of the delivery's handler. It works on nil too.
func (d *Delivery) Batching() Batching {
	if !d.HasQueue() {
		return Batching{}
	}
	return d.handler.cfg.Batching
}

// A Gathering collects the messages of one batch. Each passes its own chain in turn, and the last one calls the user's function for all.
type Gathering struct {
	// Last is set while the last message runs, and Called once that has taken the messages.
	Last, Called bool
	messages     []context.Context
	err          error
}

type gatheringKey struct{}

// In returns the context in which a message of the batch runs.
func (g *Gathering) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, gatheringKey{}, g)
}

var errNotCalled = errors.New("the function of the batch was not called, or did not return")

// Err says why the collected messages are not done, whatever their middlewares have returned.
func (g *Gathering) Err() error { return g.err }

// Gather adds the message of ctx to its batch. Unless a later message is still to come, it calls fn with the contexts of all.
func Gather(ctx context.Context, fn func(all []context.Context) error) error {
	g, _ := ctx.Value(gatheringKey{}).(*Gathering)
	if g == nil {
		return fn([]context.Context{ctx})
	}
	if n := len(g.messages); n > 0 && From(g.messages[n-1]) == From(ctx) { // a middleware has run it again
		g.messages = g.messages[:n-1]
	}
	if g.messages, g.err = append(g.messages, ctx), errNotCalled; !g.Last {
		return nil
	}
	g.Called = true
	g.err = fn(g.messages)
	return g.err
}

// RunsAlone reports whether the message could harm a batch: it may kill the process, or be the reason why its last batch had to wait.
func (d *Delivery) RunsAlone() bool {
	return d != nil && (d.suspect || d.Batching().Size > 0 && d.LastWait.Number > 0)
}

// SetAside makes a message overdue whose batch is.
func (d *Delivery) SetAside() { d.becomeOverdue(slog.Bool("batch", true)) }
