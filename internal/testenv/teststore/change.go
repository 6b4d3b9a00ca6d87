package teststore

import (
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
)

// The methods in this file bring about a state that would take too long to reach, or that only an accident or an older release leaves.

// Delete removes the set, as if it were lost or had expired.
func (s Set) Delete() {
	s.stored.t.Helper()
	s.change("DELETE FROM " + s.Table())
}

// MakeDue ends the wait of queued messages.
func (s Set) MakeDue() { s.set("due_at = 0, leased_until = NULL") }

// GiveBack makes queued messages look as if an instance had taken them and let them go.
func (s Set) GiveBack() { s.set("lease = -1") }

// ClaimForADeadInstance makes queued messages look as if an instance had taken them and died.
func (s Set) ClaimForADeadInstance() { s.set("lease = 7") }

// TakeTurn gives queued messages the turn of their keys.
func (s Set) TakeTurn() {
	s.change("INSERT INTO " + s.stored.KeysInUse().Table() + " (queue, lane, holder) SELECT queue, lane, id FROM " + s.Table())
}

// MoveTo puts queued messages of one topic and key into an ordered queue. They keep their age, as after a slow commit.
func (s Set) MoveTo(queue, topic, key string) {
	s.set("queue = ?, lane = ?", queue, tables.Lane(queue, topic, key))
}

// Double adds a copy of each queued message.
func (s Set) Double() {
	const columns = "queue, due_at, ready_at, created_at, size, topic, msg_id, metadata, payload, log_id, reason, tenant"
	s.change("INSERT INTO " + s.Table() + " (" + columns + ") SELECT " + columns + " FROM " + s.Table())
}

// SetAttempts replaces the failed attempts of queued or recorded messages with a JSON list.
func (s Set) SetAttempts(list string) { s.set("attempts = ?", []byte(list)) }

// DamageMetadata gives queued messages metadata that does not parse.
func (s Set) DamageMetadata() { s.set("log_id = NULL, metadata = ?", []byte("999:\xffgarbage")) }

// DamageTopic gives queued messages a topic that is not valid.
func (s Set) DamageTopic() { s.set("topic = 'not a topic'") }

// Correlate gives sent messages a correlation id as their only metadata. It is in no index, as the first release left it.
func (s Set) Correlate(id string) {
	s.set("metadata = ?", fmt.Appendf(nil, "14:correlation_id%d:%s", len(id), id))
}

// SendAt moves sent messages to a time.
func (s Set) SendAt(at time.Time) { s.set("sent_at = ?", at.UnixMicro()) }

// RecordIn moves inbox records to d from now.
func (s Set) RecordIn(d time.Duration) { s.set("handled_at = {now} + ?", d.Microseconds()) }

// TouchQueues writes to every queued message and every key in use. So it waits for any lock on them.
func (s Stored) TouchQueues() {
	s.Queued().set("size = size + 1")
	s.KeysInUse().set("queue = queue")
}

// AddRetry gives a handler a message that has failed, and whose next attempt is centuries away.
func (s Stored) AddRetry(service, handler, topic, id string) {
	s.do("INSERT INTO "+s.Queued().Table()+" (queue, due_at, ready_at, created_at, size, reason, topic, msg_id, metadata, payload) "+
		"VALUES ($1, 9000000000000000, 1, 1, 0, 'retry', $2, $3, $4, $4)", tables.HandlerQueue(service, handler), topic, []byte(id), []byte{})
}

// Age makes all that was sent, recorded and subscribed so far older, and the chores that much nearer.
func (s Stored) Age(d time.Duration) {
	micros := d.Microseconds()
	s.Sent().set("sent_at = sent_at - ?, created_at = created_at - ?", micros, micros)
	s.Recorded().set("handled_at = handled_at - ?", micros)
	s.Subscriptions().set("created_at = created_at - ?", micros)
	s.Chores().set("next_at = next_at - ?", micros)
	s.all("marks").set("value = value - ?", micros)
}

// AgePoison makes the poison entries older.
func (s Stored) AgePoison(d time.Duration) {
	s.Poison().set("created_at = created_at - ?", d.Microseconds())
}

// AgeAudit makes the audit log older.
func (s Stored) AgeAudit(d time.Duration) {
	s.Audit().set("created_at = created_at - ?", d.Microseconds())
}

// AgeJobs makes every job begin long ago, and those that have ended end earlier by d.
func (s Stored) AgeJobs(d time.Duration) {
	s.Jobs().set("created_at = 1, ended_at = ended_at - ?", d.Microseconds())
}

// AgeJobLeases brings the end of each job's lease nearer.
func (s Stored) AgeJobLeases(d time.Duration) {
	s.Jobs().set("takeover_at = takeover_at - ?", d.Microseconds())
}

