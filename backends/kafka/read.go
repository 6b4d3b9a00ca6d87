package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// readBatch bounds the records that read passes on at once.
const readBatch = 500

// fetchOptions hides the records of aborted transactions. It keeps the markers that end transactions,
// because otherwise a reader could not tell that it has reached the end.
func fetchOptions(maxBytes int) []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(int32(min(max(maxBytes, 1<<10), 16<<20))),
		kgo.FetchMaxWait(time.Second),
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
	client, err := b.newClient(append(fetchOptions(4<<20),
		kgo.WithContext(ctx), kgo.DisableFetchSessions(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(left) > 0 {
		polling, cancel := context.WithTimeout(ctx, callTimeout)
		fetches := client.PollRecords(polling, readBatch)
		cancel()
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
