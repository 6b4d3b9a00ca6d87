package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
)

// A registration is a subscription that this backend was asked to declare.
type registration struct {
	target
	since      time.Time
	nextBackup atomic.Int64 // in Unix seconds

	declaring *semaphore.Weighted // guards the rest
	tried     bool
	declared  kadm.TopicDetail // the topic at the last success
}

func (b *backend) backupDue(r *registration) bool {
	return b.backsUp(r.target) && time.Now().Unix() >= r.nextBackup.Load()
}

// target finds a subscription's names in Kafka, and makes sure that there is a client.
func (b *backend) target(sub backends.Subscription) (target, error) {
	topic, group, err := b.names.Of(sub)
	return target{topic, group, sub.Transient}, cmp.Or(explain("name a subscription", err), b.connect())
}

func (b *backend) register(sub backends.Subscription) (*registration, error) {
	t, err := b.target(sub)
	if err != nil {
		return nil, err
	}
	r, _ := b.registrations.LoadOrStore(t, &registration{target: t, since: time.Now(), declaring: semaphore.NewWeighted(1)})
	return r.(*registration), nil
}

// declareSubscription creates the topic if it is missing, and gives a new group its first offsets, as of the first try.
func (b *backend) declareSubscription(ctx context.Context, sub backends.Subscription) error {
	r, err := b.register(sub)
	if err != nil {
		return err
	}
	_, err = b.declare(ctx, r)
	return r.explain("declare", err)
}

func (b *backend) declare(ctx context.Context, r *registration) (kadm.TopicID, error) {
	return await(ctx, func(ctx context.Context) (id kadm.TopicID, err error) {
		if err := r.declaring.Acquire(ctx, 1); err != nil {
			return id, err
		}
		defer r.declaring.Release(1)
		err = persist(ctx, kerr.IsRetriable, func() (err error) { // a new topic needs a moment to reach every broker
			id, err = b.declareOnce(ctx, r)
			r.tried = true
			return err
		})
		if err == nil || errors.Is(err, backends.ErrRefused) {
			b.route(r.topic.Name).changed.Store(&r.group.Name)
		}
		return id, err
	})
}

func (b *backend) layout(r *registration) layout {
	l := layout{
		partitions: b.cfg.Partitions, fewestReplicas: min(r.declared.Partitions.NumReplicas(), defaultReplicas),
		settings: []string{fmt.Sprint("max.message.bytes=", b.largestRecord())}, wishes: []string{"cleanup.policy=delete"},
	}
	if r.transient { // only a closed segment is deleted, and some clusters allow none below 10 minutes
		l.partitions, l.wishes = 1, append([]string{"segment.ms=600000", "retention.ms=600000"}, l.wishes...)
	} else if r.topic.Compacted {
		l.wishes = []string{"cleanup.policy=compact"}
	}
	return l
}

func (b *backend) declareOnce(ctx context.Context, r *registration) (kadm.TopicID, error) {
	topic, err := b.ensureTopic(ctx, r.topic, b.layout(r))
	isNew := topic.ID != r.declared.ID || topic.ID == kadm.TopicID{}
	if err == nil && isNew {
		err = b.vet(ctx, r.topic, topic)
	}
	if err != nil {
		return topic.ID, err
	}
	partitions, err := b.committed(ctx, r.target, topic.ID)
	if err == nil && len(partitions) == 0 {
		partitions, err = b.startGroup(ctx, r, topic)
		r.nextBackup.Store(0)
	} else if err == nil && isNew {
		if r.nextBackup.Store(0); r.group.Existing {
			err = b.takeOver(ctx, r.target, standing{topic.ID, partitions})
		}
	}
	if err == nil && len(partitions) > 0 && b.backupDue(r) {
		err = b.renewBackup(ctx, r, standing{topic.ID, partitions})
	}
	if err == nil {
		r.declared = topic
	}
	return topic.ID, err
}

// vet refuses a topic on which a subscription would lose messages.
func (b *backend) vet(ctx context.Context, wanted backends.Resource, topic kadm.TopicDetail) error {
	if topic.ID == (kadm.TopicID{}) {
		return backends.Refusal(errors.New("the server gives its topics no ids, so an offset could skip the messages of a topic that was made again: " +
			"use Kafka 2.8 or later"))
	}
	if err := mayRead(topic); err != nil {
		return err
	}
	config, err := b.topicConfig(ctx, wanted.Name)
	if isDenied(err) { // Inspect reports that
		return nil
	}
	if config.cleans("compact") && !wanted.Compacted {
		return backends.Refusal(errors.New("the topic is compacted, so Kafka deletes unread messages: set its cleanup.policy to delete. " +
			"If the handler needs only the last message of each key, set topics.NAME.compacted"))
	}
	return err
}

// renewBackup fails only if a person must act. An outage of the backup does not stop a subscription.
func (b *backend) renewBackup(ctx context.Context, r *registration, s standing) error {
	pause := backupEvery
	if err := b.backUp(ctx, r.target, s); isAny(err, backends.ErrDenied, backends.ErrRefused) {
		return fmt.Errorf("back up the offsets: %w", err)
	} else if err != nil {
		pause = time.Minute
		b.cfg.Logger.Warn("cannot back up a Kafka group's offsets yet", "group", r.group.Name, "error", err)
	}
	r.nextBackup.Store(time.Now().Add(pause).Unix())
	return nil
}
