package tables

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has what operators ask of saga instances. It never touches the state, so it needs no key for a sealed one.

// SagaRequest is an operator's request that an instance has accepted.
type SagaRequest struct {
	// Action is one of the requests in package envelope. Name is that of its step or timer.
	Action string    `json:"action"`
	Name   string    `json:"name,omitempty"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	// MessageID is that of the message which makes the saga's own handler carry it out.
	MessageID string `json:"message_id"`
}

var requestWords = map[string]string{
	envelope.SagaGiveUp: "give up and undo", envelope.SagaFireTimer: "fire the timer NAME",
	envelope.SagaRetryUndo: "retry the undo of NAME", envelope.SagaMarkUndone: "mark NAME as undone",
}

// IsSagaRequest reports whether an operator can ask the action of an instance.
func IsSagaRequest(action string) bool { return requestWords[action] != "" }

// Words says what was asked, such as "retry the undo of charge".
func (r SagaRequest) Words() string {
	return strings.Replace(requestWords[r.Action], "NAME", cmp.Or(r.Name, "the stuck step"), 1)
}

// CausedBy returns a context under which messages join the instance's chain, after the message with that id.
func (r Saga) CausedBy(ctx context.Context, id string) context.Context {
	cause := message.NewMessage(id, nil)
	if cause.Metadata[envelope.Correlation] = r.Progress.Correlation; r.Progress.Correlation == "" && len(r.Progress.Messages) > 0 {
		cause.Metadata[envelope.Correlation] = r.Progress.Messages[0].ID // the first release did not store it
	}
	return envelope.WithCurrent(ctx, cause)
}

// DropRequest forgets the request, and notes why it was not carried out.
func (r *Saga) DropRequest(why string) {
	if asked := r.Progress.Request; asked != nil {
		r.Note(envelope.SagaTopic(r.Service, r.Saga), asked.MessageID, fmt.Sprintf("the request of %s to %s was not carried out: %s", asked.By, asked.Words(), why))
		r.Progress.Request = nil
	}
}

// RequestWaits reports whether the instance has a request that has not failed so far.
func (t sagas) RequestWaits(ctx context.Context, s sqldb.Querier, r Saga) (bool, error) {
	if r.Progress.Request == nil {
		return false, nil
	}
	rows, err := Queue.List(ctx, s, Listing{Queue: HandlerQueue(r.Service, r.Saga), MessageIDs: []string{r.Progress.Request.MessageID}, Limit: 1, OldestFirst: true})
	if err == nil && len(rows) == 0 { // it is poison, or was carried out after r was read
		now, err := t.Get(ctx, s, r.SagaRef)
		if errors.Is(err, sql.ErrNoRows) { // the instance has ended and expired since
			return true, nil
		}
		return err == nil && (now.Progress.Request == nil || now.Progress.Request.MessageID != r.Progress.Request.MessageID), err
	}
	return slices.ContainsFunc(rows, func(row Queued) bool { return len(row.Attempts) == 0 && row.LastWait.Number == 0 }), err
}

// Ask stores a request in a row that tx has locked, and queues its message, which it returns.
// A timer gets a new message, because its earlier one may be poison or gone.
func (t sagas) Ask(ctx context.Context, tx *sqldb.Tx, r Saga, asked SagaRequest) (MessageRef, error) {
	p := &r.Progress
	if n := len(p.Messages); n > 0 {
		ctx = r.CausedBy(ctx, p.Messages[n-1].ID)
	}
	signal := r.Signal(ctx, envelope.SagaRequested, asked.Action, 0)
	if asked.Action == envelope.SagaFireTimer {
		signal = r.Signal(ctx, envelope.SagaTimer, asked.Name, 0)
		if _, _, err := Queue.Cancel(ctx, tx.Querier, signal.Queue, signal.Topic, p.Timers[asked.Name].MessageID); err != nil {
			return MessageRef{}, err
		}
		p.Timers[asked.Name] = SagaTimer{MessageID: signal.Message.UUID, DueAt: r.Now.UTC()}
	}
	r.DropRequest("it failed, and " + asked.By + " asked anew")
	asked.At, asked.MessageID = r.Now.UTC(), signal.Message.UUID
	p.Request = &asked
	if err := t.SaveProgress(ctx, tx, r); err != nil {
		return MessageRef{}, err
	}
	return MessageRef{Topic: signal.Topic, ID: asked.MessageID}, Queue.Insert(ctx, tx, signal)
}

// SaveProgress writes only the progress of a row that tx has locked. The instance does not count as changed.
func (sagas) SaveProgress(ctx context.Context, tx *sqldb.Tx, r Saga) error {
	progress, err := r.Progress.encode()
	if err != nil {
		return err
	}
	return tx.Do(ctx, r.query("UPDATE millrace_sagas SET progress = $4"+whereSaga, progress))
}

// SagaList is what a job asks of which instances. Its JSON is a stored format.
type SagaList struct {
	Saga string `json:"saga"`
	Name string `json:"name,omitempty"`
	// Seen is the latest change among them when they were chosen.
	Seen time.Time `json:"seen"`
	IDs  [][]byte  `json:"ids"`
}

// sagaOfTopic is the SQL for the saga whose own topic is that of p.
func sagaOfTopic(j Job) string {
	return fmt.Sprintf("SUBSTR(p.topic, %d)", len(envelope.SagaTopic(j.Service, ""))+1)
}

// fates counts what has become of a job's requests, which the audit log lists.
func (sagas) fates(ctx context.Context, s sqldb.Querier, j Job) (Fates, error) {
	const waiting, retrying, failed, handled, unknown = 1, 2, 3, 4, 5
	has := func(table, where string) string {
		return "(SELECT COUNT(*) FROM " + table + " x" + s.Index(table+"_msg") + " WHERE x.msg_id = p.msg_id AND " + where + ") > 0"
	}
	n, err := pairs[int, int](ctx, s, sqldb.Q(fmt.Sprintf(
		"SELECT CASE WHEN (%s AND x.outcome IS NULL) > 0 THEN %d WHEN %s THEN %d WHEN %s THEN %d WHEN %s THEN %d ELSE %d END, COUNT(*) "+
			"FROM millrace_audit p%s WHERE p.service = $1 AND p.action_id = $2 AND p.action_id > 0 GROUP BY 1",
		recordOf(s.DB, "p.msg_id", "p.service", sagaOfTopic(j), "p.topic"), handled, has("millrace_queue", "x.attempts IS NOT NULL"), retrying,
		has("millrace_queue", "1 = 1"), waiting, has("millrace_poison", "1 = 1"), failed, unknown, s.Index("millrace_audit_list")), j.Service, j.AuditID))
	return Fates{Handled: n[handled], FailedAgain: n[failed], Waiting: n[waiting] + n[retrying], Retrying: n[retrying], Unknown: n[unknown]}, err
}
