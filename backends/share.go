package backends

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/timing"
)

// The pause between two looks at all of a share's messages. It grows while they find nothing.
const minSweepPause, maxSweepPause = 2 * time.Millisecond, 16 * time.Millisecond

// A Delivery is a message that a driver has received.
type Delivery struct {
	Message *message.Message
	// Context is the parent of the message's context. Default: one with the values of the share's.
	Context context.Context
	// Repeat is for a transport that cannot take back one message. The reader then gets copies, until it acks one.
	Repeat bool
	// Offering, if set, is called just before the reader can see the message, and never once [Share.Close] has returned.
	// It reports whether no consumer has seen the message before: see [WithFirstDelivery].
	Offering func() (first bool)
	// Settle is called once: after an ack, after a nack, or when the share ends. It must not block.
	Settle func(acked bool)
}

// A Share is the part of a [Window] that a transport takes back at once, such as a partition or a channel.
// One goroutine watches all its messages.
type Share struct {
	window                  *Window
	values, taking, holding context.Context
	stopTaking, stopHolding context.CancelFunc
	added                   timing.Signal
	ended                   chan struct{}
	repeats                 []*message.Message // copies that the watcher has yet to offer

	mu      sync.Mutex
	arrived []*held // that the watcher has not seen yet
}

type held struct {
	Delivery
	size   int64
	shown  *message.Message // what the reader has
	cancel context.CancelFunc
}

// Open starts a share, which ends with ctx at the latest. That must be the session's context, or a child of it.
func (w *Window) Open(ctx context.Context) *Share {
	s := &Share{window: w, values: context.WithoutCancel(ctx), added: timing.NewSignal(), ended: make(chan struct{})}
	s.holding, s.stopHolding = context.WithCancel(ctx)
	s.taking, s.stopTaking = context.WithCancel(s.holding)
	w.shares.Go(s.watch)
	return s
}

// Close takes no more messages, and waits up to grace for the reader to settle those that it has.
// It returns when all have been settled or cancelled.
func (s *Share) Close(grace time.Duration) {
	s.stopTaking()
	defer time.AfterFunc(grace, s.stopHolding).Stop()
	<-s.ended
}

// Deliver waits for room in the window, and passes the message to the reader. It returns false, and will not call Settle, if the share takes no more.
func (s *Share) Deliver(d Delivery) bool {
	w := s.window
	h := &held{Delivery: d, size: int64(min(envelope.Size(d.Message), w.PrefetchBytes))} // one that is too large goes alone
	if w.count.Acquire(s.taking, 1) != nil {
		return false
	}
	if w.bytes.Acquire(s.taking, h.size) != nil {
		w.count.Release(1)
		return false
	}
	s.mu.Lock()
	if s.taking.Err() != nil {
		s.mu.Unlock()
		s.release(h)
		return false
	}
	shown := s.show(h, d.Offering != nil && d.Offering())
	h.Offering = nil // it may refer to a whole fetch
	s.arrived = append(s.arrived, h)
	s.mu.Unlock()
	s.added.Raise()
	if !w.Offer(s.holding, shown) { // the channel can be full of messages from shares that have ended
		s.stopTaking() // now, or the next message could pass this one
	}
	return true
}

func (s *Share) show(h *held, first bool) *message.Message {
	ctx, cancel := context.WithCancel(cmp.Or(h.Context, s.values))
	if h.shown, h.cancel = h.Message, cancel; h.Repeat {
		h.shown = h.Message.Copy()
		h.shown.Payload = bytes.Clone(h.Message.Payload) // the reader may change it
	}
	if first {
		ctx = WithFirstDelivery(ctx)
	}
	h.shown.SetContext(ctx)
	return h.shown
}

func (s *Share) release(h *held) {
	s.window.bytes.Release(h.size)
	s.window.count.Release(1)
}

// watch learns of acks and nacks. A Watermill message reports them only by closing a channel, and one goroutine
// cannot wait for thousands. So it waits for the oldest message and the newest, and looks at the others now and then.
func (s *Share) watch() {
	var all []*held // oldest first
	defer func() { s.giveBack(all) }()
	pause, stopping := minSweepPause, s.taking.Done()
	sweep := time.NewTimer(pause)
	defer sweep.Stop()
	for s.holding.Err() == nil {
		stopped := s.taking.Err() != nil // then nothing can arrive after this collect
		all = s.collect(all)
		for len(all) > 0 && s.settle(all[0]) {
			all[0], all = nil, all[1:]
		}
		for last := len(all) - 1; last > 0 && s.settle(all[last]); last-- {
			all[last], all = nil, all[:last]
		}
		var oldest, newest struct{ acked, nacked <-chan struct{} }
		var due <-chan time.Time
		if n := len(all); n > 0 {
			oldest.acked, oldest.nacked = all[0].shown.Acked(), all[0].shown.Nacked()
			newest.acked, newest.nacked = all[n-1].shown.Acked(), all[n-1].shown.Nacked()
		} else if stopped {
			return
		}
		if len(all) > 2 {
			due = sweep.C
		}
		var out chan<- *message.Message
		var repeat *message.Message
		if len(s.repeats) > 0 {
			out, repeat = s.window.out, s.repeats[0]
		}
		select {
		case out <- repeat:
			s.repeats[0], s.repeats = nil, s.repeats[1:]
		case <-oldest.acked:
		case <-oldest.nacked:
		case <-newest.acked:
		case <-newest.nacked:
		case <-s.added:
		case <-stopping:
			stopping = s.holding.Done()
		case <-due:
			before := len(all)
			if all, pause = slices.DeleteFunc(all, s.settle), min(2*pause, maxSweepPause); len(all) < before {
				pause = minSweepPause
			}
			sweep.Reset(pause + time.Duration(len(all))*time.Microsecond)
		}
	}
}

func (s *Share) collect(all []*held) []*held {
	s.mu.Lock()
	defer s.mu.Unlock()
	all = append(all, s.arrived...)
	clear(s.arrived)
	s.arrived = s.arrived[:0]
	return all
}

// settle passes the reader's answer on, and reports whether the message has left the window.
func (s *Share) settle(h *held) bool {
	acked := isClosed(h.shown.Acked())
	if !acked && !isClosed(h.shown.Nacked()) {
		return false
	}
	if h.cancel(); !acked && h.Repeat {
		s.repeats = append(s.repeats, s.show(h, false))
		return false
	}
	s.finish(h, acked)
	return true
}

func (s *Share) finish(h *held, acked bool) {
	if acked {
		s.window.worked.Store(true)
	}
	h.Settle(acked)
	s.release(h)
}

// giveBack ends the share. It passes on the acks given so far, and cancels the other messages.
func (s *Share) giveBack(all []*held) {
	s.stopHolding()
	all = s.collect(all)
	// Newest first, so that a reader who skips cancelled messages never takes one after a gap.
	for _, h := range slices.Backward(all) {
		h.cancel()
	}
	for _, h := range all {
		s.finish(h, isClosed(h.shown.Acked()))
	}
	close(s.ended)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
