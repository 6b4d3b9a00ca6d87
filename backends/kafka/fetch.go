package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/envelope"
)

// The client needs about recordCost bytes for a record, however small it is. So a batch is also bounded by their number.
const recordCost, mostRecords = 200, 1_000_000

var errUnpackLater = errors.New("the consumer has enough unpacked records")

// largestBatch bounds what one compressed batch unpacks to. A batch holds many records, so it gets more room than a payload.
func (b *backend) largestBatch() int { return min(b.cfg.MaxPayload+64<<20, math.MaxInt32) }

// A fetcher is a client that consumes. It bounds what it unpacks between two polls, because Kafka's own limits count compressed bytes.
// When it refuses a batch, the client keeps the records before it, and fetches the rest again.
type fetcher struct {
	*kgo.Client
	oneBatch                            kgo.Decompressor
	budget, largestBatch, largestRecord int

	mu         sync.Mutex
	used       int
	refused    bool
	fetchBytes int
}

// newFetcher hides the records of aborted transactions. It keeps the markers that end transactions,
// because otherwise a reader could not tell that it has reached the end.
func (b *backend) newFetcher(budget int, options ...kgo.Opt) (f *fetcher, err error) {
	budget = min(max(budget, 1<<10), 16<<20)
	// The client offers no other way to get a decompressor with a limit.
	oneBatch := b.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	f = &fetcher{oneBatch: oneBatch, budget: budget, largestBatch: b.largestBatch(), largestRecord: int(b.largestRecord()), fetchBytes: budget}
	f.Client, err = b.newClient(append(options,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(int32(budget)),
		kgo.WithDecompressor(f),
		kgo.FetchMaxWait(time.Second),
	)...)
	return f, err
}

// poll returns what has been fetched, by partition. A fetcher reads one topic.
func (f *fetcher) poll(ctx context.Context) (partitions []kgo.FetchPartition) {
	fetches := f.PollFetches(ctx)
	size := int32(f.renew())
	f.UpdateFetchMaxBytes(size, min(size, 1<<20))
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		f.mend(&p.FetchPartition)
		partitions = append(partitions, p.FetchPartition)
	})
	return partitions
}

func (f *fetcher) Decompress(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.used >= f.budget {
		f.refused = true
		return nil, errUnpackLater
	}
	batch, err := f.oneBatch.Decompress(packed, codec)
	if open := openers[codec]; errors.Is(err, kgo.ErrMaxDecompress) && open != nil {
		if sifted, ok := f.sift(packed, open); ok {
			batch, err = sifted, nil
		}
	}
	records := countRecords(batch)
	if records > mostRecords {
		return nil, kgo.ErrMaxDecompress
	}
	f.used += len(batch) + records*recordCost
	return batch, err
}

// countRecords walks a batch, in which each record follows its size.
func countRecords(batch []byte) (n int) {
	for ; ; n++ {
		size, width := binary.Varint(batch)
		if size <= 0 || size > int64(len(batch)-width) {
			return n
		}
		batch = batch[width+int(size):]
	}
}

// renew starts a new budget, and returns how many compressed bytes to fetch so that they fit in it.
// Smaller fetches waste less, and make the broker give each partition its turn.
func (f *fetcher) renew() (fetchBytes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refused {
		f.fetchBytes = max(f.fetchBytes/4, 1)
	} else if f.used < f.budget/3 {
		f.fetchBytes = min(2*f.fetchBytes, f.budget)
	}
	f.used, f.refused = 0, false
	return f.fetchBytes
}

// mend clears the errors that Decompress has caused. It puts one record, which becomes poison,
// in the place of a batch that is too large to unpack. Otherwise its partition would stop for good.
func (f *fetcher) mend(p *kgo.FetchPartition) {
	if errors.Is(p.Err, errUnpackLater) {
		p.Err = nil
	}
	huge, ok := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err)
	if !ok {
		return
	}
	cause := fmt.Sprintf("the records at offsets %d to %d of partition %d of %s unpack to more than %d bytes or %d records, and were not read: "+
		"while Kafka still has them, raise limits.payload and move the group back to offset %[1]d, then discard this entry",
		huge.Offset, huge.NextOffset-1, huge.Partition, huge.Topic, f.largestBatch, mostRecords)
	p.Err, p.Records = nil, append(p.Records, &kgo.Record{
		Topic: huge.Topic, Partition: huge.Partition, Offset: huge.NextOffset - 1, LeaderEpoch: huge.Epoch, Timestamp: time.UnixMilli(0),
		Value: []byte{}, Headers: []kgo.RecordHeader{{Key: envelope.Unreadable, Value: []byte(cause)}},
	})
	f.SetOffsets(map[string]map[int32]kgo.EpochOffset{huge.Topic: {huge.Partition: {Epoch: huge.Epoch, Offset: huge.NextOffset}}})
}

const (
	readBatch = 500     // bounds the records that read passes on at once
	bulk      = 4 << 20 // is the budget for reading many records
)

// read passes the records of the spans to each, outside any group. One call has records of one partition, in order.
// The last call for a partition may have later records too.
func (b *backend) read(ctx context.Context, topic string, spans map[int32]extent, budget int, each func([]*kgo.Record) error) error {
	left, from := maps.Clone(spans), map[int32]kgo.Offset{}
	maps.DeleteFunc(left, func(_ int32, s extent) bool { return s.From >= s.To })
	if len(left) == 0 {
		return nil
	}
	for id, s := range left {
		from[id] = kgo.NewOffset().At(s.From)
	}
	client, err := b.newFetcher(budget, kgo.WithContext(ctx), kgo.DisableFetchSessions(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(left) > 0 {
		polling, cancel := context.WithTimeout(ctx, callTimeout)
		fetches := client.poll(polling)
		cancel()
		err := ctx.Err()
		for _, p := range fetches {
			err = cmp.Or(err, p.Err)
		}
		if err != nil {
			return err
		}
		for _, p := range fetches {
			s, wanted := left[p.Partition]
			if !wanted || len(p.Records) == 0 {
				continue
			}
			if p.Records[len(p.Records)-1].Offset+1 >= s.To {
				delete(left, p.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {p.Partition}})
			}
			for records := range slices.Chunk(p.Records, readBatch) {
				if err := each(records); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
