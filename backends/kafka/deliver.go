package kafka

import (
	"bytes"
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
)

// A delivery is one message that the reader was given for a record.
type delivery struct {
	*message.Message
	end context.CancelFunc
}

// deliver gives a record to the reader, unless it is finished already. It returns false once the partition takes no more.
func (c *consumer) deliver(p *partition, record *kgo.Record) bool {
	offset, size := record.Offset, sizeOf(record)
	c.mu.Lock()
	for {
		if p.closing || p.ctx.Err() != nil {
			c.mu.Unlock()
			return false
		}
		if c.skip(p, record) {
			c.mu.Unlock()
			return true
		}
		if c.runsShort(p) {
			c.acked.Raise()
			c.short.Raise()
		}
		if offset < p.reserved && c.held < c.prefetch && (c.held == 0 || c.heldBytes+size <= c.prefetchBytes) {
			break
		}
		c.mu.Unlock()
		_ = c.room.Wait(p.ctx)
		c.mu.Lock()
	}
	original, first := toMessage(record), offset >= p.seen
	p.next, p.epoch, p.pending[offset] = offset+1, record.LeaderEpoch, original
	c.held, c.heldBytes = c.held+1, c.heldBytes+size
	p.watchers.Add(1)
	c.mu.Unlock()

	d := c.offer(p, original, first)
	go func() {
		defer p.watchers.Done()
		for d.nacked(p.ctx) {
			d = c.offer(p, original, false)
		}
		c.settle(p, offset, original, size, isClosed(d.Acked()))
		d.end()
	}()
	return true
}

// skip passes over the offsets before the record, which hold nothing to deliver, and over the record itself if it needs no delivery.
func (c *consumer) skip(p *partition, record *kgo.Record) bool {
	skipped := span{p.next, record.Offset}
	if record.Attrs.IsControl() || p.finished(record.Offset) {
		skipped.to++
	}
	if skipped.from < skipped.to {
		p.finish(skipped)
		p.next, p.changed = skipped.to, true
		c.acked.Raise()
	}
	return skipped.to > record.Offset
}

// offer waits for room in the channel, which may still hold messages of partitions that have moved.
// Those are never taken out again: the reader could then get a message without the one before it.
func (c *consumer) offer(p *partition, original *message.Message, first bool) delivery {
	ctx, end := context.WithCancel(p.ctx)
	if first {
		ctx = backends.WithFirstDelivery(ctx)
	}
	msg := original.Copy()
	msg.Payload = bytes.Clone(msg.Payload) // the reader may change it, and a nack must bring back the original
	msg.SetContext(ctx)
	select {
	case c.out <- msg:
	case <-p.ctx.Done():
	}
	return delivery{msg, end}
}

// nacked waits for the reader's answer or the end of ctx, and reports whether the record must be offered again.
func (d delivery) nacked(ctx context.Context) bool {
	select {
	case <-d.Nacked():
		d.end()
		return ctx.Err() == nil
	case <-d.Acked():
	case <-ctx.Done():
	}
	return false
}

func (c *consumer) settle(p *partition, offset int64, original *message.Message, size int, acked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held, c.heldBytes = c.held-1, c.heldBytes-size
	c.room.Raise()
	if acked && p.pending[offset] == original { // after a rewind, the offset may be another record's
		delete(p.pending, offset)
		p.finish(span{offset, offset + 1})
		p.changed = true
		c.acked.Raise()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
