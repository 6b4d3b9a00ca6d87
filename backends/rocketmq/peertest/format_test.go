package peertest

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

func TestABatchIsWrittenAsTheClientWritesIt(t *testing.T) {
	var ours, theirs []byte
	for _, body := range []string{"first", "\x00\x01\x02"} {
		msg := primitive.NewMessage("topic", []byte(body)).WithShardingKey("账户 7") // with more properties, their order would be random
		theirs = append(theirs, msg.Marshal()...)
		ours = (&remoting.Message{Body: []byte(body), Properties: map[string]string{remoting.GoShardingKey: "账户 7"}}).AppendTo(ours)
	}
	assert.Equal(t, theirs, ours)
}

// The brokers of the tests have no IPv6 address, so these records are made here.
func TestRecordsAreReadAsTheClientReadsThem(t *testing.T) {
	for _, flags := range []int{0, primitive.FlagBornHostV6, primitive.FlagStoreHostV6, primitive.FlagBornHostV6 | primitive.FlagStoreHostV6} {
		number := func(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }
		address := func(isIPv6 int) []byte { return bytes.Repeat([]byte{1}, 8+12*min(flags&isIPv6, 1)) }
		data := slices.Concat(make([]byte, 20), number(7), number(0), number(uint64(flags))[4:],
			number(1000), address(primitive.FlagBornHostV6), number(2000), address(primitive.FlagStoreHostV6),
			make([]byte, 12), []byte("\x00\x00\x00\x04body\x05topic\x00\x0aTAGS\x01paid\x02"))
		binary.BigEndian.PutUint32(data, uint32(len(data)))

		theirs := primitive.DecodeMessage(data)[0]
		records, err := remoting.ReadRecords(data, 0)
		require.NoError(t, err)
		ours := records[0]
		assert.Equal(t, []int64{theirs.QueueOffset, theirs.BornTimestamp, theirs.StoreTimestamp}, []int64{ours.Offset, ours.BornAt, ours.StoredAt})
		assert.Equal(t, theirs.Body, ours.Body)
		assert.Equal(t, theirs.GetProperties(), ours.Properties())
		assert.Equal(t, "paid", ours.Properties()[remoting.TagProperty])
	}
}
