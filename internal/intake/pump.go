package intake

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/poison"
)

// These bound one batch that moves into the SQL queue.
const (
	moveRows  = 500
	moveBytes = 4 << 20
)

// An ordered handler stores all its messages. Under a steady stream it does that once in storeGap, and
// not for each message. The first few after a quiet time do not wait.
const (
	storeGap   = 10 * time.Millisecond
	storeBurst = 4
)

// pump reads the transport until its channel closes or the intake stops. A message goes straight to the handler,
// unless the handler is ordered or paused, or the message was delivered before and so may have crashed a process.
// Then it moves into the SQL queue: it is stored, and then acked.
//
// It reports whether it has ended the subscription itself, to wait for room.
func (f *feeder) pump() (left bool) {
	ctx, cancel := timing.Grace(f.taking, stopGrace)
	defer cancel()
	defer f.setPumping(false)
	for {
		batch := f.receive()
		if len(batch) == 0 {
			return false
		}
		f.reportConnected()
		direct, err := f.storeOrKeep(ctx, batch)
		if err != nil {
			return false
		}
		for _, msg := range direct {
			if f.setPumping(true); !f.offerDirect(msg) {
				return false
			}
		}
		if len(direct) == 0 {
			f.setPumping(false)
		}
		if f.room.exceeded && f.cfg.CanLeave {
			if f.room.exceeded = false; f.leaveUntilRoom() {
				return true
			}
		}
	}
}

func (f *feeder) setPumping(pumping bool) {
	f.pumping.Store(pumping)
	f.pumped.Raise()
}

// receive waits for a message, and adds those that are ready behind it, or that come before the next store is due.
func (f *feeder) receive() (batch []*message.Message) {
	msg := f.next()
	var storeDue <-chan time.Time
	if f.cfg.Ordered && !f.stores.Allow() {
		storeDue = time.After(storeGap)
		defer f.stores.Allow() // the wait earns the token for this store
	}
	for size := 0; msg != nil; {
		batch, size = append(batch, msg), size+envelope.Size(msg)
		if len(batch) == moveRows || size >= moveBytes {
			break
		}
		if 2*len(batch) >= f.cfg.Prefetch || 2*size >= f.cfg.PrefetchBytes { // soon the transport would wait for our acks
			storeDue = nil
		}
		msg = f.nextBefore(storeDue)
	}
	return batch
}

// nextBefore returns a message that is ready, or that comes before until. If until is nil, it does not wait.
func (f *feeder) nextBefore(until <-chan time.Time) (msg *message.Message) {
	if until == nil {
		select {
		case msg = <-f.source:
		default:
		}
		return msg
	}
	select {
	case msg = <-f.source:
	case <-until:
	}
	return msg
}

// next returns nil when the channel has closed or the intake stops.
func (f *feeder) next() *message.Message {
	if f.taking.Err() != nil {
		return nil
	}
	select {
	case msg := <-f.source:
		return msg
	default:
		f.setPumping(false)
	}
	var steady <-chan time.Time
	if f.disconnected.Load() {
		steady = time.After(steadyAfter)
	}
	select {
	case msg := <-f.source:
		return msg
	case <-f.taking.Done():
		return nil
	case <-steady:
		f.reportConnected()
		return f.next()
	}
}

// fitsInLane reports whether a message that is past a limit has a key, and can be stored as a row all the same.
func (f *feeder) fitsInLane(ctx context.Context, msg *message.Message) bool {
	const largestValue = 900 << 20 // of any database, with room to spare
	size := envelope.Size(msg)
	if msg.Metadata[envelope.Key] == "" || len(msg.UUID) > envelope.MaxID || size > largestValue {
		return false
	}
	for f.db.Pool().CheckPayload(ctx, size) != nil {
		if f.db.Answers(ctx) || timing.Sleep(ctx, time.Second) != nil {
			return false
		}
	}
	return true
}

// storeOrKeep settles the messages that cannot run now, and returns the others. It moves even those that
// the transport has taken back: leaving one out would let its successor overtake it.
func (f *feeder) storeOrKeep(ctx context.Context, batch []*message.Message) (direct []*message.Message, err error) {
	var moving []tables.Row
	wait := f.cfg.Ordered || f.consumer.Paused()
	for _, msg := range batch {
		switch invalid := envelope.Check(msg, f.cfg.MaxPayload); {
		case invalid != nil && f.cfg.Ordered && f.fitsInLane(ctx, msg):
			msg.Metadata[envelope.OverLimit] = invalid.Error()
			moving = append(moving, tables.NewRow(f.queue, f.cfg.Topic, msg))
		case invalid != nil:
			if err := f.reject(ctx, msg, poison.Invalid, invalid); err != nil {
				return nil, err
			}
			msg.Ack()
		case wait || !backends.IsFirstDelivery(msg.Context()):
			row := tables.NewRow(f.queue, f.cfg.Topic, msg)
			if !wait && f.cfg.AckDelay > 0 { // if it killed the process before its ack is through, each crash would store another copy
				row.After, row.Reason = f.cfg.AckDelay, tables.ReasonResting
			}
			moving = append(moving, row)
		default:
			direct = append(direct, msg)
		}
	}
	if len(moving) > 0 {
		f.takeRoom(len(moving))
		if err := f.store(ctx, moving...); err != nil {
			return nil, err
		}
	}
	for _, row := range moving {
		row.Message.Ack()
	}
	return direct, nil
}
