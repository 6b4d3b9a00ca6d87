// Package sagas shows the instances of sagas, and helps them on.
package sagas

import (
	"cmp"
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

var (
	openSagaStatuses = []SagaStatus{SagaRunning, SagaUndoing, SagaStuck}
	allSagaStatuses  = slices.Concat(openSagaStatuses, []SagaStatus{SagaCompleted, SagaUndone})
)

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
}

func (a Admin) sagaInstanceOf(row tables.Saga) SagaInstance {
	step := row.Progress.Current()
	return SagaInstance{
		Saga: row.Saga, ID: row.ID, Status: SagaStatus(row.Status), Step: step.Name, Reason: a.ShowError(row.Progress.Reason), Error: a.ShowError(step.Error),
		StartedAt: row.CreatedAt, UpdatedAt: row.UpdatedAt,
	}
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
}

// Sagas lists instances, last changed first. An instance that changes between two pages moves to the first page.
// The cost depends on the page and on the number of sagas, and not on the number of instances.
func (a Admin) Sagas(ctx context.Context, f SagaFilter) (page base.Page[SagaInstance], err error) {
	statuses, limit := allSagaStatuses, min(base.PageSize(f.Limit), math.MaxInt32)
	switch {
	case slices.Contains(allSagaStatuses, f.Status):
		statuses = []SagaStatus{f.Status}
	case f.Status != "":
		return page, base.Refuse("%q is not the status of a saga: use one of %s", envelope.Clip(string(f.Status), 40), allSagaStatuses)
	case f.Idle > 0:
		statuses = openSagaStatuses
	}
	after, err := base.PlaceAfter[sagaPlace](f.After)
	if f.After == "" && f.Idle > 0 {
		var now time.Time
		now, err = a.DB.Now(ctx)
		after.At = now.Add(time.Microsecond - f.Idle).UnixMicro()
	}
	if err != nil {
		return page, err
	}
	before := time.UnixMicro(cmp.Or(after.At, math.MaxInt64/2))
	names, err := tables.Sagas.Names(ctx, a.DB.Pool(), a.Config.Service)
	if err != nil {
		return page, fmt.Errorf("list sagas: %w", err)
	}
	if only := base.Meant(f.Saga, slices.Clone(names)); only != "" {
		names = slices.DeleteFunc(names, func(name string) bool { return name != only })
	}
	if f.ID != "" {
		found, err := a.sagasWithID(ctx, names, f.ID)
		page.Items = slices.DeleteFunc(found, func(s SagaInstance) bool { return !slices.Contains(statuses, s.Status) || !s.UpdatedAt.Before(before) })
		return page, err
	}

	// The index gives each saga and status in order, so the page is a merge of their first rows.
	var found []tables.Saga
	for _, name := range names {
		first := tables.SagaPage{Service: a.Config.Service, Saga: name, Before: before, BeforeID: string(after.ID), Limit: limit + 1}
		if name < after.Saga {
			first.BeforeID += "\x00" // its instance with the very same id comes later in the order
		}
		for _, status := range statuses {
			first.Status = string(status)
			rows, err := tables.Sagas.List(ctx, a.DB.Pool(), first)
			if err != nil {
				return page, fmt.Errorf("list sagas: %w", err)
			}
			found = append(found, rows...)
		}
	}
	slices.SortFunc(found, func(x, y tables.Saga) int {
		return cmp.Or(y.UpdatedAt.Compare(x.UpdatedAt), cmp.Compare(y.ID, x.ID), cmp.Compare(y.Saga, x.Saga))
	})
	found, page.Next = base.Cut(found, limit, func(s tables.Saga) sagaPlace { return sagaPlace{s.UpdatedAt.UnixMicro(), s.Saga, []byte(s.ID)} })
	page.Items = base.Convert(found, a.sagaInstanceOf)
	return page, nil
}

// sagaPlace is a place in the list of instances. Its ID is bytes, so that it survives JSON.
type sagaPlace struct {
	At   int64
	Saga string
	ID   []byte
}

// sagasWithID finds at most one instance of each saga, so it needs no paging.
func (a Admin) sagasWithID(ctx context.Context, names []string, id string) ([]SagaInstance, error) {
	found := []SagaInstance{}
	for _, name := range names {
		if row, err := a.sagaRow(ctx, a.DB.Pool(), name, id); err == nil {
			found = append(found, a.sagaInstanceOf(row))
		} else if !errors.Is(err, base.ErrNotFound) {
			return nil, fmt.Errorf("list sagas: %w", err)
		}
	}
	if bare := strings.TrimSpace(id); len(found) == 0 && bare != id {
		return a.sagasWithID(ctx, names, bare)
	}
	return found, nil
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
type SagaMessage struct {
	At    time.Time `json:"at"`
	Topic string    `json:"topic"`
	ID    string    `json:"id"`
	// Note says what the message meant, in words.
	Note string `json:"note"`
}

// Saga returns one instance.
func (a Admin) Saga(ctx context.Context, saga, id string) (SagaDetail, error) {
	row, err := a.sagaRow(ctx, a.DB.Pool(), saga, id)
	if err != nil {
		return SagaDetail{}, err
	}
	p := row.Progress
	d := SagaDetail{
		SagaInstance: a.sagaInstanceOf(row), Version: row.Version, Erased: p.Erased, Sealed: seal.IsSealed(row.State),
		Steps: base.Convert(p.Steps, func(s tables.SagaStep) SagaStep { return SagaStep{s.Name, s.Status, s.Undos, a.ShowError(s.Error)} }),
		Timers: base.Convert(slices.Sorted(maps.Keys(p.Timers)), func(name string) SagaTimer {
			return SagaTimer{name, p.Timers[name].DueAt.Local(), p.Timers[name].MessageID}
		}),
		Messages: base.Convert(p.Messages, func(m tables.SagaMessage) SagaMessage {
			m.At, m.Note = m.At.Local(), a.ShowError(m.Note) // it may quote a refusal
			return SagaMessage(m)
		}),
	}
	slices.SortStableFunc(d.Timers, func(x, y SagaTimer) int { return x.DueAt.Compare(y.DueAt) })
	if json.Valid(row.State) && !p.Erased {
		d.State = a.ShowState(row.State)
	}
	return d, nil
}

func (a Admin) sagaRow(ctx context.Context, s sqldb.Querier, saga, id string) (tables.Saga, error) {
	row, err := tables.Sagas.Get(ctx, s, tables.SagaRef{Service: a.Config.Service, Saga: saga, ID: id})
	// A participant's guard is in the same table. It holds a payload in base64, which no redaction hook could mask.
	if errors.Is(err, sql.ErrNoRows) || strings.HasPrefix(saga, tables.SagaGuard("")) {
		return tables.Saga{}, base.NotFound("service %s has no instance %q of saga %q: it has not started, or it has expired", a.Config.Service, envelope.Clip(id, envelope.MaxID), envelope.Clip(saga, 120))
	}
	return row, err
}
