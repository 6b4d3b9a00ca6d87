package backends

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace-go/millrace/internal/envelope"
)

// A Stream is [Backend.Send] for a caller that keeps messages elsewhere, and must not wait for a sick part of the transport.
//
// It calls answer once for each message, as the answers arrive, and returns after the last. The calls can be concurrent, and must not block.
// While a topic, a partition or a broker does not answer, it turns most of the messages for it away at once.
type Stream func(ctx context.Context, batch []Outgoing, answer func(index int, err error))

// ErrPartial marks a [Stream]'s answer: a part of the transport is unavailable, but the rest works.
var ErrPartial = errors.New("a part of the transport is unavailable")

// StreamOf returns the stream of a backend that is built on a [Core], or nil.
// A type that wraps such a backend may change its answers, so it has a stream only through a method Stream of its own.
func StreamOf[B any](backend B) Stream {
	switch b := any(backend).(type) {
	case interface{ Stream() Stream }:
		return b.Stream()
	case interface{ core() *Core }:
		if c := b.core(); any(c.owner) == any(backend) && !c.driver.Atomic {
			return func(ctx context.Context, batch []Outgoing, answer func(int, error)) {
				c.send(ctx, batch, &sending{core: c, stream: true, answer: answer})
			}
		}
	}
	return nil
}

func (c *Core) core() *Core { return c }

// A Parcel is a message that waits for its answer.
type Parcel struct {
	Outgoing
	sending *sending
	index   int
	place   // under the mutex of the lanes
}

type sending struct {
	core   *Core
	stream bool
	answer func(int, error)
}

var errUnanswered = errors.New("the driver gave no answer for the message")

// Answer gives the parcel one of the answers of [Backend.Send]. Only the first counts.
func (p *Parcel) Answer(err error) {
	c := p.sending.core
	first, partial := c.lanes.answer(p, err)
	if !first {
		return
	}
	if p.sending.stream && isOutage(err) {
		if c.lookForLife(); partial {
			err = fmt.Errorf("%w: %w", ErrPartial, err)
		}
	}
	p.sending.answer(p.index, err)
}

// AnswerAll gives the same answer to each parcel that has none yet.
func AnswerAll(parcels []*Parcel, err error) {
	for _, p := range parcels {
		p.Answer(err)
	}
}

func isOutage(err error) bool {
	return err != nil && !errors.Is(err, ErrRefused) && !errors.Is(err, ErrUnroutable) && !errors.Is(err, ErrFull) && !errors.Is(err, ErrDenied)
}

// Send implements [Backend]. The topics of a batch are sent side by side.
func (c *Core) Send(ctx context.Context, batch []Outgoing) []error {
	answers := make([]error, len(batch))
	c.send(ctx, batch, &sending{core: c, answer: func(i int, err error) { answers[i] = err }})
	return answers
}

func (c *Core) send(ctx context.Context, batch []Outgoing, s *sending) {
	ctx, done, err := c.Begin(ctx)
	if err != nil {
		for i := range batch {
			s.answer(i, err)
		}
		return
	}
	defer done()
	if _, bounded := ctx.Deadline(); !bounded && c.driver.SendTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.driver.SendTimeout)
		defer cancel()
	}
	parcels, groups := make([]Parcel, len(batch)), map[string][]*Parcel{}
	for i, out := range batch {
		parcels[i] = Parcel{Outgoing: out, sending: s, index: i}
		switch p := &parcels[i]; {
		case envelope.NeedsSealing(out.Message):
			p.Answer(errNeedsSealing)
		case c.driver.Atomic:
			groups[""] = append(groups[""], p)
		default:
			groups[out.Topic] = append(groups[out.Topic], p)
		}
	}
	var others sync.WaitGroup
	left := len(groups)
	for topic, group := range groups {
		if left--; left > 0 {
			others.Go(func() { c.sendGroup(ctx, topic, group) })
		} else {
			c.sendGroup(ctx, topic, group)
		}
	}
	others.Wait()
}

func (c *Core) sendGroup(ctx context.Context, topic string, parcels []*Parcel) {
	parcels = c.admit(laneName{name: topic}, parcels)
	defer AnswerAll(parcels, errUnanswered)
	for i, p := range parcels {
		if i > 0 && p.Topic == parcels[i-1].Topic {
			continue
		}
		if err := c.catchUpTopic(ctx, p.Topic); err != nil {
			AnswerAll(parcels, err)
			return
		}
	}
	if len(parcels) > 0 {
		c.driver.Send(ctx, parcels)
	}
}
