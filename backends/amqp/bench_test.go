//go:build integration

package amqp_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

const benchBatch, benchSenders = 1000, 3

// fill sends at least n messages of 256 bytes, as the forwarder would.
func (f *fixture) fill(b *amqp.Backend, n int) {
	batch := f.batch(numbers(benchBatch)...)
	for _, out := range batch {
		out.Message.Payload = make([]byte, 256)
	}
	var senders sync.WaitGroup
	for range benchSenders {
		senders.Go(func() {
			for sent := 0; sent < n; sent += benchBatch * benchSenders {
				assert.NoError(f, errors.Join(b.Send(f.Context(), batch)...))
			}
		})
	}
	senders.Wait()
}

func BenchmarkSend(b *testing.B) {
	f := on(b, testenv.AMQPURL(b))
	backend := f.open(amqp.Config{})
	f.declare(backend, f.sub)
	b.ResetTimer()
	f.fill(backend, b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
}

func BenchmarkConsume(b *testing.B) {
	f := on(b, testenv.AMQPURL(b))
	f.sub.Prefetch = 1000
	backend := f.open(amqp.Config{})
	f.declare(backend, f.sub)
	f.fill(backend, b.N)
	b.ResetTimer()
	messages := f.consume(backend, f.sub)
	for range b.N {
		(<-messages).Ack()
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
}
