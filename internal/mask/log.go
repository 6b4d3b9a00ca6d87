package mask

import (
	"context"
	"fmt"
	"log/slog"
)

// Logger returns a logger that cleans every attribute which holds an error, or is named "error".
func (h Hook) Logger(log *slog.Logger) *slog.Logger {
	if h == nil {
		return log
	}
	return slog.New(logHandler{log.Handler(), h})
}

type logHandler struct {
	slog.Handler
	hook Hook
}

func (l logHandler) Handle(ctx context.Context, record slog.Record) error {
	clean := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		clean.AddAttrs(l.clean(attr))
	}
	return l.Handler.Handle(ctx, clean)
}

func (l logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{l.Handler.WithAttrs(l.cleanAll(attrs)), l.hook}
}

func (l logHandler) WithGroup(name string) slog.Handler {
	return logHandler{l.Handler.WithGroup(name), l.hook}
}

// clean passes on an error's text alone. Given the error itself, a log handler could print its fields or its causes.
func (l logHandler) clean(attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindGroup {
		return slog.GroupAttrs(attr.Key, l.cleanAll(attr.Value.Group())...)
	}
	value := attr.Value.Any()
	if _, isError := value.(error); isError || attr.Key == "error" {
		return slog.String(attr.Key, l.hook.Text(fmt.Sprint(value)))
	}
	return attr
}

func (l logHandler) cleanAll(attrs []slog.Attr) []slog.Attr {
	clean := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		clean[i] = l.clean(attr)
	}
	return clean
}
