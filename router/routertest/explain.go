package routertest

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/attempt"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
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
	if h.transport.state().down {
		text.WriteString("\nthe transport is down")
	}
	if err := errors.Join(h.listRunning(ctx, &text), h.listWaiting(ctx, &text), h.listPoison(ctx, &text)); err != nil {
		fmt.Fprintf(&text, "\ncannot list the waiting messages: %v", err)
	}
	h.t.Fatalf("routertest: %s", &text)
}

// listRunning names each handler that has a message, from the transport or from its queue.
func (h *Harness) listRunning(ctx context.Context, text *strings.Builder) error {
	handlers := h.transport.busy()
	err := h.db.Pool().Each(ctx, sqldb.Q("SELECT DISTINCT queue FROM millrace_queue WHERE lease > 0"), func(rows *sql.Rows) error {
		var name string
		err := rows.Scan(&name)
		if handler, ok := strings.CutPrefix(name, queue.Handler(h.service, "")); ok {
			handlers = append(handlers, handler)
		}
		return err
	})
	slices.Sort(handlers)
	for _, name := range slices.Compact(handlers) {
		fmt.Fprintf(text, "\nrunning: handler %q has not finished a message", name)
	}
	return err
}

func (h *Harness) listWaiting(ctx context.Context, text *strings.Builder) error {
	q := sqldb.Q("SELECT queue, topic, msg_id, due_at, {now}, lease, attempts, last_wait FROM millrace_queue ORDER BY due_at, id LIMIT $1", shown)
	return h.db.Pool().Each(ctx, q, func(rows *sql.Rows) error {
		var name, topic string
		var id, attempts, lastWait []byte
		var due, now, lease int64
		if err := rows.Scan(&name, &topic, &id, &due, &now, &lease, &attempts, &lastWait); err != nil {
			return err
		}
		when := "due in " + (time.Duration(max(0, due-now)) * time.Microsecond).Round(10*tick).String()
		if due == queue.Never {
			when = "behind an earlier message of its key"
		} else if lease > 0 {
			when = "running"
		}
		fmt.Fprintf(text, "\nwaiting: %s %q in %s, %s", topic, id, name, when)
		if failed := attempt.Decode[poison.Attempt](attempts); len(failed) > 0 {
			last := failed[len(failed)-1]
			fmt.Fprintf(text, "; attempt %d failed: %s", last.Number, last.Error)
		}
		if wait := queue.DecodeWait(lastWait); wait.Number > 0 {
			fmt.Fprintf(text, "; postponed: %s", wait.Error)
		}
		return nil
	})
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
