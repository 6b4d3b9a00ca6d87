package sagas

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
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

// RetryUndo sends the undo of a stuck step again. The saga's handler does that, so it waits while the service is down.
func (a Admin) RetryUndo(ctx context.Context, saga, id, step string) error {
	return a.unstick(ctx, envelope.SagaRetryUndo, saga, id, step)
}

// MarkUndone says that a stuck step has been undone by hand, so that the instance goes on with its earlier steps.
// An undo that is still on its way to the participant is not withdrawn.
func (a Admin) MarkUndone(ctx context.Context, saga, id, step string) error {
	return a.unstick(ctx, envelope.SagaMarkUndone, saga, id, step)
}

// unstick names the step's last undo in the request. So the request does nothing if the instance has moved on before it is handled.
func (a Admin) unstick(ctx context.Context, event, saga, id, step string) error {
	r := base.Record{Action: event, Target: fmt.Sprintf("saga %s, instance %q, step %s", saga, id, step)}
	return a.Change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		row, err := a.sagaRow(ctx, tx.Querier, saga, id)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(row.Progress.Steps, func(s tables.SagaStep) bool { return s.Name == step })
		if i < 0 {
			return nil, base.NotFound("instance %q of saga %s has no step %q", id, saga, envelope.Clip(step, 120))
		}
		at := row.Progress.Steps[i]
		if at.Status != tables.StepStuck {
			return nil, base.Refuse("step %s of instance %q is %s, and not stuck", step, id, at.Status)
		}
		request := row.Signal(ctx, event, step, at.Undos)
		return []base.Touched{{Topic: request.Topic, ID: request.Message.UUID}}, tables.Queue.Insert(ctx, tx, request)
	})
}
