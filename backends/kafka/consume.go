package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/offsets"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	heartbeat    = 500 * time.Millisecond // also how soon a member learns of a rebalance
	minSession   = 6 * time.Second        // a broker's default group.min.session.timeout.ms
	maxSession   = 30 * time.Minute       // and its group.max.session.timeout.ms
	inspectEvery = 5 * time.Second
)

var errTopicGone = errors.New("the topic was deleted")

// A consumer is one member of a group, with a client of its own. The core replaces it if it cannot go on.
type consumer struct {
	*registration
	backend *backend
	window  *backends.Window

	ctx     context.Context // of the messages
	fail    context.CancelCauseFunc
	topicID kadm.TopicID

	acked, short, room timing.Signal // a commit is due; it is urgent; more records may be reserved
	// Lock order: releasing, committing, mu.
	releasing, committing sync.Mutex

	mu         sync.Mutex
	partitions map[int32]*partition
}

// consumer joins the subscription's group, and delivers the records of the partitions that it is given.
func (b *backend) consumer(w *backends.Window) (backends.Session, error) {
	_, _, err := b.names.Of(w.Subscription)
	return func(ctx context.Context) error {
		r, err := b.register(w.Subscription)
		if err != nil {
			return err
		}
		c := &consumer{
			registration: r, backend: b, window: w, partitions: map[int32]*partition{},
			acked: timing.NewSignal(), short: timing.NewSignal(), room: timing.NewSignal(),
		}
		return r.explain("consume", c.run(ctx))
	}, explain("consume", err)
}

func (c *consumer) report(action string, err error) {
	if err != nil && c.ctx.Err() == nil {
		c.window.Report(c.explain(action, err))
	}
}

// run returns why the consumer ended.
func (c *consumer) run(ctx context.Context) (err error) {
	if c.topicID, err = c.backend.declare(ctx, c.registration); err != nil {
		return err
	}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	defer c.fail(nil)
	connected, disconnect := context.WithCancel(context.Background())
	defer disconnect()
	finishing, finished := timing.Grace(c.ctx, closeTimeout)
	defer finished()

	silence := min(max(c.backend.cfg.Lease-4*heartbeat, minSession), maxSession)
	fetcher, err := c.backend.newFetcher(c.window.PrefetchBytes/4,
		kgo.WithContext(connected), kgo.ConsumerGroup(c.group.Name), kgo.ConsumeTopics(c.topic.Name),
		kgo.SessionTimeout(silence), kgo.RebalanceTimeout(silence+2*callTimeout), kgo.HeartbeatInterval(heartbeat),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnOffsetsFetched(c.adopt), kgo.AdjustFetchOffsetsFn(c.discardOutdated),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, revoked map[string][]int32) {
			c.handOver(finishing, client, revoked[c.topic.Name])
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { c.drop(lost[c.topic.Name]...) }),
	)
	if err != nil {
		return err
	}
	client := fetcher.Client
	var workers sync.WaitGroup
	workers.Go(func() { c.commitOften(finishing, client) })
	workers.Go(func() { timing.Every(c.ctx, inspectEvery, c.inspect) })
	for c.ctx.Err() == nil {
		c.poll(fetcher)
	}
	if errors.Is(context.Cause(c.ctx), errTopicGone) {
		c.drop(c.owned()...) // there is nothing left to commit to
	}
	_ = run(finishing, func(ctx context.Context) error {
		c.handOver(ctx, client, c.owned())
		return nil
	})
	c.leave(client, disconnect)
	workers.Wait()
	return context.Cause(c.ctx)
}

// leave tells the group, so that peers need not wait for this member's silence.
func (c *consumer) leave(client *kgo.Client, disconnect func()) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	patient, cancel := context.WithTimeout(ctx, closeTimeout*2/3)
	defer cancel()
	err := client.LeaveGroupContext(patient)
	id, _ := client.GroupMetadata()
	disconnect()
	client.CloseAllowingRebalance()
	client.AllowRebalance()     // closing polls once more, which would block one of the client's goroutines for ever
	if err != nil && id != "" { // the client first waits for a rebalance to end, and that may wait for a dead peer
		request := kmsg.NewPtrLeaveGroupRequest()
		request.Group, request.MemberID, request.Members = c.group.Name, id, []kmsg.LeaveGroupRequestMember{{MemberID: id}}
		_, _ = await(ctx, func(ctx context.Context) (kmsg.Response, error) { return c.backend.client.Request(ctx, request) })
	}
}

