package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	batchBytes   = 256 << 10 // for one request, well under a broker's maxMessageSize
	routableLife = 500 * time.Millisecond
)

// A parcel is one message of a Send, and the place for its answer.
type parcel struct {
	encoded *primitive.Message
	size    int
	key     string
	answer  *error
}

func fail(parcels []parcel, err error) {
	for _, p := range parcels {
		*p.answer = err
	}
}

func (b *backend) Send(ctx context.Context, batch []backends.Outgoing) []error {
	answers := make([]error, len(batch))
	denied, unready := b.catchUp(ctx)
	byTopic := map[string][]parcel{}
	for i, out := range batch {
		p := parcel{key: out.Message.Metadata[envelope.Key], answer: &answers[i]}
		if err := cmp.Or(envelope.CheckName("topic", out.Topic), envelope.CheckSealed(out.Message)); err != nil {
			answers[i] = fmt.Errorf("%w: %w", backends.ErrRefused, err)
		} else if p.encoded, p.size, answers[i] = encode(b.cfg.topic(out.Topic).Name, out.Message); answers[i] == nil {
			byTopic[out.Topic] = append(byTopic[out.Topic], p)
		}
	}
	var topics sync.WaitGroup
	for topic, parcels := range byTopic {
		topic := b.cfg.topic(topic).Name
		if err := cmp.Or(unready, denied[topic]); err != nil {
			fail(parcels, err)
		} else {
			topics.Go(func() { b.sendToTopic(ctx, topic, parcels) })
		}
	}
	topics.Wait()
	return answers
}

func (b *backend) sendToTopic(ctx context.Context, topic string, parcels []parcel) {
	route, err := b.routes.get(ctx, topic)
	if errors.Is(err, errNoTopic) {
		err = fmt.Errorf("%w: %w", backends.ErrUnroutable, err)
	} else if err == nil {
		err = b.checkRoutable(ctx, topic, route)
	}
	if err != nil {
		fail(parcels, err)
		return
	}
	var queues sync.WaitGroup
	for q, parcels := range distribute(topic, route, parcels) {
		b.warnIfNotDurable(q.Addr)
		queues.Go(func() { b.sendToQueue(ctx, q, parcels) })
	}
	queues.Wait()
}

// checkRoutable looks for a group, because a broker takes a message whether or not anyone will read it.
func (b *backend) checkRoutable(ctx context.Context, topic string, route shares) (failure error) {
	b.mu.Lock()
	seen, asked := b.routable[topic], time.Now()
	b.mu.Unlock()
	if asked.Sub(seen) < routableLife {
		return nil
	}
	for _, share := range route.reachable() {
		found, err := b.client.HasGroup(ctx, remoting.Queue{Topic: topic, Broker: share.Broker, Addr: share.Addr})
		if failure = cmp.Or(failure, err); found {
			b.mu.Lock()
			b.routable[topic] = asked
			b.mu.Unlock()
			return nil
		}
	}
	return cmp.Or(failure, fmt.Errorf("%w: RocketMQ's topic %q has no consumer group", backends.ErrUnroutable, topic))
}

// distribute chooses a queue for each parcel, and answers those that have none.
func distribute(topic string, route shares, parcels []parcel) map[remoting.Queue][]parcel {
	var all, open []remoting.Queue
	closed := map[string]error{}
	for _, share := range route {
		if share.Addr == "" {
			closed[share.Broker] = fmt.Errorf("broker %q of topic %q is away", share.Broker, topic)
		} else if share.Permission&remoting.Writable == 0 {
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
		fail(parcels, cmp.Or(closed[route.reachable()[0].Broker], fmt.Errorf("%w: topic %q has no queue to write to", backends.ErrDenied, topic)))
		return nil
	}
	byQueue, turn := map[remoting.Queue][]parcel{}, rand.N(len(open))
	for _, p := range parcels {
		var q remoting.Queue
		if p.key != "" {
			q = all[queueOfKey(p.key, len(all))]
		} else {
			// A consumer reads neighbouring queues, so take turns between the two halves.
			turn = (turn + 1) % len(open)
			q = open[turn/2+turn%2*((len(open)+1)/2)]
		}
		if *p.answer = closed[q.Broker]; *p.answer == nil {
			byQueue[q] = append(byQueue[q], p)
		}
	}
	return byQueue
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
func (b *backend) sendToQueue(ctx context.Context, q remoting.Queue, parcels []parcel) {
	for singly := 0; len(parcels) > 0; {
		messages, size := []*primitive.Message{parcels[0].encoded}, parcels[0].size
		for _, p := range parcels[1:] {
			if size += p.size; singly > 0 || size > batchBytes {
				break
			}
			messages = append(messages, p.encoded)
		}
		switch err := b.client.Send(ctx, q, messages); {
		case err == nil:
		case len(messages) > 1 && remoting.HasCode(err, remoting.IllegalMessage, remoting.SystemError):
			singly = len(messages) // to find the message that is at fault
			continue
		case remoting.HasCode(err, remoting.IllegalMessage):
			*parcels[0].answer = fmt.Errorf("%w: the payload is %d bytes: check the broker's maxMessageSize: %w", backends.ErrRefused, len(messages[0].Body), err)
		default:
			if remoting.HasCode(err, remoting.NoSuchTopic) {
				b.routes.forget(q.Topic, q.Broker)
			}
			fail(parcels, fmt.Errorf("send to topic %q: %w", q.Topic, err))
			return
		}
		parcels, singly = parcels[len(messages):], singly-1
	}
}

// warnIfNotDurable looks once at each broker. It says nothing if the user may not read the settings.
func (b *backend) warnIfNotDurable(addr string) {
	b.mu.Lock()
	inspected := b.inspected[addr]
	b.inspected[addr] = true
	b.mu.Unlock()
	if inspected {
		return
	}
	_ = b.start(func(ctx context.Context) { // it fails only after Close
		settings, _ := b.client.BrokerConfig(ctx, addr)
		if settings["flushDiskType"] == "ASYNC_FLUSH" && !waitsForReplica(settings) {
			b.cfg.Logger.Warn("the RocketMQ broker confirms messages before they are on its disk, so a power cut can lose them: set flushDiskType=SYNC_FLUSH", "broker", addr)
		}
	})
}

// waitsForReplica does not go by the role alone: a SYNC_MASTER counts itself among its inSyncReplicas, which is 1 by default.
func waitsForReplica(settings map[string]string) bool {
	several := func(name string) bool {
		n, _ := strconv.Atoi(settings[name])
		return n >= 2
	}
	switch {
	case settings["enableDLegerCommitLog"] == "true":
		return true
	case settings["enableControllerMode"] == "true" && settings["allAckInSyncStateSet"] == "true", settings["enableAutoInSyncReplicas"] == "true" && several("inSyncReplicas"):
		return settings["brokerRole"] == "SYNC_MASTER" && several("minInSyncReplicas")
	}
	return settings["brokerRole"] == "SYNC_MASTER" && several("inSyncReplicas")
}
