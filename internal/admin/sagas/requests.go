package sagas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// SagaAction is what an operator can ask of an instance.
type SagaAction string

// The actions.
const (
	SagaGiveUp     SagaAction = envelope.SagaGiveUp     // undo a running instance's steps, and end it
	SagaFireTimer  SagaAction = envelope.SagaFireTimer  // make a timer, or the deadline of a step, due now
	SagaRetryUndo  SagaAction = envelope.SagaRetryUndo  // send the undo of a stuck step again
	SagaMarkUndone SagaAction = envelope.SagaMarkUndone // take a stuck step as undone; an undo that is on its way is not withdrawn
)

// SagaRequest asks the saga's own handler for an action, so it waits while that is paused or down.
type SagaRequest struct {
	Action SagaAction
	// Name is the timer to fire. For another action it is the step at which the instance must be, unless it is empty.
	Name string
	// Seen, unless it is zero, refuses an instance that has changed after that time. So a request that is repeated late does nothing.
	Seen time.Time
}

// String says what is asked, such as "retry the undo of charge".
func (r SagaRequest) String() string {
	return tables.SagaRequest{Action: string(r.Action), Name: r.Name}.Words()
}

// fit names the step if the request does not, and refuses a request that cannot count.
func (r *SagaRequest) fit(ctx context.Context, s sqldb.Querier, row tables.Saga) error {
	refuse := func(format string, args ...any) error {
		return base.Refuse("instance %q of saga %s %w", row.ID, row.Saga, fmt.Errorf(format, args...))
	}
	step, earlier := row.Progress.Current().Name, row.Progress.Request
	busy, err := tables.Sagas.RequestWaits(ctx, s, row)
	r.Name = cmp.Or(r.Name, step)
	switch fires := r.Action == SagaFireTimer; {
	case busy && earlier.Action == string(r.Action) && earlier.Name == r.Name:
		return refuse("has this request from %s: %w", earlier.By, base.ErrAlreadyDone)
	case busy:
		return refuse("has a request from %s to %s, which still waits", earlier.By, earlier.Words())
	case fires && row.Progress.Timers[r.Name].MessageID == "":
		return refuse("has no timer %.120q: it has %q", r.Name, slices.Sorted(maps.Keys(row.Progress.Timers)))
	case r.Action == SagaGiveUp && row.Status != tables.SagaRunning:
		return refuse("is %s, and not running", row.Status)
	case !fires && r.Action != SagaGiveUp && row.Status != tables.SagaStuck:
		return refuse("is %s, and not stuck", row.Status)
	case !fires && r.Name != step:
		return refuse("is at step %q, and not at %.120q", step, r.Name)
	case !r.Seen.IsZero() && row.UpdatedAt.After(r.Seen):
		return refuse("has changed meanwhile: look at it again")
	}
	return err
}

// AskSaga makes a request of one instance, which takes one at a time. While that waits, the same request changes nothing,
// and another is [ErrRefused]. So is one that does not fit the instance. A request that has failed can be replaced.
func (a Admin) AskSaga(ctx context.Context, saga, id string, r SagaRequest) error {
	record := base.Record{Action: string(r.Action)}
	return a.Change(ctx, &record, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		request, err := Ask(ctx, a.Scope, tx, saga, id, &r)
		record.Target = strings.TrimSuffix(fmt.Sprintf("saga %s, instance %q, %s", saga, id, r.Name), ", ")
		return []base.Touched{request}, err
	})
}

// RetryUndo is [Admin.AskSaga] with [SagaRetryUndo].
func (a Admin) RetryUndo(ctx context.Context, saga, id, step string) error {
	return a.AskSaga(ctx, saga, id, SagaRequest{Action: SagaRetryUndo, Name: step})
}

// MarkUndone is [Admin.AskSaga] with [SagaMarkUndone].
func (a Admin) MarkUndone(ctx context.Context, saga, id, step string) error {
	return a.AskSaga(ctx, saga, id, SagaRequest{Action: SagaMarkUndone, Name: step})
}

// Ask stores the request under the instance's lock, so a handler that is running comes wholly before it or after it.
func Ask(ctx context.Context, a *base.Scope, tx *sqldb.Tx, saga, id string, r *SagaRequest) (base.Touched, error) {
	row, err := Admin{a}.row(ctx, tx.Querier, tables.Sagas.Lock, saga, id)
	if err = cmp.Or(r.check(), err); err == nil {
		err = r.fit(ctx, tx.Querier, row)
	}
	if err != nil {
		return base.Touched{}, err
	}
	return tables.Sagas.Ask(ctx, tx, row, tables.SagaRequest{Action: string(r.Action), Name: r.Name, By: envelope.Text(a.Actor, 200)})
}

func (r SagaRequest) check() error {
	if !tables.IsSagaRequest(string(r.Action)) {
		return base.Refuse("%.40q is no action on a saga", r.Action)
	} else if r.Action == SagaFireTimer && r.Name == "" {
		return base.Refuse(`name the timer to fire, such as "deadline of payment"`)
	}
	return nil
}

// maxChosen keeps the list of a job within one row.
const maxChosen = 50_000

// Choose returns the instances of one saga that match the filter and fit the request, and the result of a dry run.
func Choose(ctx context.Context, a *base.Scope, f SagaFilter, r SagaRequest) (list tables.SagaList, dry base.Result, err error) {
	if strings.TrimSpace(f.Saga) == "" {
		return list, dry, base.Refuse("name the saga whose instances are meant")
	}
	f.Limit, f.open, list.Name, err = 1000, f.ID == "", r.Name, r.check()
	steps, notes, example := map[string]int{}, []string{}, ""
	for more := true; more && err == nil; more = f.After != "" {
		var rows []tables.Saga
		rows, f.After, err = Admin{a}.list(ctx, f)
		for _, row := range rows {
			if unfit := new(r).fit(ctx, a.DB.Pool(), row); errors.Is(unfit, base.ErrRefused) && f.ID == "" {
				example = cmp.Or(example, ": for example, "+unfit.Error())
				continue
			} else if unfit != nil {
				return list, dry, unfit
			} else if len(list.IDs) == maxChosen {
				f.After, notes = "", []string{"more match than one job takes, so start another after it"}
				break
			}
			list.Saga, list.IDs, dry.Through = row.Saga, append(list.IDs, []byte(row.ID)), max(dry.Through, row.UpdatedAt.UnixMicro())
			steps[strings.TrimSuffix(row.Status+" at step "+row.Progress.Current().Name, " at step ")]++
		}
	}
	if err == nil && len(list.IDs) == 0 {
		err = base.Refuse("no instance of saga %.120q matches and can be asked to %.200s%s", f.Saga, r, example)
	}
	for _, step := range slices.Sorted(maps.Keys(steps)) {
		notes = append(notes, fmt.Sprint(steps[step], " ", step))
	}
	list.Seen, dry.Matched, dry.Note = time.UnixMicro(dry.Through), len(list.IDs), strings.Join(notes, "; ")
	return list, dry, err
}
