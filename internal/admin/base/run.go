package base

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/internal/tables"
)

// Run is a handler's work on one message. It is known once it has lasted a few seconds, or has reported progress.
type Run struct {
	MessageID string    `json:"message_id"`
	StartedAt time.Time `json:"started_at"`
	// Done, Total and Note are what the handler last passed to router.Progress, at ReportedAt.
	Done       int       `json:"done"`
	Total      int       `json:"total"`
	Note       string    `json:"note,omitempty"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
	// Overdue says that it has not returned after its timeout or its cancel.
	Overdue bool `json:"overdue"`
	// CancelledAt is when an operator asked for that.
	CancelledAt time.Time `json:"cancelled_at,omitzero"`
}

// ShowRun returns nil unless the row is running.
func (a *Scope) ShowRun(row tables.Queued) *Run {
	if row.Run.StartedAt.IsZero() {
		return nil
	}
	p := row.Run.Progress
	return &Run{
		MessageID: row.MessageID, StartedAt: row.Run.StartedAt, Done: p.Done, Total: p.Total, Note: a.ShowError(p.Note), ReportedAt: p.At,
		Overdue: row.Reason == tables.ReasonOverdue, CancelledAt: row.Run.CancelledAt,
	}
}

// Progress puts the last report in words, such as "1,200 of 5,000 (24%): orders". It is empty if there is none.
func (r Run) Progress() (text string) {
	switch done := humanize.Comma(int64(r.Done)); {
	case r.Total > 0:
		text = fmt.Sprintf("%s of %s (%d%%)", done, humanize.Comma(int64(r.Total)), int(100*min(1, float64(r.Done)/float64(r.Total))+1e-9))
	case r.Done > 0:
		text = done + " done"
	}
	if text != "" && r.Note != "" {
		text += ": "
	}
	return text + r.Note
}
