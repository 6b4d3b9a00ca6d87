package router

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file records what status needs to name a slip that the router cannot refuse.

// noteEvery repeats a note, because the last one may have failed or grown old.
const noteEvery = 10 * time.Minute

// note writes in the background, so that no message waits for it.
func (r *Router) note(write func(context.Context, sqldb.Querier) error) {
	go func() {
		if err := r.db().Write(context.Background(), write); err != nil && !r.closed.Load() {
			r.db().Trouble("write a note for status", err)
		}
	}()
}

// noteTopics records that the config's name for each of these topics is in use.
func (r *Router) noteTopics(batch []backends.Outgoing) {
	for i, out := range batch {
		if sometimes := r.topicNotes[out.Topic]; sometimes != nil && (i == 0 || out.Topic != batch[i-1].Topic) {
			sometimes.Do(func() {
				r.note(func(ctx context.Context, s sqldb.Querier) error {
					return tables.Topics.Set(ctx, s, r.cfg.Service, out.Topic, tables.TopicSent, true)
				})
			})
		}
	}
}

// noteMissingIDs is for a handler that cannot give a message an id. One with no id at all becomes poison, which says enough.
func (r *Router) noteMissingIDs(h *handler) message.HandlerMiddleware {
	notes := rate.Sometimes{Interval: noteEvery}
	warn := sync.OnceFunc(func() {
		r.log.Warn("messages come with no id of their own, so an event that is sent twice takes effect twice: give the handler router.DeriveID", "handler", h.name)
	})
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if msg.UUID != "" && envelope.LacksOwnID(msg) {
				warn()
				notes.Do(func() { r.note(r.setNoID(h, true)) })
			}
			return next(msg)
		}
	}
}

func (r *Router) setNoID(h *handler, seen bool) func(context.Context, sqldb.Querier) error {
	return func(ctx context.Context, s sqldb.Querier) error {
		return tables.Subscriptions.SetNoID(ctx, s, tables.HandlerQueue(r.cfg.Service, h.name), seen)
	}
}
