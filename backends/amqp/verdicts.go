package amqp

import (
	"cmp"

	"github.com/rabbitmq/amqp091-go"
)

// verdicts gathers what to tell the broker about deliveries, which must be added oldest first.
type verdicts struct {
	upTo        uint64 // one frame acks everything up to this tag
	gap, rewind bool
	acks, nacks []uint64
}

// add reports whether the delivery is settled.
func (v *verdicts) add(h *held, ordered bool) bool {
	select {
	case <-h.msg.Acked():
		if v.gap {
			v.acks = append(v.acks, h.tag)
		} else {
			v.upTo = h.tag
		}
		return true
	default:
	}
	v.gap = true
	select {
	case <-h.msg.Nacked():
		if ordered {
			v.rewind = true
			return false
		}
		v.nacks = append(v.nacks, h.tag)
		return true
	default:
		return false
	}
}

func (v *verdicts) send(ch *amqp091.Channel) error {
	var err error
	if v.upTo > 0 {
		err = ch.Ack(v.upTo, true)
	}
	for _, tag := range v.acks {
		err = cmp.Or(err, ch.Ack(tag, false))
	}
	for _, tag := range v.nacks {
		err = cmp.Or(err, ch.Nack(tag, false, true))
	}
	if v.rewind {
		return errRewind
	}
	return err
}