// HurryJobs ends each job's pause, and its rate limit.
func (s Stored) HurryJobs() { s.Jobs().set("next_at = 0, rate = 0") }

// IndexCorrelationsToNow claims that a service's index by correlation id covers all of its history.
func (s Stored) IndexCorrelationsToNow(service string) {
	s.all("marks").where("name = ?", "correlations/"+service).set("value = {now}")
}

// SetTransport changes the kind of transport that the handlers have registered with.
func (s Stored) SetTransport(kind string) { s.Subscriptions().set("transport = ?", kind) }

// TurnInboxOff makes the handlers look as if they kept no records.
func (s Stored) TurnInboxOff() { s.Subscriptions().set("recorded = 0") }

// ForgetBindings leaves the subscriptions as the first release wrote them.
func (s Stored) ForgetBindings() { s.Subscriptions().set("binding = NULL") }

// MoveSubscription gives a handler's subscription to another name.
func (s Stored) MoveSubscription(service, from, to string) {
	s.Subscriptions().By(service, from).set("queue = ?, handler = ?", tables.HandlerQueue(service, to), to)
}

// SetLimits shows operators this rate and this breaker for every handler.
func (s Stored) SetLimits(rate string, failures int) {
	s.Gates().set("rate = ?, failures = ?", rate, failures)
}

// BeatAt gives every instance a heartbeat at a time.
func (s Stored) BeatAt(at time.Time) { s.Heartbeats().set("seen_at = ?", at.UnixMicro()) }

// TickAt sets the next tick of every schedule.
func (s Stored) TickAt(at time.Time) { s.Schedules().set("next_tick = ?", at.UnixMicro()) }

// AddSchedule stores a schedule that no instance runs. Its expression is not checked.
func (s Stored) AddSchedule(service, name, topic, expression string) {
	s.do("INSERT INTO "+s.Schedules().Table()+" (service, name, topic, expression, catch_up_all, catch_up_within, digest, next_tick, error) "+
		"VALUES ($1, $2, $3, $4, 0, 0, 0, 1, $5)", service, name, topic, []byte(expression), []byte{})
}

func (s Stored) saga(id string) Set { return s.Sagas().where("id = ?", []byte(id)) }

// MakeSagaIdle moves an instance's last step to long ago.
func (s Stored) MakeSagaIdle(id string) { s.saga(id).set("updated_at = 1") }

// SagaState returns an instance's state as it is stored.
func (s Stored) SagaState(id string) []byte { return column[[]byte](s.saga(id), "state", "")[0] }

// SetSagaState overwrites it.
func (s Stored) SetSagaState(id string, state []byte) { s.saga(id).set("state = ?", state) }

// AddMigration records a version of the schema, as a later release would.
func (s Stored) AddMigration(version int) {
	s.do("INSERT INTO "+s.Migrations().Table()+" (version) VALUES ($1)", version)
}

// Hide makes every statement on this kind of record fail, until restore is called.
func (s Set) Hide() (restore func()) {
	s.stored.do("ALTER TABLE " + s.Table() + " RENAME TO away")
	return func() { s.stored.do("ALTER TABLE away RENAME TO " + s.Table()) }
}

// RefuseNew makes SQLite answer each new record of this kind with an error, until restore is called.
func (s Set) RefuseNew(text string) (restore func()) {
	return s.trigger("INSERT", "1", "ABORT, '"+text+"'")
}

// IgnoreNew makes SQLite drop each new record of this kind in silence.
func (s Set) IgnoreNew() { s.trigger("INSERT", "1", "IGNORE") }

// RefuseDeletesBelow makes SQLite answer a deletion with an error once fewer than n records of this kind are left.
func (s Set) RefuseDeletesBelow(n int, text string) (restore func()) {
	return s.trigger("DELETE", fmt.Sprintf("(SELECT COUNT(*) FROM %s) < %d", s.Table(), n), "ABORT, '"+text+"'")
}

func (s Set) trigger(event, when, raise string) (drop func()) {
	name := "fault_" + s.table
	s.stored.do(fmt.Sprintf("CREATE TRIGGER %s BEFORE %s ON %s WHEN %s BEGIN SELECT RAISE(%s); END", name, event, s.Table(), when, raise))
	return func() { s.stored.do("DROP TRIGGER " + name) }
}

// ShareForADeadInstance makes it look as if an instance that has died may run n messages of a handler, for a while yet.
func (s Stored) ShareForADeadInstance(service, handler string, n int, left time.Duration) {
	shares := fmt.Appendf(nil, `{"7": {"ends_at": %d, "running": {"0": %d}}}`, s.Now().Add(left).UnixMicro(), n)
	s.do("UPDATE millrace_gates SET shares = $1 WHERE queue = $2", shares, tables.HandlerQueue(service, handler))
}
