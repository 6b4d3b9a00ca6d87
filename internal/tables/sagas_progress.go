package tables

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// ReasonTimer is the reason of a queue row that is a saga's timer.
const ReasonTimer = "timer"

// SagaProgress is what Millrace knows about a saga instance, beside the application's state. It is stored as JSON.
type SagaProgress struct {
	// Token is that of [envelope.Call].
	Token string `json:"token,omitempty"`
	// Starts has a digest of the message that each starting handler has taken.
	Starts map[string]string `json:"starts,omitempty"`
	// SealedStarts replaces Starts if the state is sealed, because a short secret can be guessed from its digest.
	// It is not part of the state, because it must outlast an erasure.
	SealedStarts []byte `json:"sealed_starts,omitempty"`
	// Steps are fixed at the start, so a deploy does not change the way of an instance.
	Steps  []SagaStep           `json:"steps,omitempty"`
	Timers map[string]SagaTimer `json:"timers,omitempty"`
	// Reason says why the steps are undone. It is empty while they go forward.
	Reason string `json:"reason,omitempty"`
	// Ended stays set when a late success has to be undone after the end.
	Ended bool `json:"ended,omitempty"`
	// Keys has digests of the keys of the messages that the instance has taken: see [SagaProgress.NoteKey].
	Keys []string `json:"keys,omitempty"`
	// Erased says that an operator has erased the state, so nothing may be made from it.
	Erased bool `json:"erased,omitempty"`
	// Askers get their answers at the end.
	Askers []SagaAsker `json:"askers,omitempty"`
	// Correlation is that of the message which started the instance.
	Correlation string `json:"correlation,omitempty"`
	// Request is what an operator has asked for, until that is carried out.
	Request *SagaRequest `json:"request,omitempty"`
	// Messages are the last few, oldest first.
	Messages []SagaMessage `json:"messages,omitempty"`
}

// The statuses of a step.
const (
	StepWaiting = "waiting"
	StepSkipped = "skipped"
	StepRunning = "running"
	StepDone    = "done"
	StepRefused = "refused"
	StepUndoing = "undoing"
	StepStuck   = "stuck"
	StepUndone  = "undone"
)

// SagaStep is one step of one instance.
type SagaStep struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	// Wait says that the step has no command and no undo.
	Wait bool `json:"wait,omitempty"`
	// WasDone says that the participant has reported success, in time or not.
	WasDone bool `json:"was_done,omitempty"`
	// Undos counts the undos that were sent. The first Outdated of them were sent before a late success, so their replies prove nothing.
	Undos    int `json:"undos,omitempty"`
	Outdated int `json:"outdated,omitempty"`
	// Error says why the step is stuck.
	Error string `json:"error,omitempty"`
}

// DeadlinePrefix begins the name of a step's timer. No declared timer has a space in its name.
const DeadlinePrefix = "deadline of "

// SagaTimer is a timer that is set. Only the message with this id fires it.
type SagaTimer struct {
	MessageID string    `json:"message_id"`
	DueAt     time.Time `json:"due_at"`
}

// NoteSent begins the note of a command or an undo. NoteRefused comes before the reason in the note of a refusal.
const (
	NoteSent    = "sent the "
	NoteRefused = "was refused: "
)

// SagaMessage is a message that an instance has received or sent.
type SagaMessage struct {
	At    time.Time `json:"at"`
	Topic string    `json:"topic"`
	ID    string    `json:"id"`
	// Note says what the message meant, in words.
	Note string `json:"note"`
}

// keptMessages bounds [SagaProgress.Messages].
const keptMessages = 50

// Note adds a message to those that operators see.
func (r *Saga) Note(topic, id, note string) {
	all := append(r.Progress.Messages, SagaMessage{At: r.Now.UTC(), Topic: topic, ID: id, Note: note}) //nolint:gocritic // stored below
	r.Progress.Messages = all[max(0, len(all)-keptMessages):]
}

// Current returns the step that the instance waits for, or the zero step. A stuck one comes first.
func (p SagaProgress) Current() SagaStep {
	for _, status := range []string{StepStuck, StepUndoing, StepRunning} {
		for _, step := range slices.Backward(p.Steps) {
			if step.Status == status {
				return step
			}
		}
	}
	return SagaStep{}
}

func (p SagaProgress) encode() ([]byte, error) { return json.Marshal(p) }

// Scan implements [sql.Scanner].
func (p *SagaProgress) Scan(value any) error {
	var stored sql.Null[[]byte]
	if err := stored.Scan(value); err != nil || len(stored.V) == 0 {
		return err
	}
	if err := json.Unmarshal(stored.V, p); err != nil {
		return fmt.Errorf("the stored progress of a saga instance is corrupt: %w", err)
	}
	return nil
}

// Signal returns a queue row that tells the instance of an event. It goes straight to the saga's own handler,
// so it needs no transport, and no other service sees it.
func (r Saga) Signal(ctx context.Context, event, name string, undo int) Row {
	msg := message.NewMessage("", nil)
	msg.Metadata[envelope.SagaEvent] = event
	msg.Metadata[envelope.SagaCall] = envelope.Call{ID: r.ID, Token: r.Progress.Token, Name: name, Undo: undo}.String()
	return NewRow(HandlerQueue(r.Service, r.Saga), envelope.SagaTopic(r.Service, r.Saga), envelope.Stamp(ctx, msg))
}
