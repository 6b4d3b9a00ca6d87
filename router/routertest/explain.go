package routertest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// shown bounds each list in a failure's message.
const shown = 20

// failf ends the test, and lists every message that is not done, since that is usually the reason.
func (h *Harness) failf(format string, args ...any) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), sqldb.Timeout)
	defer cancel()
	var text strings.Builder
	fmt.Fprintf(&text, format, args...)
	if h.transport.down.Load() {
		text.WriteString("\nthe transport is down")
	}
	if err := errors.Join(h.listRunning(ctx, &text), h.listWaiting(ctx, &text), h.listPoison(ctx, &text)); err != nil {
		fmt.Fprintf(&text, "\ncannot list the waiting messages: %v", err)
	}
	h.t.Fatalf("routertest: %s", &text)
}

func (h *Harness) listRunning(ctx context.Context, text *strings.Builder) error {
	queues, err := tables.Queue.Activities(ctx, h.db.Pool())
	for _, q := range queues {
		if kind, _, handler := tables.SplitQueue(q.Queue); q.Leased && kind == tables.KindHandler {
			fmt.Fprintf(text, "\nrunning: handler %q has not finished a message", handler)
		}
	}
	return err
}

func (h *Harness) listWaiting(ctx context.Context, text *strings.Builder) error {
	rows, err := tables.Queue.Soonest(ctx, h.db.Pool(), shown)
	for _, row := range rows {
		when := "due in " + max(0, row.DueAt.Sub(h.db.Local())).Round(10*tick).String()
		if row.Parked {
			when = "behind an earlier message of its key"
		} else if row.Leased {
			when = "running"
		}
		fmt.Fprintf(text, "\nwaiting: %s %q in %s, %s", row.Topic, row.MessageID, row.Queue, when)
		if failed := tables.DecodeAttempts[poison.Attempt](row.Attempts); len(failed) > 0 {
			last := failed[len(failed)-1]
			fmt.Fprintf(text, "; attempt %d failed: %s", last.Number, last.Error)
		}
		if row.LastWait.Number > 0 {
			fmt.Fprintf(text, "; postponed: %s", row.LastWait.Error)
		}
	}
	return err
}

func (h *Harness) listPoison(ctx context.Context, text *strings.Builder) error {
	entries, err := h.Router.Poison().List(ctx, poison.Filter{Limit: shown})
	for _, e := range entries {
		fmt.Fprintf(text, "\npoison: %s %q of handler %q, %s: %s", e.Topic, e.MessageID, e.Handler, e.Reason, e.Error)
	}
	return err
}

// show prefers JSON, which follows pointers.
func show[T any](values []T) string {
	if len(values) == 0 {
		return "none"
	}
	if text, err := json.Marshal(values); err == nil {
		return string(text)
	}
	return fmt.Sprintf("%+v", values)
}
