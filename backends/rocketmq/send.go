package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	batchBytes   = 256 << 10 // for one request, well under a broker's maxMessageSize
	routableLife = 500 * time.Millisecond
	avoidFor     = 5 * time.Second // after a failed send, messages without a key go to other brokers
)

// A parcel is one message of a send, in RocketMQ's form.
type parcel struct {
	*backends.Parcel
	encoded *remoting.Message
	size    int
}

func (b *backend) send(ctx context.Context, batch []*backends.Parcel) {
	resource, err := b.cfg.names.Topic(batch[0].Topic)
	topic := resource.Name
	var route shares
	if err == nil {
		route, err = b.routes.use(ctx, topic)
	}
	if errors.Is(err, errNoTopic) {
		err = fmt.Errorf("%w: %w", backends.ErrUnroutable, err)
	} else if err == nil {
		err = b.checkRoutable(ctx, topic, route)
	}
	if err != nil {
		backends.AnswerAll(batch, err)
		return
	}
	var queues sync.WaitGroup
	for q, batch := range b.distribute(topic, route, batch) {
		queues.Go(func() { b.sendToQueue(ctx, q, b.Through(laneOf(q), batch)) })
	}
	queues.Wait()
}

func laneOf(q remoting.Queue) string { return "broker " + q.Broker }

// checkRoutable looks for a group, because a broker takes a message whether or not anyone will read it.
func (b *backend) checkRoutable(ctx context.Context, topic string, route shares) error {
	asked := time.Now()
	if seen, ok := b.routable.Load(topic); ok && asked.Sub(seen.(time.Time)) < routableLife {
		return nil
	}
	found, err := anyOf(ctx, route.reachable(), func(ctx context.Context, share remoting.Share) (bool, error) {
		return b.client.HasGroup(ctx, remoting.Queue{Topic: topic, Broker: share.Broker, Addr: share.Addr})
	})
	if !found {
		if err == nil {
			// The topic may be half made, so the route of the first routed send must be a new one.
			b.routes.learn(topic, nil)
		}
		return cmp.Or(err, route.away(topic), fmt.Errorf("%w: RocketMQ's topic %q has no consumer group", backends.ErrUnroutable, topic))
	}
	b.routable.Store(topic, asked)
	return nil
}

// distribute chooses a queue for each parcel, and answers those that have none.
func (b *backend) distribute(topic string, route shares, parcels []*backends.Parcel) map[remoting.Queue][]*backends.Parcel {
	var all, open []remoting.Queue
	closed := map[string]error{}
	for _, share := range route {
		switch {
		case share.Addr == "":
			closed[share.Broker] = shares{share}.away(topic)
		case share.Lost:
			closed[share.Broker] = fmt.Errorf("broker %q has lost topic %q: start a handler of the topic or create it again, "+
				"or if the broker has given it up, run `millrace transport retire %[1]s`", share.Broker, topic)
		case share.Permission&remoting.Writable == 0:
			closed[share.Broker] = fmt.Errorf("%w: topic %q is not writable on broker %q", backends.ErrDenied, topic, share.Broker)
		}
		for id := range min(share.WriteQueues, share.ReadQueues) { // nobody would read the others
			q := remoting.Queue{Topic: topic, Broker: share.Broker, Addr: share.Addr, ID: id}
			if all = append(all, q); closed[share.Broker] == nil {
				open = append(open, q)
			}
		}
	}
	if len(open) == 0 {
		backends.AnswerAll(parcels, cmp.Or(closed[route.reachable()[0].Broker], fmt.Errorf("%w: topic %q has no queue to write to", backends.ErrDenied, topic)))
		return nil
	}
	if working := slices.DeleteFunc(slices.Clone(open), b.avoids); len(working) > 0 {
		open = working
	}
	unsure := route.unsure()
	byQueue, turn := map[remoting.Queue][]*backends.Parcel{}, rand.N(len(open))
	for _, p := range parcels {
		var q remoting.Queue
		if key := p.Message.Metadata[envelope.Key]; key != "" && unsure {
			p.Answer(route.away(topic))
			continue
		} else if key != "" {
			q = all[queueOfKey(key, len(all))]
		} else {
			// A consumer reads neighbouring queues, so take turns between the two halves.
			turn = (turn + 1) % len(open)
			q = open[turn/2+turn%2*((len(open)+1)/2)]
		}
		if err := closed[q.Broker]; err != nil {
			p.Answer(err)
		} else {
			byQueue[q] = append(byQueue[q], p)
		}
	}
	return byQueue
}

// avoids reports whether a message that has a choice should not go to the queue.
func (b *backend) avoids(q remoting.Queue) bool {
	failed, ok := b.failed.Load(q.Broker)
	return ok && time.Since(failed.(time.Time)) < avoidFor || b.Stuck(laneOf(q))
}

// queueOfKey agrees with the Java client's SelectMessageQueueByHash, so that both can send the messages of one key.
func queueOfKey(key string, queues int) int {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	index := int(hash) % queues
	return max(index, -index)
}

// sendToQueue makes one request at a time, and stops at an outage, so that no message overtakes another.
func (b *backend) sendToQueue(ctx context.Context, q remoting.Queue, batch []*backends.Parcel) {
	parcels := make([]parcel, 0, len(batch))
	for _, p := range batch {
		if encoded, size, err := encode(q.Topic, p.Message); err != nil {
			p.Answer(err)
		} else {
			parcels = append(parcels, parcel{p, encoded, size})
		}
	}
	for singly := 0; len(parcels) > 0; {
		messages, size := []*remoting.Message{parcels[0].encoded}, parcels[0].size
		for _, p := range parcels[1:] {
			if size += p.size; singly > 0 || size > batchBytes {
				break
			}
			messages = append(messages, p.encoded)
		}
		switch err := b.client.Send(ctx, q, messages); {
		case err == nil:
			for _, p := range parcels[:len(messages)] {
				p.Answer(nil)
			}
		case len(messages) > 1 && remoting.HasCode(err, remoting.IllegalMessage, remoting.SystemError):
			singly = len(messages) // to find the message that is at fault
			continue
		case remoting.HasCode(err, remoting.IllegalMessage):
			parcels[0].Answer(fmt.Errorf("%w: the payload is %d bytes: check the broker's maxMessageSize: %w", backends.ErrRefused, len(messages[0].Body), err))
		default:
			b.failed.Store(q.Broker, time.Now())
			backends.AnswerAll(batch, fmt.Errorf("send to topic %q: %w", q.Topic, err))
			return
		}
		parcels, singly = parcels[len(messages):], singly-1
	}
}
