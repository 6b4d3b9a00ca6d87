package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/offsets"
)

// A partition is one that a consumer owns, from the assignment until it is handed over or lost.
// The consumer's mu guards the fields from Cursor on.
type partition struct {
	id     int32
	member string // who it was assigned to
	share  *backends.Share

	offsets.Cursor
	seen      int64 // earlier owners may have seen the records before it
	epoch     int32 // see [progress]
	start     start
	accounted int64 // every record before it was fetched, or reported as lost
	reserved  int64 // the broker has a note that records before it may have been seen
	changed   bool  // since the last commit
	closing   bool
}

// adopt takes on the partitions whose offsets the client has just read. It runs before their first fetch.
func (c *consumer) adopt(ctx context.Context, client *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	var assigned []kmsg.OffsetFetchResponseGroupTopicPartition
	for _, topic := range response.Groups[0].Topics {
		assigned = append(assigned, topic.Partitions...)
	}
	// A partition without a leader must not hold up the others, so this may stay incomplete.
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	if c.lookAtTopic(ctx); c.ctx.Err() != nil { // the client may have found a newer topic than the consumer
		return context.Cause(c.ctx)
	}
	extents, _ := c.backend.extents(ctx, c.topic.Name)
	member, _ := client.GroupMetadata()
	for _, committed := range assigned {
		if committed.ErrorCode != 0 {
			continue
		}
		c.drop(committed.Partition) // the client reads an offset again if a rebalance has interrupted it
		var note string
		if committed.Metadata != nil {
			note = *committed.Metadata
		}
		saved := readProgress(c.topicID, committed.Offset, committed.LeaderEpoch, note)
		extent, known := extents[committed.Partition]
		if known {
			saved.fit(extent)
		}
		p := &partition{
			id: committed.Partition, member: member, share: c.window.Open(c.ctx),
			Cursor: offsets.Cursor{Set: saved.Set, Next: saved.Offset}, seen: saved.seen, epoch: saved.epoch, start: saved.start, changed: true,
		}
		c.noteDeleted(p, extent.From)
		p.Finish(0, extent.From)
		c.mu.Lock()
		c.partitions[p.id] = p
		c.mu.Unlock()
	}
	c.acked.Raise()
	return nil
}

// discardOutdated keeps the client from using an offset that adopt has not, because it points into a topic that was deleted.
func (c *consumer) discardOutdated(_ context.Context, fetched map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range fetched[c.topic.Name] {
		if p := c.partitions[id]; p != nil && p.Next == 0 {
			fetched[c.topic.Name][id] = kgo.NewOffset().AtStart()
		}
	}
	return fetched, nil
}

// noteDeleted reports the records before the partition's start that were never fetched.
func (c *consumer) noteDeleted(p *partition, start int64) {
	c.backend.reportLoss(c.target, p.id, p.Unfinished(p.accounted, start))
	p.accounted = max(p.accounted, start)
}

// follow notices that a fetch does not go on where the last one ended, and returns the records to deliver. It needs mu.
func (c *consumer) follow(p *partition, fetched kgo.FetchPartition) []*kgo.Record {
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](fetched.Err); ok {
		c.rewind(p, loss.ResetTo, -1)
	}
	// If the client cannot tell how much of a log was lost, it goes back to the oldest record.
	records := slices.DeleteFunc(fetched.Records, p.start.follows)
	if len(records) < len(fetched.Records) {
		c.rewind(p, min(p.start.offset, fetched.HighWatermark), p.start.epoch)
	}
	if len(records) > 0 {
		c.rewind(p, records[0].Offset, -1)
		c.noteDeleted(p, min(fetched.LogStartOffset, records[0].Offset))
		p.accounted = max(p.accounted, records[len(records)-1].Offset+1)
	}
	return records
}

// rewind goes back to offset if the broker has lost the end of its log. Other records will get the lost offsets.
func (c *consumer) rewind(p *partition, offset int64, epoch int32) {
	if offset < 0 || offset >= p.Next || p.closing {
		return
	}
	c.backend.lossLog(c.target).Error("Kafka has lost confirmed messages from the end of a partition: check the topic's replication",
		"partition", p.id, "read_up_to", p.Next, "going_on_from", offset)
	p.seen, p.accounted = max(p.seen, p.Next), offset
	p.MoveTo(offset)
	p.epoch, p.reserved, p.changed = epoch, 0, true
	c.acked.Raise()
}

func (c *consumer) owned() []int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.partitions))
}

// revokeGrace is how long a rebalance waits for the acks of the partitions that move.
const revokeGrace = 500 * time.Millisecond

// handOver gives up partitions, and commits their acks for the next owner.
func (c *consumer) handOver(ctx context.Context, client *kgo.Client, ids []int32) {
	if len(ids) > 0 { // or each rebalance would wait for a commit that is under way
		c.release(ids, revokeGrace, func() { c.commitLast(ctx, client) })
	}
}

// drop gives up partitions that may have another owner already.
func (c *consumer) drop(ids ...int32) { c.release(ids, 0, func() {}) }

func (c *consumer) release(ids []int32, grace time.Duration, last func()) {
	c.releasing.Lock()
	defer c.releasing.Unlock()
	var closing sync.WaitGroup
	c.mu.Lock()
	for id, p := range c.partitions {
		if p.closing = slices.Contains(ids, id); p.closing {
			closing.Go(func() { p.share.Close(grace) })
		}
	}
	c.mu.Unlock()
	c.room.Raise()
	closing.Wait()
	last()

	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.partitions, func(_ int32, p *partition) bool { return p.closing })
}
