package tables

import (
	"hash/crc32"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
)

// A turn is a number that rows share if they wait in one line. Its high bits come from the queue. In a handler's queue
// the other bits come from the tenant, and in an outbox from the topic and then the tenant. This is a stored format.
// A row has a turn only while it is due.
const (
	turnBits         = 40
	outboxTenantBits = 20
)

// Turns is a range of turns. It leaves out both ends.
type Turns struct {
	After, Before int64
	// These let PostgreSQL skip dead rows. The turn that follows After begins at StartID, and ids below MinID are left out.
	StartID, MinID int64
}

// TurnsOf returns the range of all the queue's turns.
func TurnsOf(queue string) Turns {
	first := hashBits(queue, 22) << (turnBits + 1)
	return Turns{After: first, Before: first + 1<<turnBits + 1}
}

func hashBits(text string, bits int) int64 {
	return int64(crc32.ChecksumIEEE([]byte(text)) >> (32 - bits))
}

// OtherTurns returns the ranges of all the queue's turns but one, which may be 0.
func OtherTurns(queue string, turn int64) []Turns {
	all := TurnsOf(queue)
	if turn <= all.After || turn >= all.Before {
		return []Turns{all}
	}
	return []Turns{{After: turn, Before: all.Before}, {After: all.After, Before: turn}}
}

// LastOfTopic returns the last turn that has the topic of this turn of an outbox.
func LastOfTopic(turn int64) int64 { return (turn - 1) | (1<<outboxTenantBits - 1) + 1 }

func (r Row) turn() int64 {
	switch {
	case r.early:
		return earlyTurn(r.Queue)
	case !r.isDueNow():
		return 0
	case strings.HasPrefix(r.Queue, KindOutbox+"/"):
		topic := hashBits(r.Topic, turnBits-outboxTenantBits)
		return TurnsOf(r.Queue).After + 1 + topic<<outboxTenantBits + hashBits(r.Message.Metadata[envelope.Tenant], outboxTenantBits)
	}
	return r.tenant()
}

func (r Row) isDueNow() bool { return r.After <= 0 && r.At.IsZero() && !r.early && !r.placed }
