package teststore

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// A Crowd is many made-up messages, which are far quicker to write than to send. They are numbered, and each has the id "m" and its number.
type Crowd struct {
	// First is the lowest number.
	First, Size int
	// Message number n dates from Start + n × Step.
	Start time.Time
	Step  time.Duration
	// Together, if set, makes that many messages in a row share one time.
	Together int
	Payload  []byte
	// Linked gives a sent message one of 10,000 keys ("k0" and up), the message before it as its cause,
	// and "c" and its number as its correlation id. The numbers must then have seven digits.
	Linked bool
}

func (c Crowd) at() string {
	return fmt.Sprintf("%d + (n - n %% %d) * %d", c.Start.UnixMicro(), max(1, c.Together), c.Step.Microseconds())
}

// fill inserts a row for each number n.
func (s Set) fill(c Crowd, columns, values string, args ...any) {
	s.stored.t.Helper()
	const digit = "(SELECT 0 AS d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL " +
		"SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	for first, end := c.First, c.First+c.Size; first < end; first += 10_000 {
		s.stored.do(fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM "+
			"(SELECT CAST(%d + a.d * 1000 + b.d * 100 + c.d * 10 + e.d AS %s) AS n FROM %[6]s a, %[6]s b, %[6]s c, %[6]s e) numbers WHERE n < %d ORDER BY n",
			s.Table(), columns, values, first, s.stored.db.Pick("SIGNED", "bigint", "INTEGER"), digit, end), args...)
	}
}

func (c Crowd) payload() []byte { return append([]byte{}, c.Payload...) } // not nil, which is NULL

// Analyze updates the statistics of this kind of record, as the server would soon do by itself.
func (s Set) Analyze() {
	s.stored.do(s.stored.db.Pick("ANALYZE TABLE "+s.Table(), "VACUUM ANALYZE "+s.Table(), "SELECT 1"))
}

// numbered words the bytes of a prefix and the expressions that follow it.
func (s Stored) numbered(prefix string, expressions ...string) string {
	return fmt.Sprintf(s.db.Pick("CONCAT('%s', %s)", "CONCAT('%s', %s)::bytea", "CAST(CONCAT('%s', %s) AS BLOB)"), prefix, strings.Join(expressions, ", "))
}

// SendCrowd adds messages to a service's history.
func (s Stored) SendCrowd(service, topic string, c Crowd) {
	links := "NULL, NULL, $4"
	if c.Linked {
		links = s.numbered("k", "n % 10000") + ", " + s.numbered("m", "n - 1") + ", " + s.numbered("14:correlation_id8:c", "n")
	}
	s.Sent().fill(c, "service, topic, payload, sent_at, created_at, id, msg_id, msg_key, cause_id, metadata",
		fmt.Sprintf("$1, $2, $3, %[1]s, %[1]s, n, %s, %s", c.at(), s.numbered("m", "n"), links), service, topic, c.payload(), []byte{})
}

// RecordCrowd adds to the inbox that a handler has handled messages.
func (s Stored) RecordCrowd(service, handler, topic string, c Crowd) {
	require.NoError(s.t, tables.Inbox.Register(s.t.Context(), s.db, tables.InboxKey{Service: service, Handler: handler, Topic: topic}))
	subscriber := column[int64](s.Subscribers().By(service, handler).On(topic), "id", "")[0]
	s.Recorded().fill(c, "subscriber, packed_id, handled_at", fmt.Sprintf("%d, %s, %s", subscriber, s.numbered("m", "n"), c.at()))
}

// QueueCrowd adds messages to a service's outbox. Their ids begin with "w". Half of them are due now, and the others in a day.
func (s Stored) QueueCrowd(service, topic string, c Crowd) {
	s.Queued().fill(c, "queue, topic, payload, metadata, size, msg_id, created_at, due_at, ready_at",
		fmt.Sprintf("$1, $2, $3, $4, %d, %s, {now}, %[3]s, %[3]s", len(c.Payload), s.numbered("w", "n"), "{now} + n % 2 * 86400 * 1000000"),
		tables.OutboxQueue(service), topic, c.payload(), []byte{})
}

// SagaCrowd adds instances with the payload as their state. Their ids begin with "s".
// One in a hundred has not ended. Of those, the multiples of stuckEvery are stuck, if that is not 0.
func (s Stored) SagaCrowd(service, saga string, stuckEvery int, c Crowd) {
	stuck := ""
	if stuckEvery > 0 {
		stuck = fmt.Sprintf("WHEN n %% %d = 0 THEN 'stuck'", stuckEvery)
	}
	s.Sagas().fill(c, "service, saga, state, progress, version, id, status, created_at, updated_at",
		fmt.Sprintf("$1, $2, $3, $4, 1, %s, CASE %s WHEN n %% 100 = 0 THEN 'running' ELSE 'completed' END, %[3]s, %[3]s", s.numbered("s", "n"), stuck, c.at()),
		service, saga, c.payload(), []byte("{}"))
}

// SendIDs adds messages with these ids to a service's history, sent long ago.
func (s Stored) SendIDs(service, topic string, ids ...string) {
	for i, id := range ids {
		s.do("INSERT INTO "+s.Sent().Table()+" (service, sent_at, id, created_at, topic, msg_id, metadata, payload) VALUES ($1, 1, $2, 1, $3, $4, $5, $5)",
			service, i+1, topic, []byte(id), []byte{})
	}
}

// SendRecorded adds to a service's history each message that is in its inbox. The ids must be too short to be packed.
func (s Stored) SendRecorded(service string) {
	s.Recorded().where("service = ?", service).change("INSERT INTO " + s.Sent().Table() + " (service, sent_at, id, created_at, topic, msg_id, metadata, payload) " +
		"SELECT service, handled_at, ROW_NUMBER() OVER (), handled_at, topic, packed_id, packed_id, packed_id FROM " + s.Recorded().Table() +
		" JOIN " + s.Subscribers().Table() + " ON id = subscriber")
}

// PoisonCrowd adds open entries with no body. Their errors are of ten kinds, and each names its message's number.
func (s Stored) PoisonCrowd(service, handler, topic string, c Crowd) {
	s.Poison().fill(c, "service, handler, topic, state, reason, size, msg_key, digest, msg_id, error, created_at",
		fmt.Sprintf("$1, $2, $3, $5, $6, 0, $4, $4, %s, %s, %s", s.numbered("m", "n"), s.numbered("book order ", "n", "': the bank answered with status 50'", "n % 10"), c.at()),
		service, handler, topic, []byte{}, tables.Open, string(poison.Failed))
}
