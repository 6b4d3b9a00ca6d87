//go:build brokers

package kafka

import (
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

// BenchmarkSend compares Send with the bare client, on the same records in batches of 1000.
func BenchmarkSend(b *testing.B) {
	f := fixtureOn(b, testenv.KafkaURL(b))
	backend, batch := f.declared(func(s *backends.Settings) { s.Partitions = 0 }), f.keyedBatch()
	bare := f.client()
	for _, sender := range []struct {
		name string
		send func() error
	}{
		{"millrace", func() error { return errors.Join(backend.Send(f.Context(), batch)...) }},
		{"franz-go", func() error {
			records := make([]*kgo.Record, len(batch))
			for i, out := range batch {
				records[i] = toRecord(out.Topic, out.Message)
			}
			return bare.ProduceSync(f.Context(), records...).FirstErr()
		}},
	} {
		b.Run(sender.name, func(b *testing.B) {
			require.NoError(b, sender.send())
			for b.Loop() {
				require.NoError(b, sender.send())
			}
			b.ReportMetric(float64(b.N*len(batch))/b.Elapsed().Seconds(), "msg/s")
		})
	}
}

// BenchmarkDrain compares Consume, which acks each message, with the bare client in a group. Run it with -benchtime 100000x.
func BenchmarkDrain(b *testing.B) {
	for name, drain := range map[string]func(*fixture, *backend, int){
		"millrace": func(f *fixture, backend *backend, n int) {
			for messages := f.consume(backend).messages; n > 0; n-- {
				(<-messages).Ack()
			}
		},
		"franz-go": func(f *fixture, _ *backend, n int) {
			for bare := f.client(kgo.ConsumerGroup(f.group), kgo.ConsumeTopics(f.sub.Topic)); n > 0; {
				n -= bare.PollFetches(f.Context()).NumRecords()
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			f := fixtureOn(b, testenv.KafkaURL(b))
			f.sub.Prefetch = 1000
			backend, batch := f.declared(func(s *backends.Settings) { s.Partitions = 0 }), f.keyedBatch()
			for sent := 0; sent < b.N; sent += len(batch) {
				require.NoError(b, errors.Join(backend.Send(f.Context(), batch)...))
			}
			b.ResetTimer()
			drain(f, backend, b.N)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}

func (f *fixture) keyedBatch() []backends.Outgoing {
	batch := f.batch(numbered("m", 1000)...)
	for i, out := range batch {
		out.Message.Payload, out.Message.Metadata[envelope.Key] = make([]byte, 256), strconv.Itoa(i)
	}
	return batch
}
