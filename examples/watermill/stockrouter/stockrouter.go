// Package stockrouter adds Millrace's middlewares to a handler on a stock Watermill router. Each step
// works without those after it. See docs/transports.md.
package stockrouter

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// The handler's durable identity.
const (
	Service = "shop"
	Handler = "shipping"
	Topic   = "order.paid"
)

// Poison keeps a failed message for an operator, where the stock router would nack it without end.
func Poison(st *store.Store) (message.HandlerMiddleware, error) {
	dead, err := poison.New(st, Service)
	if err != nil {
		return nil, err
	}
	return middleware.Poison(middleware.PoisonConfig{Sink: dead})
}

// Retry tries three times in place, and three more from later if that is not nil.
func Retry(later middleware.Deferrer) (message.HandlerMiddleware, error) {
	return middleware.Retry(middleware.RetryConfig{Initial: 100 * time.Millisecond, Deferrer: later})
}

// Dedup gives the handler a transaction, and each message one effect in it.
func Dedup(st *store.Store) (message.HandlerMiddleware, error) {
	inbox, err := middleware.NewInbox(st, middleware.InboxConfig{})
	if err != nil {
		return nil, err
	}
	return middleware.Dedup(middleware.DedupConfig{Deduper: inbox, Service: Service})
}

// Confirm puts the messages that the handler returns in the outbox, in its transaction.
func Confirm(ctx context.Context, st *store.Store) (message.HandlerMiddleware, error) {
	box, err := outbox.New(ctx, st, outbox.Config{Service: Service})
	if err != nil {
		return nil, err
	}
	return middleware.Confirm(middleware.ConfirmConfig{Outbox: box})
}

// Queue stands in for the handler's subscriber, and adds later attempts and replays to what that delivers.
func Queue(st *store.Store, subscriber message.Subscriber) (*middleware.Queue, error) {
	return middleware.NewQueue(st, subscriber, middleware.QueueConfig{Service: Service, Handler: Handler, Topic: Topic})
}
