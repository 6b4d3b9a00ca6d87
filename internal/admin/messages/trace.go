// Package messages says where messages are, and cancels or decides those that are not sent yet.
package messages

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// Fleet is its part of the public Fleet.
type Fleet struct{ *fleet.Fleet }

// State says where a message is.
type State string

// The states.
const (
	Scheduled     State = "scheduled"      // in the outbox, and not due yet
	Prepared      State = "prepared"       // waiting for its decision
	Sending       State = "sending"        // in the outbox, and due
	SendFailed    State = "send failed"    // still in the outbox after a try
	Sent          State = "sent"           // taken by the transport, and not known to be handled
	Running       State = "running"        // in a handler, for long or with progress
	Cancelled     State = "cancelled"      // by an operator, before it was sent or at a handler
	Consumed      State = "consumed"       // handled
	ConsumeFailed State = "consume failed" // waiting for a later attempt
	Postponed     State = "postponed"      // waiting for another try, at no cost in attempts
	Dead          State = "dead"           // an open poison entry
	Compensated   State = "compensated"    // undone by the handler's compensation
	Discarded     State = "discarded"      // its poison entry was given up
	RolledBack    State = "rolled back"    // prepared, and never to be sent
	Erased        State = "erased"         // finished, and no copy is left: see [Admin.Erase]
	Skipped       State = "skipped"        // a handler's only: it does not take the message's tag
)

// Log is the story of one message, from its commit to each handler in this database.
type Log struct {
	ID    string `json:"id"`
	Topic string `json:"topic"`
	Key   string `json:"key,omitempty"`
	// State is that of the handler which most needs attention, once the message has been sent.
	State State `json:"state"`
	// Note explains the state of an unsent or erased message.
	Note string `json:"note,omitempty"`
	// BlockedBy is the id of the message that it waits behind in the outbox.
	BlockedBy string `json:"blocked_by,omitempty"`
	// Paused says that it is in the outbox, and that forwarding is paused.
	Paused bool    `json:"paused,omitempty"`
	Can    Choices `json:"can"`
	// Unsent are the messages in this service's outbox that have the id. A cancel deletes them all.
	Unsent []Waiting `json:"unsent,omitempty"`
	// PreparedAt is set for a prepared message. That has no CommittedAt until it is committed.
	PreparedAt time.Time `json:"prepared_at,omitzero"`
	// Service published it. That is unknown for a message that came from another
	// database, or has left the history.
	Service string `json:"service,omitempty"`
	// CommittedAt is when its transaction wrote it, and SentAt when the transport first confirmed it.
	CommittedAt time.Time `json:"committed_at,omitzero"`
	DueAt       time.Time `json:"due_at,omitzero"`
	SentAt      time.Time `json:"sent_at,omitzero"`
	// ErasedAt is when an operator last erased it.
	ErasedAt time.Time `json:"erased_at,omitzero"`
	// Failures are its failed sends and checks, and the entries that they led to.
	Failures

	Handlers []Outcome `json:"handlers"`
	// Actions are what operators did to it, and what decided a prepared message, oldest first.
	Actions []Action `json:"actions"`

	// CausedBy is the message whose handler published this one, and Correlation the first of that chain.
	CausedBy    string `json:"caused_by,omitempty"`
	Correlation string `json:"correlation,omitempty"`
	// Caused lists up to 100 messages that its handlers published. If there are more, pass MoreCaused to [Admin.Caused].
	Caused     []Summary `json:"caused"`
	MoreCaused string    `json:"more_caused,omitempty"`
	// Message is nil if no copy is left.
	Message *base.Message `json:"message"`
	// Corrections are the payloads that replays used instead of the message's own, oldest first.
	Corrections []Correction `json:"corrections,omitempty"`
}

// Correction is the payload with which an operator replayed a poison entry.
type Correction struct {
	Service string    `json:"service"`
	Entry   int64     `json:"entry"`
	Handler string    `json:"handler"`
	Payload base.Text `json:"payload"`
}

// Choices says what this service's operator can do with a message now.
type Choices struct {
	// Cancel is set until the forwarder has taken the message, or it has a place in its key's order: see [Admin.Cancel].
	Cancel bool `json:"cancel"`
	// Settle is set for an undecided prepared message: see [Admin.Settle].
	Settle bool `json:"settle"`
	// Resolve is set for any other message with an open poison entry: see [Admin.Replay] and [Admin.Discard].
	Resolve bool `json:"resolve"`
}

