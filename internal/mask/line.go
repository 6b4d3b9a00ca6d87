package mask

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	period         = 30 * time.Second
	linesPerPeriod = 5
)

// A Line is one kind of log line, and keeps a flood of failures from flooding the log.
// In each period the first few are written in full. The others are counted,
// and the last of them is written at the end of the period, with that count as "times".
type Line struct {
	log   *slog.Logger
	level slog.Level
	text  string

	mu               sync.Mutex
	periodEnd        time.Time
	written, counted int
	last             []slog.Attr
	summary          *time.Timer
}

// NewLine returns a line. Call [Line.Flush] when the work that writes it stops.
func NewLine(log *slog.Logger, level slog.Level, text string) *Line {
	return &Line{log: log, level: level, text: text}
}

// Write logs the line, or counts it.
func (l *Line) Write(attrs ...slog.Attr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); !now.Before(l.periodEnd) {
		l.periodEnd, l.written = now.Add(period), 0
	}
	if l.written < linesPerPeriod {
		l.written++
		l.log.LogAttrs(context.Background(), l.level, l.text, attrs...)
		return
	}
	if l.counted == 0 {
		l.summary = time.AfterFunc(time.Until(l.periodEnd), l.Flush)
	}
	l.counted, l.last = l.counted+1, attrs
}

// Flush writes the summary now.
func (l *Line) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counted == 0 {
		return
	}
	l.summary.Stop()
	l.log.LogAttrs(context.Background(), l.level, l.text, append([]slog.Attr{slog.Int("times", l.counted)}, l.last...)...)
	l.counted = 0
}
