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

// A fetcher is a client that consumes, and unpacks only so much for each poll.
type fetcher struct {
	*kgo.Client
	*unpacker
}

// newFetcher hides the records of aborted transactions. It keeps the markers that end transactions,
// because otherwise a reader could not tell that it has reached the end.
func (b *backend) newFetcher(maxBytes int, options ...kgo.Opt) (fetcher, error) {
	u := b.newUnpacker(min(max(maxBytes, 1<<10), 16<<20))
	client, err := b.newClient(append(options,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(int32(u.fetchBytes)),
		kgo.WithDecompressor(u),
		kgo.FetchMaxWait(time.Second),
	)...)
	return fetcher{client, u}, err
}

func (f fetcher) poll(ctx context.Context) kgo.Fetches {
	fetches := f.PollFetches(ctx)
	size := int32(f.renew())
	f.UpdateFetchMaxBytes(size, min(size, 1<<20))
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				f.mend(f.Client, &topic.Partitions[i])
			}
		}
	}
	return fetches
}

// read passes the records of the spans to each, outside any group. One call has records of one partition, in order.
func (b *backend) read(ctx context.Context, topic string, spans map[int32]span, each func([]*kgo.Record) error) error {
	left, from := maps.Clone(spans), map[int32]kgo.Offset{}
	maps.DeleteFunc(left, func(_ int32, s span) bool { return s.From >= s.To })
	if len(left) == 0 {
		return nil
	}
	for id, s := range left {
		from[id] = kgo.NewOffset().At(s.From)
	}
	client, err := b.newFetcher(4<<20, kgo.WithContext(ctx), kgo.DisableFetchSessions(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(left) > 0 {
		polling, cancel := context.WithTimeout(ctx, callTimeout)
		fetches := client.poll(polling)
		cancel()
		err := cmp.Or(ctx.Err(), fetches.Err())
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			s, wanted := left[p.Partition]
			if !wanted || len(p.Records) == 0 {
				return
			}
			if p.Records[len(p.Records)-1].Offset+1 >= s.To {
				delete(left, p.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {p.Partition}})
			}
			for records := range slices.Chunk(slices.DeleteFunc(p.Records, func(r *kgo.Record) bool { return r.Offset >= s.To }), readBatch) {
				if err == nil {
					err = each(records)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
