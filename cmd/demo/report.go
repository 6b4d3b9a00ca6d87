package main

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
)

// events counts what the business tables do not show. The audit ignores it.
type events struct {
	repeatedCallbacks, settledByCheck, texts, textsRetried, replayed atomic.Int64
}

// report prints what happened, and returns an error unless the books balance.
func report(out io.Writer, b books, e *events) error {
	var text strings.Builder
	line := func(n int64, what string) { fmt.Fprintf(&text, "%7d  %s\n", n, what) }
	line(int64(b.paid), "orders paid")
	line(int64(b.cancelled), "orders cancelled by the payment timeout")
	line(int64(b.refunds), "payments refunded because they came after that")
	line(e.repeatedCallbacks.Load(), "payment callbacks that came twice")
	line(e.settledByCheck.Load(), "wallet payment whose answer was lost, settled by the check")
	line(e.textsRetried.Load(), "notifications that failed and were retried")
	line(e.replayed.Load(), "poison message replayed")
	fmt.Fprintf(out, "\n%s\nCharged %s, kept %s, refunded %s. The scheduled settlement paid out %s.\n", &text, money(b.charged), money(b.kept), money(b.refunded), money(b.paidOut))

	if n := len(b.problems); n > 0 {
		return fmt.Errorf("the books do not balance (problems: %d):\n  %s", n, strings.Join(b.problems[:min(n, 20)], "\n  "))
	}
	fmt.Fprintln(out, "The books balance: every effect happened exactly once.")
	return nil
}

func money(cents int) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }
