package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// largestRecord is the max.message.bytes of the topics that the backend creates, and the most that it sends.
func (b *backend) largestRecord() int32 { return int32(b.cfg.MaxPayload + recordOverhead) }

// A parcel is one message of a send, and the place for its answer so far.
type parcel struct {
	record *kgo.Record
	answer *error
}

// send answers nil for a message once a group reads its topic and all in-sync replicas have it.
func (b *backend) send(ctx context.Context, batch []*backends.Parcel) {
	topic, err := b.names.Topic(batch[0].Topic)
	action := fmt.Sprintf("send to %q", envelope.Clip(topic.Name, 260))
	var r *route
	if err = cmp.Or(err, b.connect()); err == nil {
		r = b.route(topic.Name)
		err = b.check(ctx, r, false)
	}
	if err != nil {
		backends.AnswerAll(batch, explain(action, err))
		return
	}
	// An optional message is sent without a reader, because an outdated "no reader" would lose it.
	unread := sync.OnceValue(func() error { return explain(action, b.check(ctx, r, true)) })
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
		partitions.Go(func() {
			batch := b.Through(laneOf(r.name, id), batch)
			parcels, answers := make([]parcel, len(batch)), make([]error, len(batch))
			for i, p := range batch {
				parcels[i] = parcel{toRecord(r.name, p.Message), &answers[i]}
				parcels[i].record.Partition = id
			}
			b.sendInOrder(ctx, r, parcels)
			for i, p := range batch {
				p.Answer(explain(action, answers[i]))
			}
		})
	}
	partitions.Wait()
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

func answerAll(parcels []parcel, err error) {
	for _, p := range parcels {
		*p.answer = err
	}
}

// sendInOrder makes a large record wait for those before it, so that it keeps its place among them.
func (b *backend) sendInOrder(ctx context.Context, r *route, parcels []parcel) {
	limit := int(r.batchLimit())
	for len(parcels) > 0 {
		large := slices.IndexFunc(parcels, func(p parcel) bool { return sizeOf(p.record) > limit })
		if large < 0 {
			b.sendTogether(ctx, r, parcels)
			return
		}
		b.sendTogether(ctx, r, parcels[:large])
		b.sendAlone(ctx, r, parcels[large])
		parcels = parcels[large+1:]
	}
}

// sendTogether repeats the records that may have failed through another's fault.
// When one batch fails, the client fails all that it holds for the partition, from any Send.
func (b *backend) sendTogether(ctx context.Context, r *route, parcels []parcel) {
	for len(parcels) > 0 {
		b.together.send(ctx, parcels...)
		var again []parcel
		for _, p := range parcels {
			switch {
			case *p.answer == nil:
			case isRejected(*p.answer):
				b.sendAlone(ctx, r, p)
			case ctx.Err() == nil && isAny(*p.answer, context.Canceled, context.DeadlineExceeded, kgo.ErrClientClosed):
				again = append(again, p)
			}
		}
		parcels = again
	}
}

// sendAlone gives the record a batch to itself, so that a rejection is about this record.
func (b *backend) sendAlone(ctx context.Context, r *route, p parcel) {
	turn, _ := r.alone.LoadOrStore(p.record.Partition, semaphore.NewWeighted(1))
	if *p.answer = turn.(*semaphore.Weighted).Acquire(ctx, 1); *p.answer != nil {
		return
	}
	defer turn.(*semaphore.Weighted).Release(1)
	b.alone.send(ctx, p)
	switch err, size := *p.answer, sizeOf(p.record); {
	case errors.Is(err, kerr.MessageTooLarge) && size > int(b.largestRecord()):
		*p.answer = refusal(fmt.Errorf("the message has about %d bytes, and limits.payload is %d", size, b.cfg.MaxPayload))
	case errors.Is(err, kerr.MessageTooLarge):
		limit := ""
		if known := r.limit.Load(); known > 0 {
			limit = fmt.Sprintf(" of %d", known)
		}
		*p.answer = refusal(fmt.Errorf("the message has about %d bytes, which is over the topic's max.message.bytes%s", size, limit))
	case errors.Is(err, kerr.RecordListTooLarge):
		*p.answer = refusal(fmt.Errorf("the message has about %d bytes, which is over the topic's segment.bytes", size))
	case errors.Is(err, kerr.InvalidRecord) && p.record.Key == nil:
		*p.answer = refusal(fmt.Errorf("the message has no key, which a compacted topic needs: %w", err))
	case isRejected(err):
		*p.answer = refusal(err)
	}
}
