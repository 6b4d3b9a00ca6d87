package router

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/middleware"
)

// LogHandler wraps a handler of package slog. Each line that is logged with a handler's context, as by [slog.InfoContext],
// gains the group "millrace" with the message's id, key, attempt, handler and topic. Other lines stay as they are.
// In a batch handler the group has the size of the batch, the handler and the topic.
func LogHandler(next slog.Handler) slog.Handler {
	// Slog's first handler writes through package log, which slog.SetDefault points back at the result. That would deadlock.
	if fmt.Sprintf("%T", next) == "*slog.defaultHandler" {
		next = slog.NewTextHandler(log.Writer(), nil)
	}
	return logHandler{Handler: next, top: next}
}

type logHandler struct {
	slog.Handler
	// The message belongs at the top of a line. So top is the handler before its first group, and nest leads from there to Handler.
	top  slog.Handler
	nest []func(slog.Handler) slog.Handler
}

func (l logHandler) Handle(ctx context.Context, record slog.Record) error {
	attrs := describeForLog(ctx)
	if attrs == nil {
		return l.Handler.Handle(ctx, record)
	}
	next := l.top.WithAttrs([]slog.Attr{slog.GroupAttrs("millrace", attrs...)})
	for _, step := range l.nest {
		next = step(next)
	}
	return next.Handle(ctx, record)
}

func (l logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if l.nest == nil {
		next := l.Handler.WithAttrs(attrs)
		return logHandler{Handler: next, top: next}
	}
	return l.nested(func(h slog.Handler) slog.Handler { return h.WithAttrs(slices.Clone(attrs)) })
}

func (l logHandler) WithGroup(name string) slog.Handler {
	return l.nested(func(h slog.Handler) slog.Handler { return h.WithGroup(name) })
}

func (l logHandler) nested(step func(slog.Handler) slog.Handler) slog.Handler {
	return logHandler{step(l.Handler), l.top, append(slices.Clip(l.nest), step)}
}

// describeForLog returns nil outside a handler.
func describeForLog(ctx context.Context) (attrs []slog.Attr) {
	handler := message.HandlerNameFromCtx(ctx)
	if msg := envelope.Current(ctx); msg != nil {
		attrs = append(attrs, slog.String("id", envelope.Clip(msg.UUID, envelope.MaxID)))
		if key := msg.Metadata[envelope.Key]; key != "" {
			attrs = append(attrs, slog.String("key", envelope.Clip(key, envelope.MaxID)))
		}
		if handler == "" { // a compensation is no attempt of a handler
			return attrs
		}
		attrs = append(attrs, slog.Int("attempt", middleware.Attempt(ctx)))
	} else if batch, ok := ctx.Value(batchKey{}).([]context.Context); ok {
		attrs = append(attrs, slog.Int("batch", len(batch)))
	} else {
		return nil
	}
	return append(attrs, slog.String("handler", handler), slog.String("topic", message.SubscribeTopicFromCtx(ctx)))
}
