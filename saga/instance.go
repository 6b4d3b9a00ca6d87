package saga

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
)

// Instance is one saga instance, locked for the function that gets it. Everything that the function does to it
// takes effect if the function returns nil, and the transaction commits. It must not be used after that.
type Instance[S any] struct {
	// State is saved when the function returns.
	State S
	// Tx is the handler's transaction, for the application's writes and for [router.Topic.Publish].
	// On a pgx pool, pgxrouter.TxFrom returns it as a pgx.Tx.
	Tx *sql.Tx

	saga     *Saga[S]
	row      tables.Saga
	progress *tables.SagaProgress // the row's

	newTimers map[string]time.Duration
	oldTimers []string // the ids of their messages
	ending    bool
	mistake   error
	// missed says why a call of Finish or Skip came too late. moved says that another call changed the instance's way.
	missed string
	moved  bool
	// dropped says that the message came after the end, and has no effect.
	dropped bool
}

// ID returns the id that the instance was started with.
func (s *Instance[S]) ID() string { return s.row.ID }

// Reason says why the instance is being undone, or was. Otherwise it is empty.
func (s *Instance[S]) Reason() string { return s.progress.Reason }

// SetTimer makes the timer that was declared with [Saga.OnTimer] fire after d, on the database's clock.
// It replaces the instance's earlier timer of that name. No timer fires after the end.
func (s *Instance[S]) SetTimer(name string, d time.Duration) {
	switch {
	case s.saga.timers[name] == nil:
		s.mistake = fmt.Errorf("saga %s has no timer %q: declare it with OnTimer", s.saga.name, name)
	case s.progress.Ended:
		s.mistake = fmt.Errorf("timer %q would never fire, because the instance has ended", name)
	default:
		s.setTimer(name, d)
	}
}

func (s *Instance[S]) setTimer(name string, d time.Duration) {
	s.CancelTimer(name)
	s.newTimers[name] = max(d, 0)
}

// CancelTimer keeps the timer from firing, even if it is due already. It does nothing if the timer is not set.
func (s *Instance[S]) CancelTimer(name string) {
	if timer, set := s.progress.Timers[name]; set {
		s.oldTimers = append(s.oldTimers, timer.MessageID)
	}
	delete(s.progress.Timers, name)
	delete(s.newTimers, name)
}

// End completes an instance that has no steps. One with steps ends by itself.
func (s *Instance[S]) End() {
	if s.ending = true; len(s.progress.Steps) > 0 {
		s.mistake = errors.New("an instance with steps ends when they are done: call Skip or Undo instead of End")
	}
}

// Undo gives the instance up, for example because the customer has cancelled. The steps that have begun are undone,
// last first, and then it ends. Undo does nothing if that is under way or done. It is a mistake once the instance has completed.
func (s *Instance[S]) Undo(reason string) {
	switch {
	case s.progress.Reason != "":
	case s.progress.Ended:
		s.mistake = fmt.Errorf("the instance %q of saga %s has completed, so Undo cannot undo it: publish what reverses it instead", s.ID(), s.saga.name)
	default:
		s.progress.Reason, s.moved = cmp.Or(envelope.Text(s.saga.db.Redact.Text(reason), maxReason), "no reason was given"), true
	}
}

// change lets fn change an instance whose row tx has locked. Then it moves the steps on, and saves the row.
func (sg *Saga[S]) change(ctx context.Context, tx *sql.Tx, row tables.Saga, fn func(*Instance[S]) error) error {
	wasSealed := seal.IsSealed(row.State)
	sealer := sg.rowSealer(ctx, wasSealed)
	if err := sealer.open(ctx, &row); err != nil {
		return err
	}
	state, unknown, err := sg.state.read(row, wasSealed)
	if err != nil {
		return err
	}
	s := &Instance[S]{State: state, Tx: tx, saga: sg, row: row, newTimers: map[string]time.Duration{}}
	if s.progress = &s.row.Progress; row.Status == "" {
		s.begin(ctx)
	}
	if err := s.carryOutRequest(ctx); err != nil {
		return err
	}
	if err := fn(s); err != nil {
		return err
	}
	if err := s.advance(ctx); err != nil {
		return err
	}
	if asked := s.progress.Request; asked != nil && s.progress.Timers[asked.Name].MessageID != asked.MessageID {
		s.row.DropRequest("another message came first, and cancelled or replaced the timer")
	}
	if s.mistake != nil {
		return middleware.Permanent(s.mistake)
	}
	if err := s.answer(ctx); err != nil {
		return err
	}
	if err := sg.state.write(&s.row, s.State, unknown); err != nil {
		return err
	}
	if err := sealer.close(ctx, &s.row); err != nil {
		return err
	}
	if err := s.saveTimers(ctx); err != nil {
		return err
	}
	return tables.Sagas.Save(ctx, sg.db.On(tx), s.row)
}

func (s *Instance[S]) begin(ctx context.Context) {
	start := envelope.Current(ctx)
	s.progress.Token, s.progress.Starts = envelope.NewID(), map[string]string{}
	s.progress.Correlation = envelope.Clip(cmp.Or(start.Metadata[envelope.Correlation], start.UUID), envelope.MaxID)
	for _, step := range s.saga.steps {
		s.progress.Steps = append(s.progress.Steps, tables.SagaStep{Name: step.name, Status: tables.StepWaiting, Wait: step.publish == nil})
	}
}

// end may come twice, if a late success was undone after the first end.
func (s *Instance[S]) end(ctx context.Context, status string, fn func(context.Context, *Instance[S]) error) error {
	first := !s.progress.Ended
	s.row.Status, s.row.EndedAt, s.progress.Ended = status, s.row.Now, true
	clear(s.newTimers)
	for name := range s.progress.Timers {
		s.CancelTimer(name)
	}
	if first && fn != nil {
		return fn(ctx, s)
	}
	return nil
}

// saveTimers comes after the application's code, because queue rows are locked after the application's.
func (s *Instance[S]) saveTimers(ctx context.Context) error {
	sg, tx := s.saga, s.saga.db.On(s.Tx)
	queue := tables.HandlerQueue(sg.service, sg.name)
	for _, id := range s.oldTimers {
		// A row that has been claimed stays. It is dropped when it runs, because the instance no longer names it.
		if _, _, err := tables.Queue.Cancel(ctx, tx, queue, sg.topic(), id); err != nil {
			return err
		}
	}
	if len(s.newTimers) == 0 {
		return nil
	}
	if s.progress.Timers == nil {
		s.progress.Timers = map[string]tables.SagaTimer{}
	}
	var rows []tables.Row
	for _, name := range slices.Sorted(maps.Keys(s.newTimers)) {
		row := s.row.Signal(ctx, envelope.SagaTimer, name, 0)
		row.After, row.Reason = s.newTimers[name], tables.ReasonTimer
		s.progress.Timers[name] = tables.SagaTimer{MessageID: row.Message.UUID, DueAt: s.row.Now.Add(row.After).UTC()}
		rows = append(rows, row)
	}
	return tx.Do(ctx, tables.Queue.InsertQuery(rows...))
}

// received notes the message that is being handled, for operators.
func (s *Instance[S]) received(ctx context.Context, topic, note string) {
	msg := envelope.Current(ctx)
	s.progress.NoteKey(msg.Metadata[envelope.Key])
	s.row.Note(topic, msg.UUID, note)
}
