package kafka

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
)

const (
	noteFormat = "millrace/1 at=%d seen=%d"
	spanFormat = "%d+%d" // its distance from the span before, and its length
	// maxNote is half of a broker's default offset.metadata.max.bytes.
	maxNote = 2048
	// unknown stands for "any record may have been seen".
	unknown = math.MaxInt64
)

// A span is the offsets from from up to, but not including, to.
type span struct{ from, to int64 }

// progress is how far a group has got in one partition. Kafka stores the offset, and the rest is a note in the commit's metadata.
type progress struct {
	offset int64  // every record before it is finished
	done   []span // the finished records after it, in order; no two spans touch
	seen   int64  // no record from here on has been given to a consumer
}

// startAt is the progress of a group that has seen nothing from offset on.
func startAt(offset int64) progress { return progress{offset: offset, seen: offset} }

// finish records that the offsets of s need no delivery.
func (p *progress) finish(s span) {
	if s.from = max(s.from, p.offset); s.from >= s.to {
		return
	}
	first := sort.Search(len(p.done), func(i int) bool { return p.done[i].to >= s.from })
	last := first
	for ; last < len(p.done) && p.done[last].from <= s.to; last++ {
		s = span{min(s.from, p.done[last].from), max(s.to, p.done[last].to)}
	}
	if s.from == p.offset {
		p.offset, p.done = s.to, slices.Delete(p.done, 0, last)
	} else {
		p.done = slices.Replace(p.done, first, last, s)
	}
}

func (p *progress) finished(offset int64) bool {
	i := sort.Search(len(p.done), func(i int) bool { return p.done[i].to > offset })
	return offset < p.offset || i < len(p.done) && p.done[i].from <= offset
}

// unfinished counts the offsets of s that are not finished.
func (p *progress) unfinished(s span) int64 {
	s.from = max(s.from, p.offset)
	count := max(s.to-s.from, 0)
	for _, done := range p.done {
		count -= max(min(done.to, s.to)-max(done.from, s.from), 0)
	}
	return count
}

// forgetFrom takes back what was finished from offset on, because the broker will use those offsets for other records.
func (p *progress) forgetFrom(offset int64) {
	p.offset = min(p.offset, offset)
	p.done = slices.DeleteFunc(p.done, func(s span) bool { return s.from >= offset })
	if last := len(p.done) - 1; last >= 0 {
		p.done[last].to = min(p.done[last].to, offset)
	}
}

// note leaves out the spans that do not fit, so their records may come again.
func (p *progress) note() string {
	text, previous := fmt.Appendf(nil, noteFormat, p.offset, max(p.seen, p.offset)), p.offset
	for _, s := range p.done {
		longer := fmt.Appendf(text, " "+spanFormat, s.from-previous, s.to-s.from)
		if len(longer) > maxNote {
			break
		}
		text, previous = longer, s.to
	}
	return string(text)
}

// readProgress trusts a note only if it is whole and was written with this offset.
// Another client, or an operator's tool, may have made the commit. A negative offset means that there is none.
func readProgress(offset int64, note string) progress {
	bare, p := progress{offset: max(offset, 0), seen: unknown}, progress{}
	if _, err := fmt.Sscanf(note, noteFormat, &p.offset, &p.seen); err != nil || p.offset != offset || offset < 0 {
		return bare
	}
	previous := offset
	for _, field := range strings.Fields(note)[3:] {
		var distance, length int64
		_, err := fmt.Sscanf(field, spanFormat, &distance, &length)
		s := span{previous + distance, previous + distance + length}
		if err != nil || s.from <= previous || s.to <= s.from {
			return bare
		}
		p.done, previous = append(p.done, s), s.to
	}
	return p
}
