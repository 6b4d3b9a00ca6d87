package kafka

import (
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/offsets"
)

const (
	notePrefix  = "millrace/"
	noteFormat  = notePrefix + "2 at=%d seen=%d topic=%s start=%d@%d"
	firstFormat = notePrefix + "1 at=%d seen=%d" // the first release's
	spanFormat  = "%d+%d"                        // its distance from the span before, and its length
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
	// epoch is the newest leader epoch of the finished records, or -1. A log loses its end only when it gets a new leader,
	// so a record of a later epoch is never finished, whatever its offset.
	epoch int32
	start start
	noted bool // it was committed by Millrace
}

// A start is where a subscription began, or where its group was taken over. Its epoch is -1 if that is not known.
type start struct {
	offset int64
	epoch  int32
}

// follows reports whether the record was in the log before the start, and so is not the subscription's to handle.
func (s start) follows(record *kgo.Record) bool {
	return record.Offset < s.offset && record.LeaderEpoch <= s.epoch
}

func progressAt(offset int64) progress {
	return progress{Set: offsets.Set{Offset: offset}, seen: unknown, epoch: -1, start: start{epoch: -1}}
}

// fit drops what the progress says about records that the partition does not have. If it has no start, this is it.
func (p *progress) fit(log extent) {
	p.seen, p.start.offset = min(p.seen, log.To), min(p.start.offset, log.To)
	if p.ForgetFrom(max(log.To, p.Offset)); p.Offset > log.To {
		return // the client finds out where to go on
	}
	if p.epoch < 0 {
		p.epoch = log.epoch
	}
	if p.start.epoch < 0 {
		p.start = start{p.Offset, p.epoch}
	}
}

// note leaves out the spans that do not fit, so their records may come again.
// It names the topic by its id, because Kafka takes a commit for any topic that has the same name.
func (p progress) note(topic kadm.TopicID) string {
	text, previous := fmt.Appendf(nil, noteFormat, p.Offset, max(p.seen, p.Offset), topic, p.start.offset, p.start.epoch), p.Offset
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
func readProgress(topic kadm.TopicID, offset int64, epoch int32, note string) progress {
	bare, format := progressAt(max(offset, 0)), noteFormat
	if offset < 0 {
		return bare
	}
	bare.epoch = epoch
	p, id := bare, topic.String()
	fields := []any{&p.Offset, &p.seen, &id, &p.start.offset, &p.start.epoch}
	if strings.HasPrefix(note, notePrefix+"1 ") {
		format, fields = firstFormat, fields[:2]
	}
	if _, err := fmt.Sscanf(note, format, fields...); err != nil || p.Offset != offset {
		return bare
	}
	if id != topic.String() { // the topic was made again, so all of it is unread
		p = progressAt(0)
		p.noted = true
		return p
	}
	previous := offset
	for _, field := range strings.Fields(note)[len(strings.Fields(format)):] {
		var distance, length int64
		_, err := fmt.Sscanf(field, spanFormat, &distance, &length)
		s := span{From: previous + distance, To: previous + distance + length}
		if err != nil || s.From <= previous || s.To <= s.From {
			return bare
		}
		p.Done, previous = append(p.Done, s), s.To
	}
	p.noted = true
	return p
}
