package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// largestRecord is the max.message.bytes of the topics that the backend creates, and the most that it sends.
func (b *backend) largestRecord() int32 { return int32(b.cfg.MaxPayload + recordOverhead) }

// A parcel is one message of a Send.
type parcel struct {
	record   *kgo.Record
	optional bool
	answer   *error
}

// Send answers nil for a message once a group reads its topic and all in-sync replicas have it.
func (b *backend) Send(ctx context.Context, batch []backends.Outgoing) []error {
	ctx, done, err := b.begin(ctx)
	if err != nil {
		return slices.Repeat([]error{err}, len(batch))
	}
	defer done()
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, sendTimeout)
		defer cancel()
	}
	answers, byTopic := make([]error, len(batch)), map[string][]int{}
	for i, out := range batch {
		if err := envelope.CheckSealed(out.Message); err != nil {
			answers[i] = refusal(err)
			continue
		}
		byTopic[out.Topic] = append(byTopic[out.Topic], i)
	}
	var topics sync.WaitGroup
	for name, indexes := range byTopic {
		topics.Go(func() {
			topic, err := b.names.topics.resolve(name)
			parcels := make([]parcel, len(indexes))
			for n, i := range indexes {
				msg := batch[i].Message
				parcels[n] = parcel{toRecord(topic.Name, msg), msg.Metadata[envelope.Optional] != "", &answers[i]}
			}
			if err != nil {
				answerAll(parcels, refusal(err))
			} else {
				b.sendTo(ctx, b.route(topic.Name), parcels)
			}
			for _, p := range parcels {
				if *p.answer != nil {
					*p.answer = explain(fmt.Sprintf("send to %q", envelope.Clip(topic.Name, 260)), *p.answer)
				}
			}
		})
	}
	topics.Wait()
	return answers
}

func answerAll(parcels []parcel, err error) {
	for _, p := range parcels {
		*p.answer = err
	}
}

func (b *backend) sendTo(ctx context.Context, r *route, parcels []parcel) {
	err := b.catchUp(ctx, r.name)
	if err == nil {
		err = b.check(ctx, r, false)
	}
	if err != nil {
		answerAll(parcels, err)
		return
	}
	// An optional message is sent without a reader, because an outdated "no reader" would lose it.
	required := func(p parcel) bool { return !p.optional }
	if slices.ContainsFunc(parcels, required) {
		if err := b.check(ctx, r, true); err != nil {
			answerAll(parcels, err)
			parcels = slices.DeleteFunc(slices.Clone(parcels), required)
		}
	}
	// A large record waits for those before it, so that it keeps its place among them.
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
	if *p.answer = r.alone.enter(ctx); *p.answer != nil {
		return
	}
	defer r.alone.leave()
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
