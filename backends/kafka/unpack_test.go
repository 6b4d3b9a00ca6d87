//go:build brokers

package kafka

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/defaults"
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
	const records, partitions = 1500, 3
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
			require.Less(t, liveHeap()-before, 3*defaults.PrefetchBytes)
		}
		if i == records/2 {
			require.NotContains(t, taken, 0, "a partition waits for the backlog of the others")
		}
		msg.Ack()
	}
	f.awaitBacklog(b, 0)
	require.NotContains(t, f.log(), "unpack")
}
