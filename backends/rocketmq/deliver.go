package rocketmq

import (
	"container/list"
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/timing"
)

// deliver waits for room while taking lasts, and passes a message on. The message is valid while holding lasts.
func (r *reader) deliver(taking, holding context.Context, stored record) error {
	offset := stored.offset()
	if err := r.awaitOldest(taking, offset); err != nil {
		return err
	}
	if err := r.count.Acquire(taking, 1); err != nil {
		return err
	}
	original := stored.decode(r.queue, r.cfg.MaxPayload)
	size := int64(min(envelope.Size(original), r.maxBytes))
	if err := r.bytes.Acquire(taking, size); err != nil {
		r.count.Release(1)
		return err
	}
	release := func() { r.bytes.Release(size); r.count.Release(1) }

	first := r.exclusive && offset >= r.unseen && r.hasLock()
	place := r.progress.add(offset)
	msg, cancel := r.offer(taking, holding, original, first)
	if msg == nil {
		release()
		return taking.Err()
	}
	r.unseen = max(r.unseen, offset+1)
	r.watchers.Go(func() {
		defer release()
		// A nacked message comes again from here, so RocketMQ's retry topic counts no attempts.
		for ; msg != nil; msg, cancel = r.offer(holding, holding, original, false) {
			acked := awaitAck(holding, msg)
			if cancel(); acked {
				r.progress.ack(place)
				return
			}
		}
	})
	return nil
}

// awaitOldest bounds how many acked messages would come again after a crash, behind one that is not acked.
func (r *reader) awaitOldest(ctx context.Context, offset int64) error {
	for warned := false; ; warned = true {
		changed := r.progress.changed.Next()
		oldest, held := r.progress.oldest()
		if !held || offset-oldest < r.cfg.maxAhead {
			return nil
		}
		if !warned {
			r.report(ctx, fmt.Errorf("queue %d waits for the ack of offset %d, which is %d messages behind", r.queue.ID, oldest, offset-oldest))
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// offer puts a copy of the message in the consumer's channel. It returns nil if waiting ends first.
func (r *reader) offer(waiting, holding context.Context, original *message.Message, first bool) (*message.Message, context.CancelFunc) {
	if waiting.Err() != nil {
		return nil, nil
	}
	ctx, cancel := context.WithCancel(holding)
	if first {
		ctx = backends.WithFirstDelivery(ctx)
	}
	msg := original.Copy()
	msg.SetContext(ctx)
	select {
	case r.out <- msg:
		return msg, cancel
	case <-waiting.Done():
		cancel()
		return nil, nil
	}
}

// awaitAck counts an ack that came before ctx ended, even if it notices both at once.
func awaitAck(ctx context.Context, msg *message.Message) bool {
	select {
	case <-msg.Acked():
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	select {
	case <-msg.Acked():
		return true
	default:
		return false
	}
}

// progress is how far a queue has been delivered and acked.
type progress struct {
	moved   timing.Signal    // there is a new offset to commit
	changed timing.Broadcast // the same, for a reader that waits

	mu      sync.Mutex
	end     int64     // the offset after the last delivery
	unacked list.List // offsets, oldest first
}

func (p *progress) next() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.end
}

func (p *progress) oldest() (offset int64, held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if front := p.unacked.Front(); front != nil {
		return front.Value.(int64), true
	}
	return p.end, false
}

// acked returns the offset before which every message is acked.
func (p *progress) acked() int64 {
	offset, _ := p.oldest()
	return offset
}

func (p *progress) add(offset int64) *list.Element {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = offset + 1
	return p.unacked.PushBack(offset)
}

func (p *progress) ack(place *list.Element) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if place == p.unacked.Front() {
		p.moved.Raise()
		p.changed.Raise()
	}
	p.unacked.Remove(place)
}

// skipTo follows the broker to another offset. Going back forgets the deliveries from there on, which will come again.
func (p *progress) skipTo(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for last := p.unacked.Back(); last != nil && last.Value.(int64) >= offset; last = p.unacked.Back() {
		p.unacked.Remove(last)
	}
	if offset != p.end {
		p.end = offset
		p.moved.Raise()
	}
}