// Outcome is what became of a message at one handler.
type Outcome struct {
	Service string `json:"service"`
	Handler string `json:"handler"`
	State   State  `json:"state"`
	Note    string `json:"note,omitempty"`
	// BlockedBy is the id of the earlier message of its key that it waits for.
	BlockedBy string `json:"blocked_by,omitempty"`
	// Paused says that it waits until an operator resumes the handler.
	Paused bool `json:"paused,omitempty"`
	// At is when it reached that state, if known, and NextAt when it is tried again.
	At     time.Time `json:"at,omitzero"`
	NextAt time.Time `json:"next_at,omitzero"`
	// Run is set while the state is [Running].
	Run *base.Run `json:"run,omitempty"`
	// CanCancel says that [Admin.CancelRun] would take it, and Cancelling that it has, and that the result is not known yet.
	CanCancel  bool `json:"can_cancel"`
	Cancelling bool `json:"cancelling"`
	Failures

	keeps string // why it must not be cancelled
}

// Failures lists what went wrong, oldest first.
type Failures struct {
	Attempts []poison.Attempt `json:"attempts,omitempty"`
	Poison   []poison.Entry   `json:"poison,omitempty"`
}

// Trace returns the log of a message: one for each topic on which the id was used. It covers every
// service in the database. An id that has left no record is [ErrNotFound].
func (a Admin) Trace(ctx context.Context, id string) ([]Log, error) {
	found, err := a.trace(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("trace: %w", err)
	}
	if len(found) == 0 {
		return nil, base.NotFound("no record of message %q: it was not committed, or has expired, or its publisher cancelled it or replaced it by a debounce", envelope.Clip(id, 300))
	}
	caused, err := a.Caused(ctx, id, "", 0)
	if err != nil {
		return nil, fmt.Errorf("trace: %w", err)
	}
	logs := byTopic(found)
	for i := range logs {
		logs[i].Caused, logs[i].MoreCaused = caused.Items, caused.Next
	}
	return logs, nil
}

func byTopic(logs map[base.Touched]Log) []Log {
	return slices.SortedFunc(maps.Values(logs), func(a, b Log) int { return cmp.Compare(a.Topic, b.Topic) })
}

// trace returns the logs of messages, without what they caused.
func (a Admin) trace(ctx context.Context, ids ...string) (map[base.Touched]Log, error) {
	found, err := Records(ctx, a.Scope, ids...)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), "", "")
	if err != nil {
		return nil, err
	}
	paused, err := tables.Pauses.All(ctx, a.DB.Pool())
	logs := map[base.Touched]Log{}
	for ref, log := range found {
		log.expect(subs, paused)
		log.conclude()
		logs[ref] = *log
	}
	return logs, err
}

// urgency lists handlers' states, from the one that most needs attention.
var urgency = []State{Dead, ConsumeFailed, Postponed, Running, Sent, Compensated, Cancelled, Discarded, Consumed, Skipped}

func (l *Log) conclude() {
	if m := l.Message; m != nil {
		l.Key, l.CausedBy, l.Correlation = string(m.Metadata[envelope.Key]), string(m.Metadata[envelope.Causation]), string(m.Metadata[envelope.Correlation])
	}
	slices.SortFunc(l.Handlers, func(a, b Outcome) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Handler, b.Handler))
	})
	l.sort()
	slices.SortStableFunc(l.Actions, func(a, b Action) int { return a.At.Compare(b.At) })
	for i := range l.Handlers {
		l.Handlers[i].sort()
	}
	if l.State = cmp.Or(l.State, Sent); l.State != Sent || len(l.Handlers) == 0 {
		return
	}
	worst := slices.MinFunc(l.Handlers, func(a, b Outcome) int { return slices.Index(urgency, a.State) - slices.Index(urgency, b.State) })
	if worst.State != Skipped {
		l.State = worst.State
	}
}

// sort also drops the attempts that were seen in two places.
func (f *Failures) sort() {
	order := func(a, b poison.Attempt) int { return cmp.Or(a.At.Compare(b.At), a.Number-b.Number) }
	slices.SortFunc(f.Attempts, order)
	f.Attempts = slices.CompactFunc(f.Attempts, func(a, b poison.Attempt) bool { return order(a, b) == 0 })
}
