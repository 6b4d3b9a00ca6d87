package queue

import (
	"context"
	"log/slog"
	"time"
)

// Batching says when the waiting messages of a batch handler start together. The zero value is for other handlers.
type Batching struct {
	Size int
	Wait time.Duration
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
}

type gatheringKey struct{}

// In returns the context in which a message of the batch runs.
func (g *Gathering) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, gatheringKey{}, g)
}

// Incomplete reports whether messages were collected, and the last one did not take them.
func (g *Gathering) Incomplete() bool { return len(g.messages) > 0 && !g.Called }

// Gather adds the message of ctx to its batch. It returns the contexts of all, unless a later message is still to come.
func Gather(ctx context.Context) []context.Context {
	g, _ := ctx.Value(gatheringKey{}).(*Gathering)
	if g == nil {
		return []context.Context{ctx}
	}
	if n := len(g.messages); n > 0 && From(g.messages[n-1]) == From(ctx) { // a middleware has run it again
		g.messages = g.messages[:n-1]
	}
	if g.messages = append(g.messages, ctx); !g.Last {
		return nil
	}
	g.Called = true
	return g.messages
}

// SetAside makes a message overdue whose batch is.
func (d *Delivery) SetAside() { d.becomeOverdue(slog.Bool("batch", true)) }
