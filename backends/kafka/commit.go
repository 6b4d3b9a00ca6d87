package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/timing"
)

// commitGap is the pause between two commits under a stream of acks. The first ack after a quiet time does not wait.
const commitGap = 25 * time.Millisecond

var errExpelled = errors.New("the group took this consumer for dead, so its partitions may have had another owner")

// reserve is how many records ahead each commit says "these may have been seen". A record is delivered only
// after such a commit, so the owner after a crash knows which deliveries are surely the first.
func (c *consumer) reserve() int64 { return int64(max(1000, 2*c.window.Prefetch)) }

func (c *consumer) runsShort(p *partition, next int64) bool { return p.reserved-next <= c.reserve()/2 }

// commitOften commits until the consumer ends. Its last commit may go on until ctx ends.
func (c *consumer) commitOften(ctx context.Context, client *kgo.Client) {
	for c.acked.Wait(c.ctx) == nil {
		_ = timing.Retry(c.ctx, func() error {
			return c.commit(ctx, client, func(p *partition) bool { return !p.closing && (p.changed || c.runsShort(p, p.Next)) })
		}, func(err error) {
			if !isRebalance(err) {
				c.report("commit for", err)
			}
		})
		select {
		case <-time.After(commitGap):
		case <-c.short:
		case <-c.ctx.Done():
		}
	}
}

func isRebalance(err error) bool { return isAny(err, kerr.RebalanceInProgress, kerr.IllegalGeneration) }

// commitLast says exactly how far the partitions were delivered, so the next owner can mark all the rest as first deliveries.
func (c *consumer) commitLast(ctx context.Context, client *kgo.Client) {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	passes := func(err error) bool { return isRebalance(err) || kerr.IsRetriable(err) && !isMissing(err) }
	if err := persist(ctx, passes, func() error { return c.commit(ctx, client, func(p *partition) bool { return p.closing }) }); err != nil {
		c.window.Report(c.explain("commit the last acks, whose messages will come again, for", err))
	}
}

func (c *consumer) commit(ctx context.Context, client *kgo.Client, wanted func(*partition) bool) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	marks, reserved := []bookmark{}, map[*partition]int64{}

	c.mu.Lock()
	// The generation is read while the partitions are known to be ours. If they move, the broker refuses it.
	member, generation := client.GroupMetadata()
	for id, p := range c.partitions {
		if !wanted(p) {
			continue
		}
		if p.member != member {
			c.mu.Unlock()
			c.fail(errExpelled)
			return errExpelled
		}
		if reserved[p] = p.Next; !p.closing {
			reserved[p] += c.reserve()
		}
		state := progress{Set: p.Set, seen: max(p.seen, reserved[p]), epoch: p.epoch, start: p.start}
		marks, p.changed = append(marks, state.bookmark(c.topicID, id)), false
	}
	c.mu.Unlock()
	if len(marks) == 0 {
		return nil
	}

	err := commit(ctx, client, c.target, c.topicID, member, generation, marks)

	c.mu.Lock()
	defer c.mu.Unlock()
	for p, upTo := range reserved {
		if err == nil {
			p.reserved = upTo
		} else {
			p.changed = true
		}
	}
	c.room.Raise()
	return err
}
