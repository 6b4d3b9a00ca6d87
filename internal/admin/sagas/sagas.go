// Package sagas shows the instances of sagas, and helps them on.
package sagas

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// SagaStatus says how far a saga instance is.
type SagaStatus string

// The statuses.
const (
	SagaRunning   SagaStatus = tables.SagaRunning   // going forward
	SagaUndoing   SagaStatus = tables.SagaUndoing   // waiting for the reply to an undo
	SagaStuck     SagaStatus = tables.SagaStuck     // an undo was refused, or has passed its deadline
	SagaCompleted SagaStatus = tables.SagaCompleted // ended, with every step done
	SagaUndone    SagaStatus = tables.SagaUndone    // ended, with every step undone
)

// statuses begins with the three of an instance that has not ended.
var statuses = []SagaStatus{SagaRunning, SagaUndoing, SagaStuck, SagaCompleted, SagaUndone}

// SagaCounts counts the instances of a saga that have not ended.
type SagaCounts struct {
	Saga    string `json:"saga"`
	Running int64  `json:"running"`
	Undoing int64  `json:"undoing"`
	Stuck   int64  `json:"stuck"`
	// LastError is that of the last stuck instance which has their most common error.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}

// SagaInstance sums up one instance of a saga.
type SagaInstance struct {
	Saga   string     `json:"saga"`
	ID     string     `json:"id"`
	Status SagaStatus `json:"status"`
	// Step is the one whose command or undo the instance waits for.
	Step string `json:"step,omitempty"`
	// Reason says why the instance is undone, and Error why it is stuck.
	Reason    string    `json:"reason,omitempty"`
	Error     string    `json:"error,omitempty"`
	StartedAt time.Time `json:"started_at"`
	UpdatedAt time.Time `json:"updated_at"`
	// Request says, in words, what an operator has asked for and is not carried out yet. Busy says that it has not failed, so no other is taken.
	Request string `json:"request,omitempty"`
	Busy    bool   `json:"busy,omitempty"`
}

// Describe sums up a row.
func Describe(ctx context.Context, a *base.Scope, row tables.Saga) (s SagaInstance, err error) {
	step := row.Progress.Current()
	s = SagaInstance{
		Saga: row.Saga, ID: row.ID, Status: SagaStatus(row.Status), Step: step.Name, Reason: a.ShowError(row.Progress.Reason), Error: a.ShowError(step.Error),
		StartedAt: row.CreatedAt, UpdatedAt: row.UpdatedAt,
	}
	r := row.Progress.Request
	if s.Busy, err = tables.Sagas.RequestWaits(ctx, a.DB.Pool(), row); err != nil || r == nil {
		return s, err
	}
	s.Request = fmt.Sprintf("%s asked to %s at %s UTC. That %s handler %s", r.By, r.Words(), r.At.UTC().Format(time.DateTime), map[bool]string{true: "waits for", false: "has failed in"}[s.Busy], row.Saga)
	paused, err := tables.Pauses.All(ctx, a.DB.Pool())
	if slices.Contains(paused, tables.HandlerQueue(row.Service, row.Saga)) {
		s.Request += ", which is paused"
	}
	return s, err
}

// SagaFilter chooses instances. The zero value chooses all.
type SagaFilter struct {
	// Saga may differ from the name in letter case, and by spaces around it.
	Saga   string
	Status SagaStatus
	// ID chooses the instance that has this id, in each saga. Spaces around it are ignored if no instance has them.
	ID string
	// Idle chooses those that have not changed for this long. With no Status, it leaves out those that have ended.
	Idle time.Duration
	// After is the [Page.Next] of the previous page.
	After string
	// Limit is the size of the page. Default 100.
	Limit int

	open bool // leaves out those that have ended
}

// Sagas lists instances, last changed first. An instance that changes between two pages moves to the first page.
// The cost depends on the page and on the number of sagas, and not on the number of instances.
func (a Admin) Sagas(ctx context.Context, f SagaFilter) (page base.Page[SagaInstance], err error) {
	rows, next, err := a.list(ctx, f)
	page = base.Page[SagaInstance]{Items: make([]SagaInstance, len(rows)), Next: next}
	for i := 0; i < len(rows) && err == nil; i++ {
		page.Items[i], err = Describe(ctx, a.Scope, rows[i])
	}
	return page, err
}

func (a Admin) list(ctx context.Context, f SagaFilter) (rows []tables.Saga, next string, err error) {
	q := tables.SagaPage{Service: a.Config.Service, ID: f.ID, Limit: min(base.PageSize(f.Limit), math.MaxInt32) + 1}
	wanted := statuses
	switch {
	case slices.Contains(statuses, f.Status):
		wanted = []SagaStatus{f.Status}
	case f.Status != "":
		return nil, "", base.Refuse("%q is not the status of a saga: use one of %s", envelope.Clip(string(f.Status), 40), statuses)
	case f.Idle > 0 || f.open:
		wanted = statuses[:3]
	}
	q.Statuses = base.Convert(wanted, func(s SagaStatus) string { return string(s) })
	if q.After, err = base.PlaceAfter[tables.SagaPlace](f.After); f.After == "" && f.Idle > 0 {
		var now time.Time
		now, err = a.DB.Now(ctx)
		q.After.At = now.Add(time.Microsecond - f.Idle).UnixMicro()
	}
	if err == nil {
		q.Sagas, err = tables.Sagas.Names(ctx, a.DB.Pool(), a.Config.Service)
	}
	if err != nil {
		return nil, "", err
	}
	if only := base.Meant(f.Saga, slices.Clone(q.Sagas)); only != "" {
		q.Sagas = slices.DeleteFunc(q.Sagas, func(name string) bool { return name != only })
	}
	if rows, err = tables.Sagas.List(ctx, a.DB.Pool(), q); f.ID == "" {
		rows, next = base.Cut(rows, q.Limit-1, tables.Saga.Place)
	}
	return rows, next, err
}

// SagaDetail is all that is stored about an instance.
type SagaDetail struct {
	SagaInstance
	// State is the application's, at Version. It is nil if it cannot be shown as JSON.
	State   json.RawMessage `json:"state"`
	Version int             `json:"version"`
	// Sealed says that State is nil because it is encrypted.
	Sealed bool `json:"sealed,omitempty"`
	// Erased says that an operator has erased the state.
	Erased bool       `json:"erased,omitempty"`
	Steps  []SagaStep `json:"steps"`
	// Timers are those that are set, soonest first.
	Timers []SagaTimer `json:"timers"`
	// Messages are the last 50 that the instance has received, or sent for its steps, oldest first. See [Admin.Trace] for more about one.
	Messages []SagaMessage `json:"messages"`
}

// SagaStep is one step of an instance.
type SagaStep struct {
	Name string `json:"name"`
	// Status is waiting, skipped, running, done, refused, undoing, stuck or undone.
	Status string `json:"status"`
	// Undos counts the undos that were sent.
	Undos int    `json:"undos"`
	Error string `json:"error,omitempty"`
}

// SagaTimer is a timer of an instance, or the deadline of a step.
type SagaTimer struct {
	Name      string    `json:"name"`
	DueAt     time.Time `json:"due_at"`
	MessageID string    `json:"message_id"`
}

// SagaMessage is a message that an instance has received or sent.
type SagaMessage = tables.SagaMessage

// Saga returns one instance.
func (a Admin) Saga(ctx context.Context, saga, id string) (SagaDetail, error) {
	row, err := a.row(ctx, a.DB.Pool(), tables.Sagas.Get, saga, id)
	if err != nil {
		return SagaDetail{}, err
	}
	summary, err := Describe(ctx, a.Scope, row)
	p := row.Progress
	d := SagaDetail{
		SagaInstance: summary, Version: row.Version, Erased: p.Erased, Sealed: seal.IsSealed(row.State),
		Steps: base.Convert(p.Steps, func(s tables.SagaStep) SagaStep { return SagaStep{s.Name, s.Status, s.Undos, a.ShowError(s.Error)} }),
		Timers: base.Convert(slices.Sorted(maps.Keys(p.Timers)), func(name string) SagaTimer {
			return SagaTimer{name, p.Timers[name].DueAt.Local(), p.Timers[name].MessageID}
		}),
		Messages: base.Convert(p.Messages, func(m tables.SagaMessage) SagaMessage {
			m.At, m.Note = m.At.Local(), a.ShowError(m.Note) // it may quote a refusal
			return m
		}),
	}
	slices.SortStableFunc(d.Timers, func(x, y SagaTimer) int { return x.DueAt.Compare(y.DueAt) })
	if json.Valid(row.State) && !p.Erased {
		d.State = a.ShowState(row.State)
	}
	return d, err
}

func (a Admin) row(ctx context.Context, s sqldb.Querier, read tables.SagaReader, saga, id string) (tables.Saga, error) {
	row, err := read(ctx, s, tables.SagaRef{Service: a.Config.Service, Saga: saga, ID: id})
	// A participant's guard is in the same table. It holds a payload in base64, which no redaction hook could mask.
	if errors.Is(err, sql.ErrNoRows) || strings.HasPrefix(saga, tables.SagaGuard("")) {
		return tables.Saga{}, base.NotFound("service %s has no instance %q of saga %q: it has not started, or it has expired", a.Config.Service, envelope.Clip(id, envelope.MaxID), envelope.Clip(saga, 120))
	}
	return row, err
}
