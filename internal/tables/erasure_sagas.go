package tables

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// ErrSagaGoesOn means that an instance cannot be erased, because it has not ended.
var ErrSagaGoesOn = errors.New("the saga instance has not ended")

// Services returns those that have an instance or a guard. It reads one index entry for each.
func (sagas) Services(ctx context.Context, s sqldb.Querier) ([]string, error) {
	return servicesIn(ctx, s, "millrace_sagas")
}

// Each calls found for every instance of the service's sagas, without its state.
func (t sagas) Each(ctx context.Context, s sqldb.Querier, service string, found func(Saga)) error {
	names, err := t.Names(ctx, s, service)
	instances := walk[[]byte]{table: "millrace_sagas", columns: sagaColumns, within: "service = $1 AND saga = $2 AND ", by: "id"}
	for i := 0; i < len(names) && err == nil; i++ {
		err = instances.each(ctx, s, sqldb.Q("1 = 1", service, names[i]), func(rows *sql.Rows) error {
			var r Saga
			err := r.scan(rows)
			found(r)
			return err
		})
	}
	return err
}

// maxSagaKeys bounds [SagaProgress.Keys].
const maxSagaKeys = 50

// NoteKey lets an erasure of the key find the instance, which outlives the history of its messages.
func (p *SagaProgress) NoteKey(key string) {
	if key != "" && len(p.Keys) < maxSagaKeys && !p.HasKey(key) {
		p.Keys = append(p.Keys, keyDigest(key))
	}
}

// HasKey reports whether [SagaProgress.NoteKey] has noted the key.
func (p SagaProgress) HasKey(key string) bool { return slices.Contains(p.Keys, keyDigest(key)) }

// HasAllKeys is false if the instance may have taken more keys than [SagaProgress.NoteKey] notes.
func (p SagaProgress) HasAllKeys() bool { return len(p.Keys) < maxSagaKeys }

// Owns reports whether the message exists only for the instance: a command, an undo, a reply, a timer or an operator's request.
func (r Saga) Owns(m SagaMessage) bool { return r.onOwnTopic(m) || strings.HasPrefix(m.Note, NoteSent) }

func (r Saga) onOwnTopic(m SagaMessage) bool { return m.Topic == envelope.SagaTopic(r.Service, r.Saga) }

// HasContent reports whether [sagas.Erase] would change the instance. A reply can come after an erasure, and be noted.
func (r Saga) HasContent() bool {
	return !r.Progress.Erased || slices.ContainsFunc(r.Progress.Messages, func(m SagaMessage) bool { return r.onOwnTopic(m) && m.Note != ErasedText })
}

// Erase removes the state and the reasons of an instance that has ended, and reports whether it had any.
// The row stays until it expires, so that a repeated start is still dropped.
func (t sagas) Erase(ctx context.Context, tx *sqldb.Tx, ref SagaRef) (bool, error) {
	r, err := t.Lock(ctx, tx.Querier, ref)
	switch {
	case errors.Is(err, sql.ErrNoRows): // it has just expired
		return false, nil
	case err != nil || !r.HasContent():
		return false, err
	case r.EndedAt.IsZero():
		return false, ErrSagaGoesOn
	}
	p := &r.Progress
	if p.Erased, p.Correlation = true, ""; p.Reason != "" { // an empty one would make an undone instance go forward
		p.Reason = ErasedText
	}
	for i := range p.Steps {
		p.Steps[i].Error = ""
	}
	for i, m := range p.Messages {
		if r.onOwnTopic(m) { // the note of a reply quotes the participant
			p.Messages[i].Note = ErasedText
		}
	}
	progress, err := p.encode()
	if err != nil {
		return false, err
	}
	return true, tx.Do(ctx, ref.query("UPDATE millrace_sagas SET state = $4, progress = $5"+whereSaga, []byte{}, progress))
}

// EraseGuards removes the commands that the participant has kept for an instance. Each guard keeps its status.
func (sagas) EraseGuards(ctx context.Context, s sqldb.Querier, participant string, of SagaProgress) error {
	var queries []sqldb.Query
	for _, step := range of.Steps {
		guard := SagaRef{Service: participant, Saga: SagaGuard(step.Name), ID: of.Token}
		queries = append(queries, guard.query("UPDATE millrace_sagas SET state = $4"+whereSaga, []byte{}))
	}
	return s.Do(ctx, queries...)
}
