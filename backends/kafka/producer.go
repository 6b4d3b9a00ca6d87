package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A producer has a client that writes records, and replaces it when it can write no more.
type producer struct {
	backend    *backend
	batchLimit func(topic string) int32

	mu     sync.Mutex
	client *kgo.Client
	closed bool
}

// current keeps the client's defaults of idempotence and acks from all in-sync replicas.
func (p *producer) current() (_ *kgo.Client, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if p.client == nil {
		p.client, err = p.backend.newClient(
			kgo.ProducerLinger(0),
			kgo.ProducerBatchMaxBytesFn(p.batchLimit),
			kgo.ProducerBatchCompression(kgo.NoCompression()), // so a limit does not depend on a message's content
			kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int { return partitionOf })),
			kgo.AllowIdempotentProduceCancellation(),
		)
	}
	return p.client, err
}

// byKey is the Java client's choice. It has no state for records with a key.
var byKey = kgo.StickyKeyPartitioner(nil).ForTopic("")

// partitionOf places a record among n partitions. The sender has chosen for one without a key.
func partitionOf(record *kgo.Record, n int) int {
	if record.Key == nil {
		return int(record.Partition) % n
	}
	return byKey.Partition(record, n)
}

// send sets each parcel's answer.
func (p *producer) send(ctx context.Context, parcels ...parcel) {
	client, err := p.current()
	if err != nil {
		answerAll(parcels, err)
		return
	}
	produce(ctx, client, parcels)
	// A user who may write to no topic gets no producer id, and the client never asks for one again.
	if slices.ContainsFunc(parcels, func(sent parcel) bool { return errors.Is(*sent.answer, kerr.ClusterAuthorizationFailed) }) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.client == client {
			p.client = nil
			client.Close()
		}
	}
}

// forget is for a topic that was deleted and made again, which the client does not follow.
func (p *producer) forget(topic string) {
	if client, err := p.current(); err == nil {
		client.PurgeTopicsFromProducing(topic)
	}
}

func (p *producer) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = true; p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// produce returns when ctx ends, though the client may still wait for a broker.
func produce(ctx context.Context, client *kgo.Client, parcels []parcel) {
	if err := ctx.Err(); err != nil {
		answerAll(parcels, err)
		return
	}
	var mu sync.Mutex
	answered, left, all := make([]bool, len(parcels)), len(parcels), make(chan struct{})
	for i, p := range parcels {
		// The client writes to the record that it is given, so each try has its own.
		record := &kgo.Record{Topic: p.record.Topic, Partition: p.record.Partition, Key: p.record.Key, Value: p.record.Value, Headers: p.record.Headers}
		client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			mu.Lock()
			defer mu.Unlock()
			if answered[i] {
				return
			}
			answered[i], *p.answer = true, err
			if left--; left == 0 {
				close(all)
			}
		})
	}
	select {
	case <-all:
	case <-ctx.Done():
	}
	mu.Lock()
	defer mu.Unlock()
	for i, p := range parcels {
		if !answered[i] {
			answered[i], *p.answer = true, fmt.Errorf("no answer from the broker: %w", ctx.Err())
		}
	}
}
