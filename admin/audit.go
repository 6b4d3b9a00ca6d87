package admin

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Action is a change that an operator made, or a download or an unsealing of a payload.
type Action struct {
	ID    int64     `json:"id"`
	At    time.Time `json:"at"`
	Actor string    `json:"actor"`
	// Action is replay, replay_corrected, discard, pause, resume, cancel, commit, rollback,
	// resume_checks, retry_undo, mark_undone, resend, erase, download, unseal, stop_job, remove, fire, skip, drain, abandon, retire,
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
	"retry_undo": "retried an undo", "mark_undone": "marked as undone", "erase": "erased", "fire": "fired", "skip": "skipped", "download": "downloaded",
	"unseal": "unsealed", "retire": "retired", tables.ActionHeal: "healed",
}

// Words says what the operator did, such as "rolled back".
func (a Action) Words() string {
	return cmp.Or(actionWords[a.Action], strings.ReplaceAll(a.Action, "_", " "))
}

// Audit returns up to limit actions (default 100), newest first. For the next page pass the last
// one's id as before, and 0 for the first.
func (a *Admin) Audit(ctx context.Context, before int64, limit int) ([]Action, error) {
	rows, err := tables.Audit.List(ctx, a.db.Pool(), a.cfg.Service, pageStart(before), pageSize(limit))
	return convert(rows, a.showAction), err
}

// convert never returns nil, because JSON must show an empty list.
func convert[From, To any](rows []From, one func(From) To) []To {
	converted := make([]To, len(rows))
	for i, row := range rows {
		converted[i] = one(row)
	}
	return converted
}

// record is an action on its way into the audit log. It may span transactions.
type record struct {
	action, target string
	id             int64 // 0 until it has been written
}

// touched names a message that an action changed.
type touched = tables.MessageRef

// write records the action in tx, or adds messages to it, and returns its id.
func (a *Admin) write(ctx context.Context, tx *sqldb.Tx, r record, messages ...touched) (id int64, err error) {
	return tables.Audit.Write(ctx, tx, tables.Action{ID: r.id, Service: a.cfg.Service, Actor: a.actor, Action: r.action, Target: r.target}, messages...)
}

// Changed calls do, and reports whether that changed anything through the Admin which it was given.
// A request that is already done, such as a second commit of one message, is no error, no change, and not in the audit log.
func (a *Admin) Changed(do func(*Admin) error) (bool, error) {
	other := *a
	other.changed = new(atomic.Bool)
	err := do(&other)
	return other.changed.Load(), err
}

// errAlreadyDone is how the fn of [Admin.change] says that it found nothing to change.
var errAlreadyDone = errors.New("already done")

// change runs fn and records it, in one transaction.
func (a *Admin) change(ctx context.Context, r *record, fn func(context.Context, *sqldb.Tx) ([]touched, error)) error {
	id := r.id
	err := a.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		messages, err := fn(ctx, tx)
		if err == nil {
			id, err = a.write(ctx, tx, *r, messages...)
		}
		return err
	})
	if errors.Is(err, errAlreadyDone) {
		return nil
	}
	if err == nil {
		if r.id = id; a.changed != nil {
			a.changed.Store(true)
		}
	}
	return classify(err)
}

// recordOnly records an action that has no transaction of its own, such as a download.
func (a *Admin) recordOnly(ctx context.Context, r *record, messages ...touched) error {
	return a.change(ctx, r, func(context.Context, *sqldb.Tx) ([]touched, error) { return messages, nil })
}
