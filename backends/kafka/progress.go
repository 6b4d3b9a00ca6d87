package kafka

import (
	"fmt"
	"math"
	"strings"

	"github.com/millrace-go/millrace/internal/offsets"
)

const (
	noteFormat = "millrace/1 at=%d seen=%d"
	spanFormat = "%d+%d" // its distance from the span before, and its length
	// maxNote is half of a broker's default offset.metadata.max.bytes.
	maxNote = 2048
	// unknown stands for "any record may have been seen".
	unknown = math.MaxInt64
)

type span = offsets.Span

// progress is how far a group has got in one partition. Kafka stores the offset, and the rest is a note in the commit's metadata.
type progress struct {
	offsets.Set
	seen int64 // no record from here on has been given to a consumer
}

func progressAt(offset, seen int64) progress { return progress{offsets.Set{Offset: offset}, seen} }

// note leaves out the spans that do not fit, so their records may come again.
func (p progress) note() string {
	text, previous := fmt.Appendf(nil, noteFormat, p.Offset, max(p.seen, p.Offset)), p.Offset
	for _, s := range p.Done {
		longer := fmt.Appendf(text, " "+spanFormat, s.From-previous, s.To-s.From)
		if len(longer) > maxNote {
			break
		}
		text, previous = longer, s.To
	}
	return string(text)
}

// readProgress trusts a note only if it is whole and was written with this offset.
// Another client, or an operator's tool, may have made the commit. A negative offset means that there is none.
func readProgress(offset int64, note string) progress {
	bare, p := progressAt(max(offset, 0), unknown), progress{}
	if _, err := fmt.Sscanf(note, noteFormat, &p.Offset, &p.seen); err != nil || p.Offset != offset || offset < 0 {
		return bare
	}
	previous := offset
	for _, field := range strings.Fields(note)[3:] {
		var distance, length int64
		_, err := fmt.Sscanf(field, spanFormat, &distance, &length)
		s := span{From: previous + distance, To: previous + distance + length}
		if err != nil || s.From <= previous || s.To <= s.From {
			return bare
		}
		p.Done, previous = append(p.Done, s), s.To
	}
	return p
}
