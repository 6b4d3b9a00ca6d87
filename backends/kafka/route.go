package kafka

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
)

const (
	// routeLife is how long the answer to "does a group read this topic?" is used.
	routeLife  = time.Second
	configLife = time.Minute
	// defaultBatch is a little under a broker's default message.max.bytes.
	defaultBatch = 1_000_000
)

// A route is what a sender knows about one topic.
type route struct {
	name    string
	alone   sync.Map // by partition, a semaphore that is held while a record is sent by itself
	layout  atomic.Pointer[kadm.PartitionDetails]
	limit   atomic.Int64           // max.message.bytes, or 0 if it is not known
	changed atomic.Pointer[string] // set when this backend changes the topic's groups: to the one that it has declared, or ""

	looking           *semaphore.Weighted // guards the rest
	id                kadm.TopicID
	reader            kadm.ListedGroup // the one that was last found to read the topic
	described, judged time.Time
	configured        time.Time
}

func (b *backend) route(topic string) *route {
	r, known := b.routes.Load(topic)
	if !known {
		r, _ = b.routes.LoadOrStore(topic, &route{name: topic, looking: semaphore.NewWeighted(1)})
	}
	return r.(*route)
}

// batchLimit keeps a batch of small records within what the topic takes.
func (b *backend) batchLimit(topic string) int32 {
	if topic == "" { // the client checks its options
		return defaultBatch
	}
	return b.route(topic).batchLimit()
}

func (r *route) batchLimit() int32 {
	return int32(max(min(cmp.Or(r.limit.Load(), defaultBatch), defaultBatch), 512))
}

// check returns ErrUnroutable if the topic is missing, or if it needs a reader and has none.
func (b *backend) check(ctx context.Context, topic backends.Resource, needsReader bool) error {
	r := b.route(topic.Name)
	return run(ctx, func(ctx context.Context) error {
		if err := r.looking.Acquire(ctx, 1); err != nil {
			return err
		}
		defer r.looking.Release(1)
		if err := b.checkTopic(ctx, r); err != nil || !needsReader {
			return err
		}
		return b.checkReader(ctx, r, topic)
	})
}

func (b *backend) checkTopic(ctx context.Context, r *route) error {
	began := time.Now()
	if began.Sub(r.described) < routeLife {
		return nil
	}
	topic, err := b.describeTopic(ctx, r.name)
	if isMissing(err) {
		return fmt.Errorf("%w: Kafka does not have the topic", backends.ErrUnroutable)
	} else if err != nil {
		return err
	}
	if r.id != topic.ID && !r.described.IsZero() {
		b.together.renew()
		b.alone.renew()
		r.configured = time.Time{}
	}
	if began.Sub(r.configured) >= configLife {
		// A send works without the limit.
		if config, err := b.topicConfig(ctx, r.name); err == nil || isDenied(err) {
			r.limit.Store(config.number("max.message.bytes"))
			r.configured = began
		}
	}
	r.layout.Store(&topic.Partitions)
	r.id, r.described = topic.ID, began
	return nil
}

// checkReader looks at all of the cluster's groups only if the last reader no longer counts.
func (b *backend) checkReader(ctx context.Context, r *route, topic backends.Resource) error {
	if own := r.changed.Swap(nil); own != nil {
		r.reader.Group, r.judged = cmp.Or(r.reader.Group, *own), time.Time{}
	}
	if began := time.Now(); began.Sub(r.judged) >= routeLife {
		var reader kadm.ListedGroup
		find := func(groups kadm.ListedGroups) (kadm.ListedGroup, error) {
			return askAny(ctx, func(ctx context.Context) (kadm.ListedGroup, error) { return b.findReader(ctx, topic, groups) })
		}
		if last := r.reader; last.Group != "" {
			last.State = ""                                       // it may have changed
			reader, _ = find(kadm.ListedGroups{last.Group: last}) // if this fails, another group may still answer
		}
		if reader.Group == "" {
			listing, cancel := context.WithTimeout(ctx, callTimeout/2) // every broker is asked, and those that answer may be enough
			defer cancel()
			groups, unlisted := b.admin.ListGroups(listing)
			var unread error
			if reader, unread = find(groups); reader.Group == "" && cmp.Or(unlisted, unread) != nil {
				return fmt.Errorf("look for a group that reads the topic: %w", lacks("Describe", "groups of the topic", r.name, firstShardError(cmp.Or(unlisted, unread))))
			}
		}
		r.reader, r.judged = reader, began
	}
	if r.reader.Group == "" {
		return fmt.Errorf("%w: no consumer group reads it, among those that this user may describe. "+
			"Another client's group counts only while it has members, unless the topic is marked as existing", backends.ErrUnroutable)
	}
	return nil
}
