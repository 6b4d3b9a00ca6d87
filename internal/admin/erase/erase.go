// Package erase removes personal data from Millrace's records.
package erase

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// Fleet is its part of the public Fleet.
type Fleet struct{ *fleet.Fleet }

// Erasure says what to erase. Set either Key or MessageID.
type Erasure struct {
	// Key chooses the messages that have this key on any topic, and the saga instances that have it as their id.
	Key string
	// MessageID chooses the messages that have this id on any topic.
	MessageID string
	// DryRun only reports what would be erased and left.
	DryRun bool
}

// ErasureResult says what an erasure has done. What is erased stays erased if it stops early.
type ErasureResult struct {
	// Erased does not repeat what an earlier erasure has dealt with.
	Erased []ErasureItem `json:"erased"`
	// Left is unfinished work, which is kept whole. Erase again when it has finished.
	Left []ErasureItem `json:"left"`
	// Actions counts the jobs and audit records from which a key or an error text was removed.
	Actions int `json:"actions"`
	// Note says what an erasure cannot reach.
	Note string `json:"note"`
}

// ErasureItem names a message by its topic and id, or a saga instance by its saga and id.
type ErasureItem struct {
	Topic string `json:"topic,omitempty"`
	Saga  string `json:"saga,omitempty"`
	ID    string `json:"id"`
	// Note says why the item was left. For an erased message, it names a handler that has not had the message yet.
	Note string `json:"note,omitempty"`
}

const beyondErasure = "Brokers, backups, logs, other databases and the application's own tables are beyond an erasure. Ids are kept, so that duplicates are still dropped."

// Erase removes the payloads, metadata and error text of messages from the records of every service in this database.
// It also removes the state of the finished saga instances that took those messages, with their commands and replies.
// An erased message cannot be resent or backfilled, and its handlers still drop a duplicate.
//
// It leaves, and names, messages that wait, open poison, and saga instances that have not ended. That is no error.
// It works in short transactions beside live traffic, and is safe to call again. An unknown MessageID is [ErrNotFound].
func (a Admin) Erase(ctx context.Context, e Erasure) (ErasureResult, error) {
	return erase(ctx, e, a)
}

// Erase is [Admin.Erase] in the databases of all services. A message that is unfinished in one of them is left in all.
// It does not begin unless every database answers.
func (f Fleet) Erase(ctx context.Context, e Erasure) (ErasureResult, error) {
	admins := make([]Admin, len(f.Members))
	for i, service := range f.Services() {
		a, err := f.Scope(ctx, service)
		if err != nil {
			return ErasureResult{}, fmt.Errorf("erase: nothing has changed: %w", err)
		}
		admins[i] = Admin{a}
	}
	return erase(ctx, e, admins...)
}

// An eraser is one erasure. It plans without locks, and then checks each batch again in the transaction that erases it.
type eraser struct {
	Erasure
	ErasureResult
	places []*place

	// messages has all that were found. order lists them as they were found.
	messages  map[base.Touched]*foundMessage
	order     []*foundMessage
	instances []foundInstance
}

// A place is a service's database. If two services share one, the second finds nothing left to do.
type place struct {
	Admin
	subs []tables.Subscription
	// record is the erasure in this service's audit log.
	record base.Record
	// sagaServices are the services that have instances or guards here.
	sagaServices []string
}

func erase(ctx context.Context, request Erasure, admins ...Admin) (ErasureResult, error) {
	if (request.Key == "") == (request.MessageID == "") {
		return ErasureResult{}, base.Refuse("an erasure needs either a key or a message id, and not both")
	}
	e := &eraser{
		Erasure: request, ErasureResult: ErasureResult{Erased: []ErasureItem{}, Left: []ErasureItem{}, Note: beyondErasure},
		messages: map[base.Touched]*foundMessage{},
	}
	target := "the messages of one key" // the key may be personal data itself
	if request.MessageID != "" {
		target = fmt.Sprintf("message %q", envelope.Clip(request.MessageID, envelope.MaxID))
	}
	for _, a := range admins {
		e.places = append(e.places, &place{Admin: a, record: base.Record{Action: tables.ActionErase, Target: target}})
	}
	// The messages lead to everything else, so they go last. Then a second run finds all that an interrupted one has not reached.
	for _, step := range []func(context.Context) error{e.findMessages, e.findInstances, e.survey, e.eraseInstances, e.eraseTargets, e.eraseMessages} {
		if err := step(ctx); err != nil {
			return e.ErasureResult, fmt.Errorf("erase: %w", err)
		}
	}
	for _, items := range [][]ErasureItem{e.Erased, e.Left} {
		slices.SortFunc(items, func(a, b ErasureItem) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Saga, b.Saga), cmp.Compare(a.ID, b.ID))
		})
	}
	return e.ErasureResult, nil
}

// subscribes reports whether a handler in this database takes the topic.
func (p *place) subscribes(topic string) bool {
	return slices.ContainsFunc(p.subs, func(sub tables.Subscription) bool { return sub.Topic == topic })
}
