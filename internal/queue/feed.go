package queue

import (
	"context"
	"sync"

	"github.com/millrace-go/millrace/internal/fault"
)

// feed claims until taking ends, and passes each row to offer, which may block and returns false to stop.
// Each series calls offer from a goroutine of its own. The messages run under work, and offer must see to it that each ends.
func (c *Consumer) feed(taking, work context.Context, offer func(*Delivery) bool) {
	var followers sync.WaitGroup
	defer followers.Wait()
	start := func(d *Delivery) bool { return d.begin(taking, work) && offer(d) } // Close gives back the others
	for {
		deliveries, err := c.Next(taking)
		if err != nil {
			return
		}
		for _, d := range deliveries {
			if !start(d) {
				return
			}
			if d.series != nil {
				followers.Go(func() { c.feedFollowers(taking, d, start) })
			}
		}
	}
}

// feedFollowers starts the rows after the holder, and keeps at most [Config.Overlap] of the series running.
func (c *Consumer) feedFollowers(taking context.Context, last *Delivery, start func(*Delivery) bool) {
	for last.series.awaitRoom(taking, c.cfg.Overlap) {
		if last = last.Next(); last == nil || !start(last) {
			return
		}
	}
}

// Feed turns rows into Watermill messages: an ack finishes the row and a nack gives it back.
// Offer may block, and returns false to refuse a message. Feed returns when all are settled or work has ended.
func (c *Consumer) Feed(taking, work context.Context, offer func(*Delivery) bool) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	c.feed(taking, work, func(d *Delivery) bool {
		if !offer(d) {
			d.end(leftToStop)
			return false
		}
		watchers.Go(func() { d.endAtAck(work) })
		return true
	})
}

// Work calls fn for each row, on as many goroutines as the consumer's limit, until taking ends.
// A nil error finishes the row unless fn has settled it. An outage puts it off, and any other error gives it back.
func (c *Consumer) Work(taking, work context.Context, fn func(context.Context, *Delivery) error) {
	defer c.awaitEnds(work)
	c.feed(taking, work, func(d *Delivery) bool {
		go func() {
			ctx := d.Message.Context()
			err := fn(ctx, d)
			if fault.Of(err) == fault.Outage && ctx.Err() == nil {
				err = d.WaitOut(ctx, err, 0)
			}
			d.end(outcomeOf(err))
		}()
		return true
	})
}
