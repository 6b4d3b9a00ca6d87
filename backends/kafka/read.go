package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/envelope"
)

// readBatch bounds the records that read passes on at once.
const readBatch = 500

// fetchOptions hides the records of aborted transactions. It keeps the markers that end transactions,
// because otherwise a reader could not tell that it has reached the end.
func (b *backend) fetchOptions(maxBytes int) []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(int32(min(max(maxBytes, 1<<10), 16<<20))),
		kgo.MaxDecompressBatchBytes(b.largestBatch()),
		kgo.FetchMaxWait(time.Second),
	}
}

// largestBatch bounds what one compressed batch unpacks to. A batch holds many records, so it gets more room than a payload.
func (b *backend) largestBatch() int { return min(b.cfg.MaxPayload+64<<20, math.MaxInt32) }

// replaceHugeBatches puts one record, which becomes poison, in the place of each batch that is too large to unpack.
// Otherwise its partition would stop for good.
func (b *backend) replaceHugeBatches(client *kgo.Client, fetches kgo.Fetches) {
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				p := &topic.Partitions[i]
				huge, ok := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err)
				if !ok {
					continue
				}
				cause := fmt.Sprintf("the records at offsets %d to %d of partition %d of %s unpack to more than %d bytes, and were not read: "+
					"while Kafka still has them, raise limits.payload and move the group back to offset %[1]d, then discard this entry",
					huge.Offset, huge.NextOffset-1, huge.Partition, huge.Topic, b.largestBatch())
				p.Err, p.Records = nil, append(p.Records, &kgo.Record{
					Topic: huge.Topic, Partition: huge.Partition, Offset: huge.NextOffset - 1, LeaderEpoch: huge.Epoch, Timestamp: time.UnixMilli(0),
					Value: []byte{}, Headers: []kgo.RecordHeader{{Key: envelope.Unreadable, Value: []byte(cause)}},
				})
				client.SetOffsets(map[string]map[int32]kgo.EpochOffset{huge.Topic: {huge.Partition: {Epoch: huge.Epoch, Offset: huge.NextOffset}}})
			}
		}
	}
}

// read passes the records of the spans to each, outside any group. One call has records of one partition, in order.
func (b *backend) read(ctx context.Context, topic string, spans map[int32]span, each func([]*kgo.Record) error) error {
	left, from := maps.Clone(spans), map[int32]kgo.Offset{}
	maps.DeleteFunc(left, func(_ int32, s span) bool { return s.from >= s.to })
	if len(left) == 0 {
		return nil
	}
	for id, s := range left {
		from[id] = kgo.NewOffset().At(s.from)
	}
	client, err := b.newClient(append(b.fetchOptions(4<<20),
		kgo.WithContext(ctx), kgo.DisableFetchSessions(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(left) > 0 {
		polling, cancel := context.WithTimeout(ctx, callTimeout)
		fetches := client.PollRecords(polling, readBatch)
		cancel()
		b.replaceHugeBatches(client, fetches)
		err := cmp.Or(ctx.Err(), fetches.Err())
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			s, wanted := left[p.Partition]
			if err != nil || !wanted || len(p.Records) == 0 {
				return
			}
			if p.Records[len(p.Records)-1].Offset+1 >= s.to {
				delete(left, p.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {p.Partition}})
			}
			if records := slices.DeleteFunc(p.Records, func(r *kgo.Record) bool { return r.Offset >= s.to }); len(records) > 0 {
				err = each(records)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
