//go:build brokers

package kafka

import (
	"cmp"
	"fmt"
	"runtime"
	"strconv"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It measures the heap, so no other test runs beside it.
func TestRecordsThatCompressWellStayWithinThePrefetch(t *testing.T) {
	const records, partitions = 600, 3
	f := fixtureOn(t, testenv.KafkaURL(t))
	f.sub.Prefetch = records
	b := f.declared(func(s *backends.Settings) { s.Partitions = partitions })
	packing := f.client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(2<<20),
		kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	payload := make([]byte, 1<<20)
	for i := range records {
		record := &kgo.Record{Topic: f.sub.Topic, Partition: int32(i % partitions), Value: payload, Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(strconv.Itoa(i))}}}
		require.NoError(t, packing.ProduceSync(t.Context(), record).FirstErr())
	}

	before, r := liveHeap(), f.consume(b)
	var taken [partitions]int
	for i := range records {
		msg := r.next()
		n, _ := strconv.Atoi(msg.UUID)
		require.Equal(t, taken[n%partitions], n/partitions, "a record is missing, or has come twice")
		require.Len(t, msg.Payload, len(payload))
		if taken[n%partitions]++; i%100 == 0 {
			// The window has two copies of each message. Two fetches add a quarter each, and the rest is for the decoder.
			require.Less(t, liveHeap()-before, 3*envelope.DefaultPrefetchBytes)
		}
		if i == records/2 {
			require.NotContains(t, taken, 0, "a partition waits for the backlog of the others")
		}
		msg.Ack()
	}
	f.awaitBacklog(b, 0)
	require.NotContains(t, f.log(), "unpack")
}

func TestAHugeRecordSparesTheOthersOfItsBatch(t *testing.T) {
	f := newFixture(t)
	b := f.declared()
	r, huge := f.consume(b), make([]byte, b.largestBatch())
	for i, codec := range []kgo.CompressionCodec{kgo.ZstdCompression(), kgo.GzipCompression(), kgo.Lz4Compression()} {
		f.produceBatch(codec, []byte("before"), huge, []byte("after"))
		got := message.Messages{r.next(), r.next(), r.next()}
		assert.Equal(t, []string{"0", "1", "2"}, got.IDs())
		assert.Equal(t, []string{"before", "after"}, []string{string(got[0].Payload), string(got[2].Payload)})
		assert.ErrorContains(t, envelope.Check(got[1], 1<<10), fmt.Sprintf("offset %d of partition 0", 3*i+1))
		assert.Equal(t, "account-7", got[1].Metadata[envelope.Key], "it holds its key")
		assert.False(t, envelope.IsTombstone(got[1]))
	}
}

// produceBatch writes the values as one batch. Their ids are their indexes.
func (f *fixture) produceBatch(codec kgo.CompressionCodec, values ...[]byte) {
	packing := f.client(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(80<<20), kgo.ManualFlushing())
	answers := kgo.AbortingFirstErrPromise(packing)
	for i, value := range values {
		headers := []kgo.RecordHeader{{Key: idHeader, Value: []byte(strconv.Itoa(i))}}
		packing.Produce(f.Context(), &kgo.Record{Topic: f.sub.Topic, Key: []byte("account-7"), Value: value, Headers: headers}, answers.Promise())
	}
	require.NoError(f, cmp.Or(packing.Flush(f.Context()), answers.Err()))
}
