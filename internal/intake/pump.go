package intake

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/pause"
	"github.com/millrace-go/millrace/internal/queue"
)

// One move into the SQL queue stops growing at either bound.
const (
	moveRows  = 500
	moveBytes = 4 << 20
)

// pump reads the transport until its channel closes or the intake stops. A message goes straight to the handler,
// unless it must wait for its key or may be the one that crashed a process. Then it moves into the SQL queue:
// it is stored, and then acked.
func (s *session) pump() {
	ctx, cancel := pause.Grace(s.taking, stopGrace)
	defer cancel()
	defer s.setPumping(false)
	for {
		batch := s.receive()
		if len(batch) == 0 {
			return
		}
		s.reportConnected()
		direct, err := s.sort(ctx, batch)
		if err != nil {
			return
		}
		for _, msg := range direct {
			if s.setPumping(true); !s.offerDirect(msg) {
				return
			}
		}
		if len(direct) == 0 || len(s.source) == 0 {
			s.setPumping(false)
		}
	}
}

func (s *session) setPumping(pumping bool) {
	s.pumping.Store(pumping)
	s.pumped.Raise()
}

// receive waits for a message, and adds those that are ready behind it.
func (s *session) receive() (batch []*message.Message) {
	var steady <-chan time.Time
	if s.disconnected.Load() {
		steady = time.After(steadyAfter)
	}
	var msg *message.Message
	select {
	case msg = <-s.source:
	case <-s.taking.Done():
	case <-steady:
		s.reportConnected()
		return s.receive()
	}
	for size := 0; msg != nil; {
		batch, size = append(batch, msg), size+queue.Size(msg)
		if len(batch) == moveRows || size >= moveBytes {
			break
		}
		select {
		case msg = <-s.source:
		default:
			msg = nil
		}
	}
	return batch
}

// sort settles the messages that cannot run now, and returns the others. It moves even those that
// the transport has taken back: leaving one out would let its successor overtake it.
func (s *session) sort(ctx context.Context, batch []*message.Message) (direct []*message.Message, err error) {
	var moving []queue.Row
	wait := s.cfg.Ordered || s.consumer.Paused()
	for _, msg := range batch {
		switch invalid := envelope.Check(msg, s.cfg.MaxPayload); {
		case invalid != nil:
			if err := s.reject(ctx, msg, invalid); err != nil {
				return nil, err
			}
			msg.Ack()
		case wait || !backends.IsFirstDelivery(msg.Context()):
			moving = append(moving, queue.NewRow(s.queue, s.cfg.Topic, msg))
		default:
			direct = append(direct, msg)
		}
	}
	if len(moving) > 0 {
		if err := s.store(ctx, moving...); err != nil {
			return nil, err
		}
	}
	for _, row := range moving {
		row.Message.Ack()
	}
	return direct, nil
}
