package tables

import (
	"hash/crc32"
	"strings"
)

// A turn is a number that the rows of one topic in one outbox share. Its high bits come from the outbox. This is a stored format.
// A row has a turn only while it is due and has never been put off.

// Turns is a range of turns. It leaves out both ends.
type Turns struct {
	After, Before int64
	// These let PostgreSQL skip dead rows. The turn that follows After begins at StartID, and ids below MinID are left out.
	StartID, MinID int64
}

func turnsOf(queue string) Turns {
	first := int64(crc32.ChecksumIEEE([]byte(queue))>>2) << 33
	return Turns{After: first, Before: first + 1<<32 + 1}
}

// OtherTurns returns the ranges of all the queue's turns but one, which may be 0.
func OtherTurns(queue string, turn int64) []Turns {
	all := turnsOf(queue)
	if turn <= all.After || turn >= all.Before {
		return []Turns{all}
	}
	return []Turns{{After: turn, Before: all.Before}, {After: all.After, Before: turn}}
}

func (r Row) turn() int64 {
	if r.early {
		return earlyTurn(r.Queue)
	}
	if !strings.HasPrefix(r.Queue, KindOutbox+"/") || r.After > 0 || !r.At.IsZero() {
		return 0
	}
	return turnsOf(r.Queue).After + 1 + int64(crc32.ChecksumIEEE([]byte(r.Topic)))
}
