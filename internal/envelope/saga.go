package envelope

import (
	"fmt"
	"net/url"
	"strconv"
)

// The metadata of a saga's commands, undos, replies and timers.
const (
	SagaCall    = "millrace_saga_call"     // a [Call]; a reply repeats it
	SagaReplyTo = "millrace_saga_reply_to" // the topic for the reply
	SagaWasDone = "millrace_saga_was_done" // on an undo: the participant has said that it did the command
	SagaEvent   = "millrace_saga_event"    // what a message tells the saga: one of the words below
	SagaReason  = "millrace_saga_reason"   // why a participant refused
)

// The values of [SagaEvent].
const (
	SagaDone      = "done"
	SagaRefused   = "refused"
	SagaTimer     = "timer"
	SagaRequested = "requested" // an operator's request waits in the instance's row
)

// What an operator can ask of an instance. The first release sent the last two as values of [SagaEvent].
const (
	SagaGiveUp     = "give_up"
	SagaFireTimer  = "fire_timer"
	SagaRetryUndo  = "retry_undo"
	SagaMarkUndone = "mark_undone"
)

// SagaTopicPrefix begins the name of every [SagaTopic].
const SagaTopicPrefix = "saga."

// SagaTopic names the topic of a saga's own handler.
func SagaTopic(service, saga string) string { return SagaTopicPrefix + service + "." + saga }

// A Call says which part of which saga instance a message belongs to.
type Call struct {
	ID string
	// Token differs between two instances that have had the same id.
	Token string
	// Name is that of a step or a timer.
	Name string
	// Undo counts the step's undos from 1. It is 0 for the command.
	Undo int
}

// String returns the value of [SagaCall].
func (c Call) String() string {
	return url.Values{"id": {c.ID}, "token": {c.Token}, "name": {c.Name}, "undo": {strconv.Itoa(c.Undo)}}.Encode()
}

// Handler names the participant's handler that takes the command or the undo.
func (c Call) Handler() string {
	if c.Undo > 0 {
		return c.Name + ".undo"
	}
	return c.Name
}

// Subject names the command or the undo, in words.
func (c Call) Subject() string {
	if c.Undo > 0 {
		return "the undo of " + c.Name
	}
	return c.Name
}

// ParseCall undoes [Call.String].
func ParseCall(text string) (Call, error) {
	values, _ := url.ParseQuery(text) // a part that is damaged is left out
	undo, err := strconv.Atoi(values.Get("undo"))
	c := Call{ID: values.Get("id"), Token: values.Get("token"), Name: values.Get("name"), Undo: undo}
	if err != nil || undo < 0 || c.ID == "" || c.Name == "" || CheckName("", c.Token) != nil {
		return Call{}, fmt.Errorf("the header %s is %q, which no saga wrote: only a saga and its participants may publish on this topic", SagaCall, Clip(text, 200))
	}
	return c, nil
}
