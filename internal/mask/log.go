package mask

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
)

// Logger returns log, or the default logger for nil, with [Secrets] hidden in errors. A store's logger keeps the store's hook.
func Logger(log *slog.Logger) *slog.Logger {
	log = cmp.Or(log, slog.Default())
	if _, hasHook := log.Handler().(logHandler); hasHook {
		return log
	}
	return Hook(Secrets).Logger(log)
}

// Logger returns a logger that cleans every attribute which holds an error, or is named "error".
func (h Hook) Logger(log *slog.Logger) *slog.Logger { return slog.New(logHandler{log.Handler(), h}) }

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
	isError := attr.Key == "error"
	switch kind := attr.Value.Kind(); {
	case l.hook == nil:
		return attr
	case kind == slog.KindGroup:
		return slog.GroupAttrs(attr.Key, l.cleanAll(attr.Value.Group())...)
	case !isError && (kind == slog.KindAny || kind == slog.KindLogValuer):
		_, isError = attr.Value.Any().(error)
	}
	if isError {
		return slog.String(attr.Key, l.hook.Text(fmt.Sprint(attr.Value.Any())))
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
