package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// largestRecord is the max.message.bytes of the topics that the backend creates, and the most that it sends.
func (b *backend) largestRecord() int32 { return int32(b.cfg.MaxPayload + recordOverhead) }

// send answers nil for a message once a group reads its topic and all in-sync replicas have it.
func (b *backend) send(ctx context.Context, batch []*backends.Parcel) {
	topic, err := b.names.Topic(batch[0].Topic)
	var r *route
	if err = cmp.Or(err, b.connect()); err == nil {
		r = b.route(topic.Name)
		err = b.check(ctx, topic, false)
	}
	if err != nil {
		backends.AnswerAll(batch, explainSend(topic.Name, err))
		return
	}
	// An optional message is sent without a reader, because an outdated "no reader" would lose it.
	unread := sync.OnceValue(func() error { return explainSend(r.name, b.check(ctx, topic, true)) })
	layout := *r.layout.Load()
	byPartition, keyless := map[int32][]*backends.Parcel{}, b.workingPartition(r.name, layout)
	for _, p := range batch {
		id := keyless
		if key := p.Message.Metadata[envelope.Key]; key != "" {
			id = int32(partitionOf(&kgo.Record{Key: []byte(key)}, max(len(layout), 1)))
		}
		if p.Message.Metadata[envelope.Optional] == "" && unread() != nil {
			p.Answer(unread())
		} else {
			byPartition[id] = append(byPartition[id], p)
		}
	}
	var partitions sync.WaitGroup
	for id, batch := range byPartition {
		partitions.Go(func() { b.sendInOrder(ctx, r, id, b.Through(laneOf(r.name, id), batch)) })
	}
	partitions.Wait()
}

func explainSend(topic string, err error) error {
	if err == nil {
		return nil
	}
	return explain(fmt.Sprintf("send to %q", envelope.Clip(topic, 260)), lacks("Write", "topic", topic, err))
}

func laneOf(topic string, partition int32) string {
	return fmt.Sprintf("partition %d of %s", partition, topic)
}

// workingPartition chooses one for the messages that have no key.
func (b *backend) workingPartition(topic string, layout kadm.PartitionDetails) (id int32) {
	for _, i := range rand.Perm(len(layout)) {
		if id = int32(i); layout[id].Leader >= 0 && !b.Stuck(laneOf(topic, id)) {
			break
		}
	}
	return id
}

// sendInOrder makes a large record wait for those before it, so that it keeps its place among them.
// It repeats the records that may have failed through another's fault: when one batch fails,
// the client fails all that it holds for the partition, from any Send.
func (b *backend) sendInOrder(ctx context.Context, r *route, partition int32, parcels []*backends.Parcel) {
	limit := int(r.batchLimit())
	for len(parcels) > 0 {
		small := slices.IndexFunc(parcels, func(p *backends.Parcel) bool { return sizeOf(r.name, p.Message) > limit })
		if small == 0 {
			parcels[0].Answer(explainSend(r.name, b.sendAlone(ctx, r, partition, parcels[0].Message)))
			parcels = parcels[1:]
			continue
		} else if small < 0 {
			small = len(parcels)
		}
		records := make([]*kgo.Record, small)
		for i := range records {
			records[i] = toRecord(r.name, parcels[i].Message) // the client writes to a record, so each try has its own
			records[i].Partition = partition
		}
		var again []*backends.Parcel
		for i, err := range b.together.send(ctx, records...) {
			switch p := parcels[i]; {
			case err == nil:
				p.Answer(nil)
			case isRejected(err):
				p.Answer(explainSend(r.name, b.sendAlone(ctx, r, partition, p.Message)))
			case ctx.Err() == nil && isAny(err, context.Canceled, context.DeadlineExceeded, kgo.ErrClientClosed):
				again = append(again, p)
			default:
				p.Answer(explainSend(r.name, err))
			}
		}
		parcels = append(again, parcels[small:]...)
	}
}

// sendAlone gives the message a batch to itself, so that a rejection is about this message.
func (b *backend) sendAlone(ctx context.Context, r *route, partition int32, msg *message.Message) error {
	turn, _ := r.alone.LoadOrStore(partition, semaphore.NewWeighted(1))
	if err := turn.(*semaphore.Weighted).Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.(*semaphore.Weighted).Release(1)
	record := toRecord(r.name, msg)
	record.Partition = partition
	err, size := b.alone.send(ctx, record)[0], sizeOf(r.name, msg)
	switch {
	case errors.Is(err, kerr.MessageTooLarge) && size > int(b.largestRecord()):
		return backends.Refusal(fmt.Errorf("the message has about %d bytes, and limits.payload is %d", size, b.cfg.MaxPayload))
	case errors.Is(err, kerr.MessageTooLarge):
		limit := ""
		if known := r.limit.Load(); known > 0 {
			limit = fmt.Sprintf(" of %d", known)
		}
		return backends.Refusal(fmt.Errorf("the message has about %d bytes, which is over the topic's max.message.bytes%s", size, limit))
	case errors.Is(err, kerr.RecordListTooLarge):
		return backends.Refusal(fmt.Errorf("the message has about %d bytes, which is over the topic's segment.bytes", size))
	case errors.Is(err, kerr.InvalidRecord) && msg.Metadata[envelope.Key] == "":
		return backends.Refusal(fmt.Errorf("the message has no key, which a compacted topic needs: %w", err))
	case isRejected(err):
		return backends.Refusal(err)
	}
	return err
}
