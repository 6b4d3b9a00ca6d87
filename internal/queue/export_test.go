package queue

import "math"

// Drain claims all that can be claimed now, a few rows at a time and whatever the consumer's limit.
func (c *Consumer) Drain(rows int) (all []*Delivery, err error) {
	for {
		claimed, err := c.claim(room{rows: rows, bytes: math.MaxInt})
		if all = append(all, claimed...); err != nil || len(claimed) == 0 && c.window == 0 {
			return all, err
		}
	}
}

// Probe is what the poller asks for this consumer.
func (c *Consumer) Probe() string { return c.watch.Expression }

// StopPolling leaves the database alone unless the test calls the consumer.
func (c *Consumer) StopPolling() { c.unwatch() }
