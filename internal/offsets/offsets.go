// Package offsets tracks which messages of a log, such as a partition, have been delivered and acked.
package offsets

import (
	"slices"
	"sort"
)

// A Span is the offsets from From up to, but not including, To.
type Span struct{ From, To int64 }

// A Set holds the offsets that are finished: they need no delivery.
type Set struct {
	// Offset is the first that is not finished, which is what a consumer commits.
	Offset int64
	// Done has the finished offsets after it, in order. No two spans touch.
	Done []Span
}

// Finish adds the offsets from from up to, but not including, to.
func (s *Set) Finish(from, to int64) {
	if from = max(from, s.Offset); from >= to {
		return
	}
	first := sort.Search(len(s.Done), func(i int) bool { return s.Done[i].To >= from })
	last := first
	for ; last < len(s.Done) && s.Done[last].From <= to; last++ {
		from, to = min(from, s.Done[last].From), max(to, s.Done[last].To)
	}
	if from == s.Offset {
		s.Offset, s.Done = to, slices.Delete(s.Done, 0, last)
	} else {
		s.Done = slices.Replace(s.Done, first, last, Span{from, to})
	}
}

// Finished reports whether the set has the offset.
func (s *Set) Finished(offset int64) bool {
	i := sort.Search(len(s.Done), func(i int) bool { return s.Done[i].To > offset })
	return offset < s.Offset || i < len(s.Done) && s.Done[i].From <= offset
}

// Unfinished counts the offsets from from up to to that the set does not have.
func (s *Set) Unfinished(from, to int64) int64 {
	from = max(from, s.Offset)
	count := max(to-from, 0)
	for _, done := range s.Done {
		count -= max(min(done.To, to)-max(done.From, from), 0)
	}
	return count
}

// ForgetFrom takes back what was finished from offset on, because the broker will use those offsets for other messages.
func (s *Set) ForgetFrom(offset int64) {
	s.Offset = min(s.Offset, offset)
	s.Done = slices.DeleteFunc(s.Done, func(done Span) bool { return done.From >= offset })
	if last := len(s.Done) - 1; last >= 0 {
		s.Done[last].To = min(s.Done[last].To, offset)
	}
}

// A Cursor is a reader's place in a log. Its zero value is at the start.
type Cursor struct {
	Set
	// Next is the offset before which every message was delivered or skipped.
	Next    int64
	rewinds []int64
}

// A Ticket stands for one delivery.
type Ticket struct {
	offset  int64
	rewinds int
}

// MoveTo follows the broker to another offset. Going forward finishes the offsets in between. Going back forgets the deliveries from there on.
func (c *Cursor) MoveTo(offset int64) {
	if c.Finish(c.Next, offset); offset < c.Next {
		c.ForgetFrom(offset)
		c.rewinds = append(c.rewinds, offset)
	}
	c.Next = offset
}

// Deliver moves past a message, which stays unfinished until its ticket is acked.
func (c *Cursor) Deliver(offset int64) Ticket {
	c.MoveTo(offset)
	c.Next++
	return Ticket{offset, len(c.rewinds)}
}

// Ack finishes a delivery, unless its offset has since been given to another message.
func (c *Cursor) Ack(t Ticket) {
	if !slices.ContainsFunc(c.rewinds[t.rewinds:], func(to int64) bool { return to <= t.offset }) {
		c.Finish(t.offset, t.offset+1)
	}
}
