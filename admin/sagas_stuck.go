package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// SagaCounts counts the instances of a saga that have not ended.
type SagaCounts struct {
	Saga    string `json:"saga"`
	Running int64  `json:"running"`
	Undoing int64  `json:"undoing"`
	Stuck   int64  `json:"stuck"`
	// LastError is that of the stuck instance which changed last.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}

func (a *Admin) tallySagas(ctx context.Context, t *tally) error {
	names, err := tables.Sagas.Names(ctx, a.db.Pool(), a.cfg.Service)
	if err != nil {
		return err
	}
	t.Sagas = make([]SagaCounts, len(names))
	for i, name := range names {
		c := &t.Sagas[i]
		c.Saga = name
		counts := map[SagaStatus]*int64{SagaStuck: &c.Stuck}
		if t.countRest {
			counts[SagaRunning], counts[SagaUndoing] = &c.Running, &c.Undoing
		}
		for status, count := range counts {
			if *count, err = tables.Sagas.Count(ctx, a.db.Pool(), a.cfg.Service, name, string(status)); err != nil {
				return err
			}
		}
		if c.Stuck == 0 {
			continue
		}
		page, err := a.Sagas(ctx, SagaFilter{Saga: name, Status: SagaStuck, Limit: 1})
		if err != nil {
			return err
		}
		for _, last := range page.Items {
			c.LastError, c.LastErrorAt = fmt.Sprintf("instance %q, step %s: %s", last.ID, last.Step, last.Error), last.UpdatedAt
		}
	}
	return nil
}

// RetryUndo sends the undo of a stuck step again. The saga's handler does that, so it waits while the service is down.
func (a *Admin) RetryUndo(ctx context.Context, saga, id, step string) error {
	return a.unstick(ctx, envelope.SagaRetryUndo, saga, id, step)
}

// MarkUndone says that a stuck step has been undone by hand, so that the instance goes on with its earlier steps.
// An undo that is still on its way to the participant is not withdrawn.
func (a *Admin) MarkUndone(ctx context.Context, saga, id, step string) error {
	return a.unstick(ctx, envelope.SagaMarkUndone, saga, id, step)
}

// unstick names the step's last undo in the request. So the request does nothing if the instance has moved on before it is handled.
func (a *Admin) unstick(ctx context.Context, event, saga, id, step string) error {
	r := record{action: event, target: fmt.Sprintf("saga %s, instance %q, step %s", saga, id, step)}
	return a.change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]touched, error) {
		row, err := a.sagaRow(ctx, tx.Querier, saga, id)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(row.Progress.Steps, func(s tables.SagaStep) bool { return s.Name == step })
		if i < 0 {
			return nil, notFound("instance %q of saga %s has no step %q", id, saga, envelope.Clip(step, 120))
		}
		at := row.Progress.Steps[i]
		if at.Status != tables.StepStuck {
			return nil, refuse("step %s of instance %q is %s, and not stuck", step, id, at.Status)
		}
		request := row.Signal(ctx, event, step, at.Undos)
		return []touched{{Topic: request.Topic, ID: request.Message.UUID}}, tables.Queue.Insert(ctx, tx, request)
	})
}
