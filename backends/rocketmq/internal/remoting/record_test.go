package remoting

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// stored returns a record at offset 7, whose producer has an IPv4 address.
func stored(flags uint32, body []byte) []byte {
	const offsetAt, flagsAt, bodySizeAt = 20, 36, 84
	head := make([]byte, bodySizeAt)
	binary.BigEndian.PutUint64(head[offsetAt:], 7)
	binary.BigEndian.PutUint32(head[flagsAt:], flags)
	data := slices.Concat(binary.BigEndian.AppendUint32(head, uint32(len(body))), body, []byte("\x01t\x00\x04k\x01v\x02"))
	binary.BigEndian.PutUint32(data, uint32(len(data)))
	return data
}

func TestADamagedBatchStaysOneRecord(t *testing.T) {
	batch := (&Message{Body: []byte("b")}).AppendTo((&Message{Body: []byte("a")}).AppendTo(nil))
	records, err := ReadRecords(stored(batchFlag, batch), 8)
	require.NoError(t, err)
	require.Len(t, records, 1)
	assert.Equal(t, "b", string(records[0].Body))
	assert.False(t, records[0].DamagedBatch())

	for _, damaged := range [][]byte{nil, batch[:len(batch)-1], append(slices.Clone(batch), 0, 0, 0, 0)} {
		records, err = ReadRecords(stored(batchFlag, damaged), 7)
		require.NoError(t, err)
		require.Len(t, records, 1)
		assert.True(t, records[0].DamagedBatch())
		assert.Equal(t, map[string]string{"k": "v"}, records[0].Properties())
	}
}

func TestADamagedPullIsAnErrorAndNoPanic(t *testing.T) {
	whole := stored(batchFlag, (&Message{Body: []byte("a")}).AppendTo(nil))
	for size := 1; size < len(whole); size++ {
		_, err := ReadRecords(whole[:size], 0)
		require.ErrorContains(t, err, "incomplete", "%d bytes", size)
	}
	rapid.Check(t, func(t *rapid.T) {
		data := slices.Clone(whole)
		data[rapid.IntRange(0, len(data)-1).Draw(t, "place")] = rapid.Byte().Draw(t, "value")
		if records, err := ReadRecords(data, 0); err == nil {
			assert.LessOrEqual(t, len(records), 1)
		}
	})
}
