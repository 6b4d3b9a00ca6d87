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

// add reports whether the delivery is settled.
func (b *ackBatch) add(h *held, ordered bool) bool {
	select {
	case <-h.msg.Acked():
		if b.gap {
			b.acks = append(b.acks, h.tag)
		} else {
			b.upTo = h.tag
		}
		return true
	default:
	}
	b.gap = true
	select {
	case <-h.msg.Nacked():
		if ordered {
			b.rewind = true
			return false
		}
		b.nacks = append(b.nacks, h.tag)
		return true
	default:
		return false
	}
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
