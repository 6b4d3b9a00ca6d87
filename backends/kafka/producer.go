package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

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

// send returns each record's answer. The client keeps the records.
func (p *producer) send(ctx context.Context, records ...*kgo.Record) []error {
	client, err := p.current()
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return slices.Repeat([]error{err}, len(records))
	}
	answers := produce(ctx, client, records)
	// A user who may write to no topic gets no producer id, and the client never asks for one again.
	if slices.ContainsFunc(answers, func(err error) bool { return errors.Is(err, kerr.ClusterAuthorizationFailed) }) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.drop(client)
	}
	return answers
}

// renew is for a topic that was made again, which the client does not follow. If the whole cluster is new,
// it may also give this client's producer id to another, and then take the records of one for copies of the other's.
func (p *producer) renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(p.client)
}

// drop closes the client if it is the current one. It needs mu.
func (p *producer) drop(client *kgo.Client) {
	if client != nil && p.client == client {
		p.client = nil
		client.Close()
	}
}

func (p *producer) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.drop(p.client)
}

// produce returns when ctx ends, though the client may still wait for a broker.
func produce(ctx context.Context, client *kgo.Client, records []*kgo.Record) []error {
	answers, answered := make([]error, len(records)), make([]atomic.Bool, len(records))
	var left atomic.Int64
	left.Store(int64(len(records)))
	all := make(chan struct{})
	answer := func(i int, err error) { // only the first counts
		if !answered[i].Swap(true) {
			if answers[i] = err; left.Add(-1) == 0 {
				close(all)
			}
		}
	}
	for i, record := range records {
		client.Produce(ctx, record, func(_ *kgo.Record, err error) { answer(i, err) })
	}
	defer context.AfterFunc(ctx, func() {
		for i := range records {
			answer(i, fmt.Errorf("no answer from the broker: %w", ctx.Err()))
		}
	})()
	<-all
	return answers
}
