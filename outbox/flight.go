package outbox

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/poison"
)

// A sender waits this long for the answers to a batch, so that one transaction can settle them all. Then it settles
// those that it has, and goes on. If many are missing it waits longer, until the backend has noticed what is stuck.
const patience, longPatience = 100 * time.Millisecond, 2 * time.Second

type answer struct {
	*queue.Delivery
	err error
}

// A flight is a batch that is being sent.
type flight struct {
	answers chan answer // has room for all
	done    chan struct{}
	weight  atomic.Int64 // of the messages that have no answer yet
}

// weigh counts a message as its part of a full batch, by number or by size.
func (f *forwarder) weigh(d *queue.Delivery) int64 {
	return int64(max(len(d.Message.Payload), f.BatchBytes/f.Batch, 1))
}

func (f *forwarder) launch(ctx context.Context, batch []*queue.Delivery) *flight {
	fl := &flight{answers: make(chan answer, len(batch)), done: make(chan struct{})}
	groups := map[*fullTopic][]*queue.Delivery{} // nil for the topics that are not full
	for _, d := range batch {
		if err := cmp.Or(envelope.Intact(d.Message), envelope.CheckName("topic", d.Topic)); err != nil {
			f.toPoison(ctx, d, poison.Invalid, err, nil)
			continue
		}
		full := f.full.get(d.Topic)
		groups[full] = append(groups[full], d)
		fl.weight.Add(f.weigh(d))
	}
	if len(groups) == 0 {
		close(fl.done)
	}
	for full, group := range groups {
		report := func(i int, err error) {
			weight := f.weigh(group[i])
			if fl.answers <- (answer{group[i], err}); fl.weight.Add(-weight) == 0 {
				close(fl.done)
			}
		}
		f.late.Go(func() {
			if full == nil {
				f.send(ctx, group, report)
				return
			}
			for i, err := range f.sendToFull(ctx, full, group) {
				report(i, err)
			}
		})
	}
	return fl
}

func (f *forwarder) send(ctx context.Context, batch []*queue.Delivery, report func(int, error)) {
	outgoing := make([]backends.Outgoing, len(batch))
	for i, d := range batch {
		outgoing[i] = backends.Outgoing{Topic: d.Topic, Message: d.Message}
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if f.stream != nil {
		f.stream(ctx, outgoing, report)
		return
	}
	answers := f.to.Send(ctx, outgoing)
	for i := range batch {
		report(i, answers[i])
	}
}

// await returns the answers that come in time. The others are settled in the background.
func (f *forwarder) await(ctx context.Context, fl *flight) []answer {
	if f.stream == nil {
		<-fl.done
	}
	if fl.landsWithin(patience) {
		return fl.take(nil)
	}
	room := fl.weight.Load()
	if !f.lateRoom.TryAcquire(room) {
		if room = 0; fl.landsWithin(longPatience) {
			return fl.take(nil)
		}
	}
	inTime := fl.take(nil)
	f.late.Go(func() {
		defer f.lateRoom.Release(room)
		for landed := false; !landed; {
			var late []answer
			select {
			case first := <-fl.answers:
				late = append(late, first)
			case <-fl.done:
			}
			landed = fl.landsWithin(patience)
			f.forwardSeries(ctx, f.settle(ctx, fl.take(late)))
		}
	})
	return inTime
}

func (fl *flight) landsWithin(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-fl.done:
		return true
	case <-timer.C:
		return false
	}
}

// take appends the answers that have arrived.
func (fl *flight) take(answers []answer) []answer {
	for range len(fl.answers) {
		answers = append(answers, <-fl.answers)
	}
	return answers
}
