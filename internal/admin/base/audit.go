package base

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Record is an action on its way into the audit log. It may span transactions.
type Record struct {
	Action, Target string
	ID             int64 // 0 until it has been written
}

// Touched names a message that an action changed.
type Touched = tables.MessageRef

// WriteAudit records the action in tx, or adds messages to it, and returns its id.
func (a *Scope) WriteAudit(ctx context.Context, tx *sqldb.Tx, r Record, messages ...Touched) (id int64, err error) {
	return tables.Audit.Write(ctx, tx, tables.Action{ID: r.ID, Service: a.Config.Service, Actor: a.Actor, Action: r.Action, Target: r.Target}, messages...)
}

// Changed calls do, and reports whether that changed anything through the Scope which it was given.
func (a *Scope) Changed(do func(*Scope) error) (bool, error) {
	other := *a
	other.changed = new(atomic.Bool)
	err := do(&other)
	return other.changed.Load(), err
}

// NoteChange tells [Scope.Changed] of a change.
func (a *Scope) NoteChange() {
	if a.changed != nil {
		a.changed.Store(true)
	}
}

// ErrAlreadyDone is how the fn of [Scope.Change] says that it found nothing to change.
var ErrAlreadyDone = errors.New("already done")

// Change runs fn and records it, in one transaction.
func (a *Scope) Change(ctx context.Context, r *Record, fn func(context.Context, *sqldb.Tx) ([]Touched, error)) error {
	id := r.ID
	err := a.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		messages, err := fn(ctx, tx)
		if err == nil {
			id, err = a.WriteAudit(ctx, tx, *r, messages...)
		}
		return err
	})
	if errors.Is(err, ErrAlreadyDone) {
		return nil
	}
	if err == nil {
		r.ID = id
		a.NoteChange()
	}
	return Classify(err)
}

// RecordOnly records an action that has no transaction of its own, such as a download.
func (a *Scope) RecordOnly(ctx context.Context, r *Record, messages ...Touched) error {
	return a.Change(ctx, r, func(context.Context, *sqldb.Tx) ([]Touched, error) { return messages, nil })
}
