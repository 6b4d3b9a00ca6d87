package teststore

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/tables"
)

// The methods in this file narrow a set, or read from it. One that does not fit the kind of the set fails the test.

// WithID keeps the records of one message.
func (s Set) WithID(id string) Set {
	if s.table == records {
		return s.where("packed_id = ?", []byte(tables.PackID(id)))
	}
	return s.where("msg_id = ?", []byte(id))
}

// named is for a condition on the service, the handler or the topic, which an inbox record has through its subscriber.
func (s Set) named(condition string, args ...any) Set {
	if s.table == records {
		condition = "subscriber IN (SELECT id FROM " + s.stored.Subscribers().Table() + " WHERE " + condition + ")"
	}
	return s.where(condition, args...)
}

// WithKey keeps the messages of one key.
func (s Set) WithKey(key string) Set { return s.where("msg_key = ?", []byte(key)) }

// On keeps the records of one topic.
func (s Set) On(topic string) Set { return s.named("topic = ?", topic) }

// CausedBy keeps the messages that a handler published for another message.
func (s Set) CausedBy(id string) Set { return s.where("cause_id = ?", []byte(id)) }

// Delivery keeps the queued message of the delivery with this id.
func (s Set) Delivery(id int64) Set { return s.where("id = ?", id) }

// InQueue keeps the queued messages of one queue, as package tables names it.
func (s Set) InQueue(queue string) Set { return s.where("queue = ?", queue) }

// AtHandlers keeps the queued messages that wait for any handler.
func (s Set) AtHandlers() Set { return s.where("queue LIKE 'handler/%'") }

// OfService keeps the queued messages in any queue of a service.
func (s Set) OfService(service string) Set {
	return s.where("(queue LIKE ? OR queue LIKE ?)", "%/"+service, "%/"+service+"/%")
}

// WaitingFor keeps the queued messages that were put off for a reason, such as "retry" or "outage".
func (s Set) WaitingFor(reason string) Set { return s.where("reason = ?", reason) }

// Claimed keeps the queued messages that an instance holds.
func (s Set) Claimed() Set { return s.where("lease > 0") }

// NeverClaimed keeps the queued messages that no instance has taken yet.
func (s Set) NeverClaimed() Set { return s.where("lease = 0") }

// EverClaimed keeps the others.
func (s Set) EverClaimed() Set { return s.where("lease <> 0") }

// GivenBack keeps the queued messages that an instance took and then let go.
func (s Set) GivenBack() Set { return s.where("lease = -1") }

// TakenOver keeps the queued messages whose lease has run out at least once.
func (s Set) TakenOver() Set { return s.where("takeovers > 0") }

// TakenOverTimes keeps those whose lease has run out exactly n times.
func (s Set) TakenOverTimes(n int) Set { return s.where("takeovers = ?", n) }

// Crashed keeps the queued messages that are blamed for the death of a process.
func (s Set) Crashed() Set { return s.where("crashes > 0") }

// CrashedTimes keeps those that are blamed for exactly n deaths.
func (s Set) CrashedTimes(n int) Set { return s.where("crashes = ?", n) }

// DueAfter keeps the queued messages whose wait, or lease, ends after a time.
func (s Set) DueAfter(at time.Time) Set {
	return s.where("COALESCE(leased_until, due_at) > ?", at.UnixMicro())
}

// Due keeps the queued messages that may be claimed now.
func (s Set) Due() Set { return s.where("COALESCE(leased_until, due_at) <= {now}") }

// PutOff keeps the queued messages that nobody holds, and that are due after more than d from now.
func (s Set) PutOff(d time.Duration) Set {
	return s.where("lease <= 0 AND due_at > {now} + ?", d.Microseconds())
}

// DelayedByAtLeast keeps the queued messages that are due d or longer after they were stored.
func (s Set) DelayedByAtLeast(d time.Duration) Set {
	return s.where("due_at - created_at >= ?", d.Microseconds())
}

// SentBefore keeps the sent messages that are older than a time.
func (s Set) SentBefore(at time.Time) Set { return s.where("sent_at < ?", at.UnixMicro()) }

// AfterFailures keeps the sent or recorded messages that had a failed attempt.
func (s Set) AfterFailures() Set { return s.where("attempts IS NOT NULL") }

// AtFirstAttempt keeps the others.
func (s Set) AtFirstAttempt() Set { return s.where("attempts IS NULL") }

// By keeps the inbox records of one handler.
func (s Set) By(service, handler string) Set {
	return s.named("service = ? AND handler = ?", service, handler)
}

// As keeps the inbox records with one outcome, such as "handled".
func (s Set) As(outcome string) Set { return s.where("COALESCE(outcome, 'handled') = ?", outcome) }

// WithoutDigest keeps the inbox records that know nothing of their message's content.
func (s Set) WithoutDigest() Set { return s.where("digest IS NULL") }

// Open keeps the poison entries that nobody has resolved.
func (s Set) Open() Set { return s.where("state = 'open'") }

// HeldBy keeps the keys whose turn the delivery with this id has.
func (s Set) HeldBy(id int64) Set { return s.where("holder = ?", id) }

// InLane keeps the messages, or the turn, of one key in a queue.
func (s Set) InLane(queue, topic, key string) Set {
	return s.where("lane = ?", tables.Lane(queue, topic, key))
}

// WithOwnPayload keeps the queued messages that have a copy of their payload.
func (s Set) WithOwnPayload() Set { return s.where("LENGTH(payload) > 0") }

// Orphaned keeps the keys whose turn belongs to a message that is no longer queued.
func (s Set) Orphaned() Set {
	return s.where("holder > 0 AND holder NOT IN (SELECT id FROM " + s.stored.Queued().Table() + ")")
}

// Begun keeps the backfills that no longer wait for their start.
func (s Set) Begun() Set { return s.where("phase <> 'waiting'") }

// Done keeps the backfills that have ended.
func (s Set) Done() Set { return s.where("phase = 'done'") }

// IDs returns the ids of queued or sent messages, in the order in which they were stored.
func (s Set) IDs() []string {
	s.stored.t.Helper()
	return column[string](s, "msg_id", " ORDER BY id")
}

func (s Set) latest(of string) time.Time {
	s.stored.t.Helper()
	return time.UnixMicro(column[int64](s, "MAX("+of+")", "")[0])
}

// LastQueued returns when the newest queued message was stored.
func (s Stored) LastQueued() time.Time { return s.Queued().latest("created_at") }

// LastSent returns when a transport last took a message.
func (s Stored) LastSent() time.Time { return s.Sent().latest("sent_at") }

// ClaimsEnd returns when the last claim runs out.
func (s Stored) ClaimsEnd() time.Time { return s.Claims().latest("ends_at") }

// SagaOtherThan returns the name and id of a record that does not belong to a saga, such as a participant's.
func (s Stored) SagaOtherThan(saga string) (name, id string) {
	s.t.Helper()
	others := s.Sagas().where("saga <> ?", saga)
	return column[string](others, "saga", " ORDER BY saga, id")[0], column[string](others, "id", " ORDER BY saga, id")[0]
}

// Now returns the time by the clock that the records follow.
func (s Stored) Now() time.Time {
	s.t.Helper()
	now, err := s.db.Now(s.t.Context())
	require.NoError(s.t, err)
	return now
}
