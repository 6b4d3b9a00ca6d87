package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-go/millrace/backends"
)

const (
	// routeLife is how long a sender believes that a subject has a consumer.
	routeLife = 500 * time.Millisecond
	// leavingMark is in the metadata of a consumer that is being removed. Senders do not count on it.
	leavingMark = "millrace_leaving"
)

func (b *backend) send(ctx context.Context, parcels []*backends.Parcel) {
	topic, err := b.names.Topic(parcels[0].Topic)
	if err != nil {
		backends.AnswerAll(parcels, err)
		return
	}
	var l *link
	what := fmt.Sprintf("send to subject %q", topic.Name)
	if err := b.call(ctx, what, func(ctx context.Context, connected *link) error {
		l = connected
		return b.checkRoute(ctx, l, topic.Name)
	}); err != nil {
		backends.AnswerAll(parcels, err)
		return
	}

	began, confirms := time.Now(), make([]jetstream.PubAckFuture, len(parcels))
	for i, p := range parcels {
		if err = ctx.Err(); err == nil {
			// The client would repeat each message on a timer of its own, and so in any order.
			confirms[i], err = l.PublishMsgAsync(encode(topic.Name, p.Message), jetstream.WithRetryAttempts(0))
		}
		if err != nil {
			p.Answer(l.explain(what, began, err))
		}
	}
	for i, confirm := range confirms {
		if confirm == nil {
			continue
		}
		select {
		case <-confirm.Ok():
			err = nil
		case err = <-confirm.Err():
			b.routes.Delete(topic.Name)
		case <-l.alive.Done():
			err = errDisconnected
		case <-ctx.Done():
			err = ctx.Err()
		}
		parcels[i].Answer(l.explain(what, began, err))
	}
}

// checkRoute looks for a consumer, because a stream confirms a message that nobody will get.
func (b *backend) checkRoute(ctx context.Context, l *link, subject string) error {
	if seen, ok := b.routes.Load(subject); ok && time.Since(seen.(time.Time)) < routeLife {
		return nil
	}
	stream, err := b.restoredStream(ctx, l, subject)
	if isMissing(err) {
		return backends.ErrUnroutable
	} else if err != nil {
		return err
	}
	asked, list, listed, routed := time.Now(), stream.ListConsumers(ctx), 0, false
	for consumer := range list.Info() {
		listed, routed = listed+1, routed || reads(consumer.Config, subject) && consumer.Config.Metadata[leavingMark] == ""
	}
	switch {
	case routed:
		b.routes.Store(subject, asked)
		return nil
	case list.Err() != nil:
		return list.Err()
	case listed < stream.CachedInfo().State.Consumers:
		return errors.New("some consumers of the stream do not answer")
	}
	return backends.ErrUnroutable
}
