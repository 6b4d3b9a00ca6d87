package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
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

// An unpacker bounds what a client unpacks between two polls, because Kafka's own limits count compressed bytes.
// When it refuses a batch, the client keeps the records before it, and fetches the rest again.
type unpacker struct {
	oneBatch                            kgo.Decompressor
	budget, largestBatch, largestRecord int

	mu         sync.Mutex
	used       int
	refused    bool
	fetchBytes int
}

func (b *backend) newUnpacker(budget int) *unpacker {
	// The client offers no other way to get a decompressor with a limit.
	oneBatch := b.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return &unpacker{oneBatch: oneBatch, budget: budget, largestBatch: b.largestBatch(), largestRecord: int(b.largestRecord()), fetchBytes: budget}
}

func (u *unpacker) Decompress(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.used >= u.budget {
		u.refused = true
		return nil, errUnpackLater
	}
	batch, err := u.oneBatch.Decompress(packed, codec)
	if open := openers[codec]; errors.Is(err, kgo.ErrMaxDecompress) && open != nil {
		if sifted, ok := u.sift(packed, open); ok {
			batch, err = sifted, nil
		}
	}
	records := countRecords(batch)
	if records > mostRecords {
		return nil, kgo.ErrMaxDecompress
	}
	u.used += len(batch) + records*recordCost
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
func (u *unpacker) renew() (fetchBytes int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.refused {
		u.fetchBytes = max(u.fetchBytes/4, 1)
	} else if u.used < u.budget/3 {
		u.fetchBytes = min(2*u.fetchBytes, u.budget)
	}
	u.used, u.refused = 0, false
	return u.fetchBytes
}

// mend clears the errors that Decompress has caused. It puts one record, which becomes poison,
// in the place of a batch that is too large to unpack. Otherwise its partition would stop for good.
func (u *unpacker) mend(client *kgo.Client, p *kgo.FetchPartition) {
	if errors.Is(p.Err, errUnpackLater) {
		p.Err = nil
	}
	huge, ok := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err)
	if !ok {
		return
	}
	cause := fmt.Sprintf("the records at offsets %d to %d of partition %d of %s unpack to more than %d bytes or %d records, and were not read: "+
		"while Kafka still has them, raise limits.payload and move the group back to offset %[1]d, then discard this entry",
		huge.Offset, huge.NextOffset-1, huge.Partition, huge.Topic, u.largestBatch, mostRecords)
	p.Err, p.Records = nil, append(p.Records, &kgo.Record{
		Topic: huge.Topic, Partition: huge.Partition, Offset: huge.NextOffset - 1, LeaderEpoch: huge.Epoch, Timestamp: time.UnixMilli(0),
		Value: []byte{}, Headers: []kgo.RecordHeader{{Key: envelope.Unreadable, Value: []byte(cause)}},
	})
	client.SetOffsets(map[string]map[int32]kgo.EpochOffset{huge.Topic: {huge.Partition: {Epoch: huge.Epoch, Offset: huge.NextOffset}}})
}
