package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Answers has a row for each request of a service, which commits with the request's message and later gets its answer.
var Answers answers

type answers struct{}

// The states of an [Answer].
const (
	AnswerAwaited = "awaited"
	AnswerCame    = "came"
	AnswerErased  = "erased"
)

// Answer is a row of [Answers].
type Answer struct {
	State string
	// Sealed says that the request was.
	Sealed bool
	// Message is the answer as it travelled, so its payload may be sealed.
	Message *message.Message
}

// whereAsker keeps a plan that was made for a small table off the index by age.
func whereAsker(s sqldb.Querier) string {
	return " WHERE msg_id = $1 AND topic = $2 AND " + s.Pick("service", "service || ''", "+service") + " = $3"
}

func askerQuery(a envelope.Asker, sql string, more ...any) sqldb.Query {
	return sqldb.Q(sql, append([]any{[]byte(a.ID), a.Topic, a.Service}, more...)...)
}

// Expect adds the row of a request with its digest. If the id has one already, it returns the digest of that.
// It waits for a transaction that is adding the row.
func (answers) Expect(ctx context.Context, tx sqldb.Querier, a envelope.Asker, request *message.Message, sum string) (isNew bool, earlier string, err error) {
	isNew, err = changed(tx.Exec(ctx, askerQuery(a, tx.InsertNew("millrace_answers (msg_id, topic, service, state, sealed, key_digest, digest, updated_at) VALUES ($1, $2, $3, $4, $5, $6, $7, {now})"),
		AnswerAwaited, flag(seal.IsSealed(request.Payload)), []byte(digest.KeyMark(request.Metadata[envelope.Key])), []byte(sum))))
	if isNew || err != nil {
		return isNew, "", err
	}
	// Without a lock, MySQL would read the application's snapshot, which may lack the row.
	var stored []byte
	err = tx.Get(ctx, askerQuery(a, "SELECT digest FROM millrace_answers"+whereAsker(tx)+tx.Pick(" LOCK IN SHARE MODE", "", "")), &stored)
	return false, string(stored), err
}

// Forget undoes [answers.Expect].
func (answers) Forget(ctx context.Context, tx sqldb.Querier, a envelope.Asker) error {
	return tx.Do(ctx, askerQuery(a, "DELETE FROM millrace_answers"+whereAsker(tx)))
}

// Get returns the row, or [sql.ErrNoRows].
func (answers) Get(ctx context.Context, s sqldb.Querier, a envelope.Asker) (r Answer, err error) {
	var metadata, payload []byte
	err = s.Get(ctx, askerQuery(a, "SELECT state, sealed, metadata, payload FROM millrace_answers"+whereAsker(s)), &r.State, &r.Sealed, &metadata, &payload)
	r.Message = decodeMessage(nil, metadata, payload)
	return r, err
}

// Record stores an answer, if one is awaited.
func (answers) Record(ctx context.Context, tx sqldb.Querier, a envelope.Asker, answer *message.Message) error {
	return tx.Do(ctx, askerQuery(a, "UPDATE millrace_answers SET state = $4, metadata = $5, payload = $6, updated_at = {now}"+whereAsker(tx)+" AND state = $7",
		AnswerCame, encodeMetadata(answer.Metadata), []byte(answer.Payload), AnswerAwaited))
}

// TopicsOf returns the topics on which any service has made a request with this id.
func (answers) TopicsOf(ctx context.Context, s sqldb.Querier, id string) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT topic FROM millrace_answers WHERE msg_id = $1", []byte(id)))
}

// Expire deletes the service's rows that last changed longer than keep ago.
func (answers) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_answers", "updated_at", service, keep)
}

// Requests are those of one service on one topic.
type Requests struct{ Service, Topic string }

// Ended returns those of the ids whose answer is no longer awaited.
func (r Requests) Ended(ctx context.Context, s sqldb.Querier, ids []string) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT msg_id FROM millrace_answers"+s.Index("PRIMARY")+" WHERE "+among(s.DB, "msg_id")+
		" AND topic = $2 AND "+s.Pick("service", "service || ''", "+service")+" = $3 AND state <> $4", sqldb.Texts(ids), r.Topic, r.Service, AnswerAwaited))
}

// SagaInstances are those of one saga.
type SagaInstances struct{ Service, Saga string }

// Ended returns those of the ids whose instance has ended.
func (i SagaInstances) Ended(ctx context.Context, s sqldb.Querier, ids []string) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT id FROM millrace_sagas"+s.Index("PRIMARY")+" WHERE "+among(s.DB, "id")+
		" AND service = $2 AND saga = $3 AND ended_at + 0 > 0", sqldb.Texts(ids), i.Service, i.Saga))
}

// SagaAsker waits for the end of a saga instance.
type SagaAsker struct {
	// Request is the header [envelope.Request] of its message, and Kind the message's topic or event.
	Request string `json:"request"`
	Kind    string `json:"kind"`
	Sealed  bool   `json:"sealed,omitempty"`
}

// requestsOf is the part of [erasure.MessagesOf] that reads this table, which outlives the history.
func (answers) requestsOf(ctx context.Context, s sqldb.Querier, key string, read func(*sql.Rows) error) error {
	all := walk[[]byte]{table: "millrace_answers", by: "msg_id", columns: "topic, msg_id"}
	return all.each(ctx, s, sqldb.Q("key_digest = $1", []byte(digest.KeyMark(key))), read)
}

func (v survey) answers(ctx context.Context) error {
	var service, mark string
	return v.each(ctx, v.from("millrace_answers", "PRIMARY", "service, key_digest")+" AND key_digest IS NOT NULL", func(r *Remains) {
		if r.owns(mark == digest.KeyMark(r.Key)) {
			r.askers = append(r.askers, envelope.Asker{Service: service, Topic: r.Topic, ID: r.ID})
		}
	}, &service, &mark)
}

// eraseQuery keeps the row, so that a repeated request is still not published, and a late answer is dropped.
func (answers) eraseQuery(s sqldb.Querier, a envelope.Asker) sqldb.Query {
	return askerQuery(a, "UPDATE millrace_answers SET state = $4, key_digest = NULL, digest = NULL, metadata = NULL, payload = NULL, updated_at = {now}"+whereAsker(s), AnswerErased)
}