// poll delivers one fetch. While the reader takes nothing, it waits here, so the client fetches no more and only sends heartbeats.
func (c *consumer) poll(client *fetcher) {
	type share struct {
		*partition
		records []*kgo.Record
	}
	var shares []share
	fetches := client.poll(c.ctx)
	// No partition can come or go until AllowRebalance, so these records belong to these owners.
	c.mu.Lock()
	for _, fetched := range fetches {
		c.report("fetch for", fetched.Err)
		if p := c.partitions[fetched.Partition]; p != nil {
			shares = append(shares, share{p, c.follow(p, fetched)})
		}
	}
	c.mu.Unlock()
	client.AllowRebalance()

	// The partitions take turns, so that one long backlog does not keep the others waiting.
	for n := 0; len(shares) > 0; n++ {
		more := shares[:0]
		for _, s := range shares {
			if n < len(s.records) && c.deliver(s.partition, s.records[n]) {
				more = append(more, s)
			}
		}
		shares = more
	}
}

// deliver gives a record to the reader, unless it is finished already. It returns false once the partition takes no more.
func (c *consumer) deliver(p *partition, record *kgo.Record) bool {
	offset := record.Offset
	c.mu.Lock()
	for !p.closing && c.ctx.Err() == nil {
		if record.LeaderEpoch > p.epoch {
			p.ForgetFrom(offset)
			p.epoch = record.LeaderEpoch
		}
		if record.Attrs.IsControl() || p.Finished(offset) {
			p.MoveTo(offset + 1)
			p.changed = true
			c.acked.Raise()
			c.mu.Unlock()
			return true
		}
		if c.runsShort(p, offset) {
			p.MoveTo(offset) // the reserve counts from here
			c.acked.Raise()
			c.short.Raise()
		}
		if offset < p.reserved {
			break
		}
		c.mu.Unlock()
		_ = c.room.Wait(c.ctx)
		c.mu.Lock()
	}
	open := !p.closing && c.ctx.Err() == nil
	c.mu.Unlock()

	var ticket offsets.Ticket
	return open && p.share.Deliver(backends.Delivery{
		Message: toMessage(record), Repeat: true,
		Offering: func() (first bool) {
			c.mu.Lock()
			defer c.mu.Unlock()
			ticket = p.Deliver(offset)
			return offset >= p.seen
		},
		Settle: func(acked bool) {
			if acked {
				c.mu.Lock()
				defer c.mu.Unlock()
				p.Ack(ticket)
				p.changed = true
				c.acked.Raise()
			}
		},
	})
}

// inspect notices what a consumer that fetches nothing would miss, and renews the backup of the offsets.
func (c *consumer) inspect() {
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	if !c.lookAtTopic(ctx) {
		return
	}
	extents, _ := c.backend.extents(ctx, c.topic.Name)
	c.mu.Lock()
	for id, p := range c.partitions {
		c.noteDeleted(p, extents[id].From)
	}
	c.mu.Unlock()
	if c.backend.backupDue(c.registration) {
		_, err := c.backend.declare(ctx, c.registration)
		c.report("back up the offsets of", err)
	}
}

// lookAtTopic reports whether the topic is surely still there. It ends the consumer if the topic is gone, or was made again.
func (c *consumer) lookAtTopic(ctx context.Context) bool {
	topic, err := c.backend.describeTopic(ctx, c.topic.Name)
	if isMissing(err) || err == nil && topic.ID != c.topicID {
		c.backend.lossLog(c.target).Error("a Kafka topic was deleted, with its unread messages")
		c.fail(errTopicGone)
		return false
	}
	if !errors.Is(err, context.Canceled) {
		c.report("look at the topic of", err)
	}
	return err == nil
}
