package nats

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-go/millrace/backends"
)

// transientLife is how long the server keeps a transient subscription's messages, and its consumer when nobody reads.
const transientLife = time.Minute

// tooOld matches the servers that cannot pin a client. They would ignore that setting.
var tooOld = regexp.MustCompile(`^2\.(\d|10)\.`)

// A source is a subscription as the server has it.
type source struct {
	*link
	subject  string
	stream   jetstream.Stream
	consumer jetstream.Consumer
}

// consumerName is the group's name. A stream that others have made may hold a handler's old topic and its new one,
// and each needs its own consumer.
func (s source) consumerName(group backends.Resource) string {
	if group.Existing || s.stream.CachedInfo().Config.Name == undotted(s.subject) {
		return group.Name
	}
	return fmt.Sprintf("%s=%.4x", group.Name, sha256.Sum256([]byte(s.subject)))
}

// A slot has one consumer.
type slot struct{ subject, group string }

type declaration struct {
	sub    backends.Subscription
	stream time.Time // when that was created
}

// restoredStream is streamOf for a sender. If the stream was lost, it first brings back all of this backend's
// consumers, because one that came back later would miss the messages.
func (b *backend) restoredStream(ctx context.Context, l *link, subject string) (jetstream.Stream, error) {
	stream, err := l.streamOf(ctx, subject)
	if err != nil && !isMissing(err) {
		return nil, err
	}
	restored := false
	for key, value := range b.declared.Range {
		if d := value.(declaration); key.(slot).subject == subject && (err != nil || !d.stream.Equal(stream.CachedInfo().Created)) {
			b.Defer(d.sub)
			if err := b.CatchUp(ctx, d.sub); err != nil {
				return nil, err
			}
			restored = true
		}
	}
	if restored {
		return l.streamOf(ctx, subject)
	}
	return stream, err
}

func (b *backend) declare(ctx context.Context, sub backends.Subscription) error {
	_, err := b.open(ctx, sub)
	return err
}

// open creates what a subscription lacks.
func (b *backend) open(ctx context.Context, sub backends.Subscription) (s source, _ error) {
	topic, group, err := b.names.Of(sub)
	if err != nil {
		return s, err
	}
	err = b.call(ctx, fmt.Sprintf("declare consumer %q of subject %q", group.Name, topic.Name), func(ctx context.Context, l *link) (err error) {
		if version := l.Conn().ConnectedServerVersion(); tooOld.MatchString(version) {
			return backends.Refusal(fmt.Errorf("the server is version %s: upgrade it to 2.11 or later", version))
		}
		s = source{link: l, subject: topic.Name}
		s.stream, err = l.streamOf(ctx, topic.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) && !topic.Existing && !group.Existing {
			s.stream, err = b.createStream(ctx, l, topic.Name, sub.Transient)
		}
		if err == nil && group.Existing {
			if s.consumer, err = s.stream.Consumer(ctx, group.Name); err == nil {
				return checkExisting(s.consumer.CachedInfo().Config, topic.Name)
			}
		} else if err == nil {
			s.consumer, err = s.stream.CreateOrUpdateConsumer(ctx, b.consumerConfig(sub, s.consumerName(group), s))
		}
		if (topic.Existing || group.Existing) && (isMissing(err) || errors.Is(err, jetstream.ErrNotPullConsumer)) {
			return backends.Refusal(fmt.Errorf("%w: the config marks it as existing, so check its name, or create it as a stream with a pull consumer", err))
		}
		return err
	})
	if err == nil {
		b.declared.Store(slot{topic.Name, group.Name}, declaration{sub, s.stream.CachedInfo().Created})
		b.routes.Delete(topic.Name) // the stream may be a new one
	}
	return s, err
}

func isMissing(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound)
}

// streamOf finds the stream that holds a subject, whoever has made it.
func (l *link) streamOf(ctx context.Context, subject string) (jetstream.Stream, error) {
	name, err := l.StreamNameBySubject(ctx, subject)
	if err != nil {
		return nil, err
	}
	return l.Stream(ctx, name)
}

// createStream makes a stream that keeps a message until every consumer has acked it.
func (b *backend) createStream(ctx context.Context, l *link, subject string, transient bool) (jetstream.Stream, error) {
	cfg := jetstream.StreamConfig{
		Name: undotted(subject), Subjects: []string{subject}, Replicas: cmp.Or(b.cfg.Replicas, 3),
		Retention: jetstream.InterestPolicy, Discard: jetstream.DiscardNew,
	}
	if transient {
		cfg.MaxAge = transientLife
	}
	stream, err := l.CreateStream(ctx, cfg)
	if errors.Is(err, &jetstream.APIError{ErrorCode: codeNoCluster}) {
		if b.cfg.Replicas > 0 {
			return nil, backends.Refusal(fmt.Errorf("%w: remove transport.replicas", err))
		}
		cfg.Replicas = 1
		stream, err = l.CreateStream(ctx, cfg)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		if stream, err := l.streamOf(ctx, subject); !isMissing(err) { // a peer with other settings was quicker
			return stream, err
		}
	}
	return stream, err
}

func (b *backend) consumerConfig(sub backends.Subscription, name string, s source) jetstream.ConsumerConfig {
	cfg := jetstream.ConsumerConfig{
		Durable: name, FilterSubject: s.subject, DeliverPolicy: jetstream.DeliverNewPolicy, AckWait: b.cfg.Lease,
		MaxAckPending: -1, // each instance's window is the bound
	}
	if s.stream.CachedInfo().Config.Retention == jetstream.WorkQueuePolicy {
		cfg.DeliverPolicy = jetstream.DeliverAllPolicy // it allows no other
	}
	if sub.Transient {
		cfg.InactiveThreshold = transientLife
	}
	if sub.Ordered { // one instance reads at a time. That only saves copies: see reader.catchUp.
		cfg.PriorityPolicy, cfg.PriorityGroups, cfg.PinnedTTL = jetstream.PriorityPolicyPinned, []string{"ordered"}, patience
	}
	return cfg
}

// checkExisting refuses a consumer through which messages would be lost.
func checkExisting(cfg jetstream.ConsumerConfig, subject string) error {
	switch {
	case !reads(cfg, subject):
		return backends.Refusal(errors.New("its filter leaves the subject out: change the filter, or the topic's name"))
	case cfg.AckPolicy != jetstream.AckExplicitPolicy || cfg.HeadersOnly:
		return backends.Refusal(errors.New("it must have explicit acks and deliver payloads: create such a consumer"))
	case cfg.MaxDeliver > 0:
		return backends.Refusal(errors.New("it drops a message after max_deliver deliveries: set that to -1, since Millrace counts attempts"))
	}
	return nil
}

// reads reports whether a consumer gets the messages of a subject.
func reads(cfg jetstream.ConsumerConfig, subject string) bool {
	if len(cfg.FilterSubjects) == 0 {
		return matches(cmp.Or(cfg.FilterSubject, ">"), subject)
	}
	return slices.ContainsFunc(cfg.FilterSubjects, func(filter string) bool { return matches(filter, subject) })
}

func matches(filter, subject string) bool {
	wanted, words := strings.Split(filter, "."), strings.Split(subject, ".")
	if last := len(wanted) - 1; wanted[last] == ">" && len(words) > last {
		wanted, words = wanted[:last], words[:last]
	}
	return slices.EqualFunc(wanted, words, func(want, word string) bool { return want == word || want == "*" })
}
