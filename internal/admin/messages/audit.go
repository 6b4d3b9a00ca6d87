package messages

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/tables"
)

// Action is a change that an operator made, or a download or an unsealing of a payload.
type Action struct {
	ID    int64     `json:"id"`
	At    time.Time `json:"at"`
	Actor string    `json:"actor"`
	// Action is replay, replay_corrected, discard, pause, resume, cancel, cancel_run, commit, rollback,
	// resume_checks, give_up, fire_timer, retry_undo, mark_undone, resend, erase, download, export, unseal, stop_job, remove, fire, skip, drain, abandon, retire,
	// set_ordered or set_unordered. It is heal for messages that the transport had lost, and that came again.
	Action string `json:"action"`
	// Target is the handler, message or selection, in words.
	Target string `json:"target"`
	// Messages is how many the action changed.
	Messages int `json:"messages"`
	// MessageID is set if that was one message.
	MessageID string `json:"message_id,omitempty"`
}

var actionWords = map[string]string{
	"replay": "replayed", "replay_corrected": "replayed with a correction", "discard": "discarded", "pause": "paused", "resume": "resumed",
	"cancel": "cancelled", "commit": "committed", "rollback": "rolled back", "resume_checks": "asked for a check", "resend": "resent",
	"remove": "removed", "set_ordered": "made ordered", "set_unordered": "made unordered", "stop_job": "stopped a job",
	"give_up": "gave up", "fire_timer": "fired a timer", "retry_undo": "retried an undo", "mark_undone": "marked as undone", "erase": "erased", "fire": "fired", "skip": "skipped", "download": "downloaded",
	actionCancelRun: "asked to cancel", "unseal": "unsealed", "export": "exported", "retire": "retired", tables.ActionHeal: "healed",
}

// Words says what the operator did, such as "rolled back".
func (a Action) Words() string {
	return cmp.Or(actionWords[a.Action], strings.ReplaceAll(a.Action, "_", " "))
}

// Audit returns up to limit actions (default 100), newest first. For the next page pass the last
// one's id as before, and 0 for the first.
func (a Admin) Audit(ctx context.Context, before int64, limit int) ([]Action, error) {
	rows, err := tables.Audit.List(ctx, a.DB.Pool(), a.Config.Service, base.PageStart(before), base.PageSize(limit))
	return base.Convert(rows, a.showAction), err
}

func (a Admin) showAction(row tables.Action) Action {
	return Action{ID: row.ID, At: row.At, Actor: row.Actor, Action: row.Action, Target: a.ShowTarget(row.Target), Messages: row.Messages, MessageID: row.MessageID}
}
