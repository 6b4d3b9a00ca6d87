package amqp

import (
	"cmp"

	"github.com/rabbitmq/amqp091-go"
)

// ackBatch collects the acks and nacks to send to the broker. Add the deliveries oldest first.
type ackBatch struct {
	upTo        uint64 // one frame acks everything up to this tag
	gap, rewind bool
	acks, nacks []uint64
}

// add reports whether the delivery is settled. A batch is acked once all its messages are, and one nack brings all of them back.
func (b *ackBatch) add(h *held, ordered bool) bool {
	acked, nacked := 0, false
	for _, msg := range h.messages {
		select {
		case <-msg.Acked():
			acked++
		case <-msg.Nacked():
			nacked = true
		default:
		}
	}
	switch {
	case acked == len(h.messages) && b.gap:
		b.acks = append(b.acks, h.tag)
	case acked == len(h.messages):
		b.upTo = h.tag
	case nacked && !ordered:
		b.gap, b.nacks = true, append(b.nacks, h.tag)
	default:
		b.gap, b.rewind = true, b.rewind || nacked
		return false
	}
	return true
}

func (b *ackBatch) send(ch *amqp091.Channel) error {
	var err error
	if b.upTo > 0 {
		err = ch.Ack(b.upTo, true)
	}
	for _, tag := range b.acks {
		err = cmp.Or(err, ch.Ack(tag, false))
	}
	for _, tag := range b.nacks {
		err = cmp.Or(err, ch.Nack(tag, false, true))
	}
	if b.rewind {
		return errRewind
	}
	return err
}
