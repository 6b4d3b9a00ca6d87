package queue

import (
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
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

// pump reads the transport until its channel closes or the handler stops. A message goes straight to the handler,
// unless the handler is ordered or paused, or the message must wait for its turn or a limit, was resent, or was delivered before and so may have crashed a process.
// Then it moves into the SQL queue: it is stored, and then acked.
//
// It reports whether it has ended the subscription itself, to wait for room.
func (h *Handler) pump() (left bool) {
	ctx, cancel := timing.Grace(h.taking, stopGrace)
	defer cancel()
	defer h.setPumping(false)
	for {
		batch := h.receive()
		if len(batch) == 0 {
			return false
		}
		h.reportConnected()
		direct, err := h.storeOrKeep(ctx, batch)
		if err != nil {
			return false
		}
		for _, d := range direct {
			if h.setPumping(true); !h.offerDirect(d) {
				return false
			}
		}
		if len(direct) == 0 {
			h.setPumping(false)
		}
		if h.room.exceeded && h.cfg.CanLeave {
			if h.room.exceeded = false; h.leaveUntilRoom() {
				return true
			}
		}
	}
}

func (h *Handler) setPumping(pumping bool) {
	h.pumping.Store(pumping)
	h.pumped.Raise()
}

// receive waits for a message, and adds those that are ready behind it, or that come before the next store is due.
func (h *Handler) receive() (batch []*message.Message) {
	msg := h.next()
	var storeDue <-chan time.Time
	if h.cfg.Ordered && !h.stores.Allow() {
		storeDue = time.After(storeGap)
		defer h.stores.Allow() // the wait earns the token for this store
	}
	for size := 0; msg != nil; {
		batch, size = append(batch, msg), size+envelope.Size(msg)
		if len(batch) == moveRows || size >= moveBytes {
			break
		}
		if 2*len(batch) >= h.cfg.Prefetch || 2*size >= h.cfg.PrefetchBytes { // soon the transport would wait for our acks
			storeDue = nil
		}
		msg = h.nextBefore(storeDue)
	}
	return batch
}

// nextBefore returns a message that is ready, or that comes before until. If until is nil, it does not wait.
func (h *Handler) nextBefore(until <-chan time.Time) (msg *message.Message) {
	if until == nil {
		select {
		case msg = <-h.source:
		default:
		}
		return msg
	}
	select {
	case msg = <-h.source:
	case <-until:
	}
	return msg
}

// next returns nil when the channel has closed or the handler stops.
func (h *Handler) next() *message.Message {
	if h.taking.Err() != nil {
		return nil
	}
	select {
	case msg := <-h.source:
		return msg
	default:
		h.setPumping(false)
	}
	h.waited.Store(true)
	h.waiting.Store(true)
	defer h.waiting.Store(false)
	var steady <-chan time.Time
	if h.disconnected.Load() {
		steady = time.After(steadyAfter)
	}
	select {
	case msg := <-h.source:
		return msg
	case <-h.taking.Done():
		return nil
	case <-steady:
		h.reportConnected()
		return h.next()
	}
}

// fitsInLane reports whether a message that is past a limit has a key, and can be stored as a row all the same.
func (h *Handler) fitsInLane(ctx context.Context, msg *message.Message) bool {
	const largestValue = 900 << 20 // of any database, with room to spare
	size := envelope.Size(msg)
	if msg.Metadata[envelope.Key] == "" || len(msg.UUID) > envelope.MaxID || size > largestValue {
		return false
	}
	for h.db.Pool().CheckPayload(ctx, size) != nil {
		if h.db.Answers(ctx) || timing.Sleep(ctx, time.Second) != nil {
			return false
		}
	}
	return true
}

// storeOrKeep settles the messages that cannot run now, and returns the others. It moves even those that
// the transport has taken back: leaving one out would let its successor overtake it.
func (h *Handler) storeOrKeep(ctx context.Context, batch []*message.Message) (direct []*Delivery, err error) {
	var moving []heal.Arrival
	wait := h.cfg.Ordered || h.consumer.Paused()
	for _, msg := range batch {
		label, wanted := h.cfg.Receiver.Arrive(msg)
		switch invalid := envelope.Check(msg, h.cfg.MaxPayload); {
		case !wanted:
			msg.Ack()
		case invalid != nil && h.cfg.Ordered && h.fitsInLane(ctx, msg):
			msg.Metadata[envelope.OverLimit] = invalid.Error()
			moving = append(moving, heal.Arrival{Row: tables.NewRow(h.queue, h.cfg.Topic, msg), Label: label})
		case invalid != nil:
			if err := h.cfg.Reject(ctx, msg, invalid); err != nil {
				return nil, err
			}
			h.cfg.Receiver.End(label, true)
			msg.Ack()
		case wait || label.IsResent() || !h.cfg.IsFirstDelivery(msg.Context()):
			row := tables.NewRow(h.queue, h.cfg.Topic, msg)
			if !wait && h.cfg.AckDelay > 0 { // if it killed the process before its ack is through, each crash would store another copy
				row.After, row.Reason = h.cfg.AckDelay, tables.ReasonResting
			}
			moving = append(moving, heal.Arrival{Row: row, Label: label})
		default:
			direct = append(direct, &Delivery{consumer: h.consumer, arrived: msg, label: label})
		}
		if msg.Metadata[envelope.Tenant] != "" {
			h.consumer.tenants.seen.Store(true)
		}
	}
	starting := h.mayStart(ctx, direct)
	for _, d := range direct[starting:] {
		if h.cfg.Takes == nil || h.cfg.Takes(d.arrived) {
			moving = append(moving, heal.Arrival{Row: tables.NewRow(h.queue, h.cfg.Topic, d.arrived), Label: d.label})
		} else {
			h.cfg.Receiver.End(d.label, true)
			d.arrived.Ack()
		}
	}
	for i := range moving {
		moving[i].AmongTenants = h.consumer.tenants.inUse()
	}
	if len(moving) > 0 {
		h.takeRoom(len(moving))
		if err := h.db.Persist(ctx, "queue messages", func(ctx context.Context, tx *sqldb.Tx) error { return h.cfg.Receiver.Store(ctx, tx, moving) }); err != nil {
			return nil, err
		}
	}
	for _, a := range moving {
		a.Message.Ack()
	}
	return direct[:starting], nil
}

// mayStart returns how many of the messages may go past the queue. A broker cannot skip a tenant or wait for a limit,
// so the others are stored, and the pump goes on to those behind them.
func (h *Handler) mayStart(ctx context.Context, arrived []*Delivery) int {
	c := h.consumer
	if c.limits.isReached() || c.tenants.inUse() && (c.tenants.backlog.Load() || h.cfg.Limits.perTenant() || h.limiter != nil) {
		return 0
	}
	if c.tenants.inUse() {
		arrived = arrived[:min(len(arrived), cap(h.slots)-len(h.slots))]
	}
	if c.limits == nil || len(arrived) == 0 || c.limits.admitInShare(arrived) {
		return len(arrived)
	}
	_ = h.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { // after an error none is admitted, and storing them reports it
		_, err := c.limits.admit(ctx, tx, arrived)
		return err
	})
	if refused := slices.IndexFunc(arrived, func(d *Delivery) bool { return !d.admitted.Load() }); refused >= 0 {
		return refused
	}
	return len(arrived)
}
