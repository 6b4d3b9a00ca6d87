package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// A foundInstance is a saga instance that an erasure covers.
type foundInstance struct {
	tables.Saga
	at *place
	// messages are those of its messages that the erasure covers too.
	messages []*foundMessage
}

// findInstances finds those that have the key as their id, or have taken one of the messages. No index serves that, so it reads them all.
func (e *eraser) findInstances(ctx context.Context) (err error) {
	seen := map[string]bool{} // by token, because services can share a database, and two databases can have the same ids
	for _, p := range e.places {
		if p.sagaServices, err = tables.Sagas.Services(ctx, p.DB.Pool()); err != nil {
			return err
		}
		for _, service := range p.sagaServices {
			err := tables.Sagas.Each(ctx, p.DB.Pool(), service, func(row tables.Saga) {
				if !seen[row.Progress.Token] && e.coversInstance(row) {
					seen[row.Progress.Token], e.instances = true, append(e.instances, foundInstance{Saga: row, at: p})
				}
			})
			if err != nil {
				return err
			}
		}
	}
	// An instance can take the messages of many keys. Unless it is the key's own, only those that it made from its state go with it.
	for i := range e.instances {
		in := &e.instances[i]
		for _, m := range in.Progress.Messages {
			if in.ID == e.Key || in.Owns(m) || e.covers(m) {
				in.messages = append(in.messages, e.add(base.Touched{Topic: m.Topic, ID: m.ID}, ""))
			}
		}
	}
	return nil
}

// coversInstance goes by the instance's own list of keys where it can, because a message of another key may have the same id.
func (e *eraser) coversInstance(row tables.Saga) bool {
	if e.Key != "" && (row.ID == e.Key || row.Progress.HasKey(e.Key)) {
		return true
	}
	return (e.Key == "" || !row.Progress.HasAllKeys()) && slices.ContainsFunc(row.Progress.Messages, e.covers)
}

func (e *eraser) covers(m tables.SagaMessage) bool {
	return e.messages[base.Touched{Topic: m.Topic, ID: m.ID}] != nil
}

// eraseInstances leaves the messages of an instance that it leaves. The instance may need a resend, and the next erasure finds it through them.
func (e *eraser) eraseInstances(ctx context.Context) error {
	awaited := e.awaited()
	for _, in := range e.instances {
		item := ErasureItem{Saga: in.Saga.Saga, ID: in.ID, Note: in.whyUnfinished(awaited)}
		if item.Note == "" && !e.DryRun {
			if err := e.eraseInstance(ctx, in); errors.Is(err, tables.ErrSagaGoesOn) {
				item.Note = "a late reply has to be undone"
			} else if err != nil {
				return err
			}
		}
		if item.Note != "" {
			e.Left = append(e.Left, item)
			for _, m := range in.messages {
				if m.needsErasing() {
					m.left = cmp.Or(m.left, fmt.Sprintf("it belongs to instance %q of saga %s", item.ID, item.Saga))
				}
			}
		} else if in.HasContent() {
			e.Erased = append(e.Erased, item)
		}
	}
	return nil
}

// awaited finds the handlers that will still get an unfinished message. It maps the queue of each to the id of one such message.
func (e *eraser) awaited() map[string]string {
	ids := map[string]string{}
	for _, m := range e.order {
		if !slices.ContainsFunc(m.remains, (*tables.Remains).Waits) {
			continue
		}
		for i, p := range e.places {
			for _, sub := range p.subs {
				if sub.Topic == m.Topic && !slices.Contains(m.remains[i].DoneAt, sub.Queue) {
					ids[sub.Queue] = m.ID
				}
			}
		}
	}
	return ids
}

// whyUnfinished returns "" if nothing can need the instance's state any more.
func (in foundInstance) whyUnfinished(awaited map[string]string) string {
	if in.EndedAt.IsZero() {
		return "it is " + in.Status
	}
	for _, m := range in.messages {
		if slices.ContainsFunc(m.remains, (*tables.Remains).Waits) {
			return fmt.Sprintf("its message %q is unfinished", m.ID)
		}
	}
	// Only the saga's code knows which instance a message is for. If it is this one, AfterEnd or a late undo needs the state.
	for _, sub := range in.at.subs {
		ofSaga := sub.Service == in.Service && strings.HasPrefix(sub.Handler+".", in.Saga.Saga+".")
		if id, waits := awaited[sub.Queue]; waits && ofSaga && !in.Progress.Erased {
			return fmt.Sprintf("the unfinished message %q may be for it", id)
		}
	}
	return ""
}

func (e *eraser) eraseInstance(ctx context.Context, in foundInstance) error {
	err := in.at.Change(ctx, &in.at.record, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		if erased, err := tables.Sagas.Erase(ctx, tx, in.SagaRef); err != nil || erased {
			return nil, err
		}
		return nil, base.ErrAlreadyDone
	})
	if err != nil || len(in.Progress.Steps) == 0 {
		return err
	}
	for _, p := range e.places {
		for _, participant := range p.sagaServices {
			err := p.DB.Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
				return tables.Sagas.EraseGuards(ctx, s, participant, in.Progress)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
