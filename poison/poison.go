// Package poison is the store of messages that could not be sent, decoded or handled.
//
// An entry keeps the whole message, the error and every attempt, and waits for an operator:
// [Store.Replay] gives the message back to only the handler that failed, and [Store.Discard] gives
// up on it. Open entries never expire.
package poison

import (
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/store"
)

var (
	// ErrNotFound means that the service has no entry with that id.
	ErrNotFound = poisonstore.ErrNotFound
	// ErrResolved means that the entry has already been replayed, discarded or compensated.
	ErrResolved = poisonstore.ErrResolved
)

// State says what has become of an entry.
type State string

// The states of an entry. A replayed message that fails again gets a new entry.
const (
	Open        State = tables.Open
	Replayed    State = tables.Replayed
	Discarded   State = tables.Discarded
	Compensated State = tables.Compensated
)

// Reason says how a message became poison.
type Reason string

// The reasons.
const (
	Failed       Reason = "failed"                // its handler used up the attempts, or said that the error is permanent
	Crashed      Reason = "crashed"               // it killed the process three times
	Invalid      Reason = "invalid"               // it exceeds a size limit, or was damaged in storage
	Unroutable   Reason = "unroutable"            // nobody subscribed to its topic in time
	Refused      Reason = "refused"               // the transport would not take it
	Unresolved   Reason = tables.ReasonUnresolved // it was prepared, and no check gave an answer
	PastDeadline Reason = "deadline"              // its deadline passed before its handler could handle it
	Removed      Reason = "removed"               // it was waiting when its subscription was removed
	Conflict     Reason = tables.ReasonConflict   // another message has used its id; a replay handles it under an id of its own
	Keyless      Reason = "keyless"               // it has no key, and its handler is ordered
	Lost         Reason = tables.ReasonLost       // it stands for messages that the transport has lost, and that cannot be healed

	// The broker dead-lettered it.
	Rejected      Reason = "rejected"
	Expired       Reason = "expired"
	Overflowed    Reason = "overflowed"
	DeliveryLimit Reason = "delivery_limit"
)

// Attempt is one failed try at handling, sending or checking a message.
type Attempt struct {
	// Number counts from 1.
	Number int       `json:"number"`
	At     time.Time `json:"at"`
	Error  string    `json:"error"`
	// Stack is set if the attempt panicked.
	Stack string `json:"stack,omitempty"`
	// Left is how many attempts remained after this one.
	Left int `json:"left"`
}

// Entry describes a poison message.
type Entry struct {
	ID    int64 `json:"id"`
	State State `json:"state"`
	// Handler is empty for a message that was never sent.
	Handler   string `json:"handler"`
	Topic     string `json:"topic"`
	MessageID string `json:"message_id"`
	Key       string `json:"key,omitempty"`
	// HoldsKey says that later messages of the key wait for this entry.
	HoldsKey bool   `json:"holds_key"`
	Reason   Reason `json:"reason"`
	Error    string `json:"error"`
	// Size is the payload's, in bytes.
	Size int `json:"size"`
	// At is when the message became poison. ResolvedAt is zero while the entry is open.
	At         time.Time `json:"at"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
}

// Detail is an entry with its message.
type Detail struct {
	Entry
	// Message is as it arrived.
	Message  *message.Message
	Attempts []Attempt
	// Corrected is the payload that a replay used instead, or nil.
	Corrected []byte
}

// Store holds one service's poison.
type Store struct {
	db      *instance.Instance
	service string
}

// New returns the poison store of a service.
func New(st *store.Store, service string) (*Store, error) {
	if err := envelope.CheckName("service", service); err != nil {
		return nil, err
	}
	return &Store{db: instance.Of(st), service: service}, nil
}
