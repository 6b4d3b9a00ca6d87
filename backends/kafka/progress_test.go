package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/internal/offsets"
)

var someTopic = kadm.TopicID{1}

func TestProgressAgreesWithASet(t *testing.T) {
	const size = 40
	rapid.Check(t, func(t *rapid.T) {
		var p progress
		var finished [size]bool
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			from := rapid.Int64Range(0, size-4).Draw(t, "from")
			to, finish := from+rapid.Int64Range(0, 3).Draw(t, "length"), rapid.IntRange(0, 9).Draw(t, "kind") < 9
			if finish {
				p.Finish(from, to)
			} else {
				p.ForgetFrom(from)
				to = size
			}
			for offset := from; offset < to; offset++ {
				finished[offset] = finish
			}
			p = readProgress(someTopic, p.Offset, 0, p.note(someTopic))
			var unfinished int64
			for offset, want := range finished {
				require.Equal(t, want, p.Finished(int64(offset)), "offset %d", offset)
				if !want {
					unfinished++
				}
			}
			require.Equal(t, unfinished, p.Unfinished(0, size))
			require.False(t, finished[p.Offset], "the offset is the first unfinished record")
		}
	})
}

func TestALongNoteLeavesOutTheLastAcks(t *testing.T) {
	p := progress{seen: 9000}
	for offset := int64(1); offset < 9000; offset += 2 {
		p.Finish(offset, offset+1)
	}
	assert.LessOrEqual(t, len(p.note(someTopic)), maxNote)
	read := readProgress(someTopic, 0, 0, p.note(someTopic))
	assert.Greater(t, len(read.Done), 400)
	assert.Equal(t, progress{Set: offsets.Set{Done: p.Done[:len(read.Done)]}, seen: 9000, noted: true}, read)
}

func TestTheFirstReleasesNoteIsRead(t *testing.T) {
	want := progress{Set: offsets.Set{Offset: 5, Done: []span{{From: 6, To: 8}}}, seen: 9, epoch: 3, start: start{epoch: -1}, noted: true}
	assert.Equal(t, want, readProgress(someTopic, 5, 3, "millrace/1 at=5 seen=9 1+2"))
}

func TestAStrangeNoteIsIgnored(t *testing.T) {
	for _, note := range []string{
		"", "sarama", "millrace/1 at=6 seen=9 1+1", "millrace/1 at=5 seen=9 1+1 x", "millrace/1 at=5 seen=9 0+1",
		"millrace/1 at=5 seen=9 1+-1", "millrace/1 at=5 seen=9 1+9223372036854775807",
	} {
		assert.Equal(t, progressAt(5), readProgress(someTopic, 5, -1, note), note)
	}
}
