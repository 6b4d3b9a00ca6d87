package amqp

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
)

// parcel is one message of a batch, and the answer so far.
type parcel struct {
	amqp091.Publishing
	*backends.Parcel
	route Topic
	err   error
}

// send publishes the batch as persistent, mandatory messages, and then waits for their confirms.
// A returned message is ErrUnroutable, a nacked one is ErrFull, and one that the broker objects to
// is ErrRefused. A missing permission is ErrDenied.
func (b *Backend) send(ctx context.Context, batch []*backends.Parcel) {
	parcels := make([]*parcel, 0, len(batch))
	for _, p := range batch {
		route, routeErr := b.cfg.routeOf(p.Outgoing)
		publishing, err := marshal(p.Message, route)
		if err := cmp.Or(err, routeErr); err != nil {
			p.Answer(backends.Refusal(err))
		} else {
			parcels = append(parcels, &parcel{Publishing: publishing, Parcel: p, route: route})
		}
	}
	for chunk := range slices.Chunk(parcels, maxUnconfirmed) {
		b.deliver(ctx, chunk)
		for _, p := range chunk {
			p.Answer(p.err)
		}
	}
}

// deliver sets the final answers of at most maxUnconfirmed parcels.
func (b *Backend) deliver(ctx context.Context, parcels []*parcel) {
	losses := b.losses.Load()
	b.attempt(ctx, parcels)
	if b.losses.Load() != losses {
		// A binding was missing, so even a confirmed message may have reached only some of its queues.
		b.attempt(ctx, slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool {
			return !isMissing(p.err) && !b.binds(p.Topic)
		}))
	}
	// The broker closes the channel without saying which message it means. To find out, send each
	// alone after an objection. A denial depends only on the route, so then send each route alone.
	byRoute := map[Topic][]*parcel{}
	for _, p := range parcels {
		switch {
		case isDenial(p.err):
			byRoute[p.route] = append(byRoute[p.route], p)
		case !isObjection(p.err):
		case len(parcels) == 1:
			p.err = backends.Refusal(p.err)
		default:
			b.deliver(ctx, []*parcel{p})
		}
	}
	for route, group := range byRoute {
		if len(byRoute) > 1 {
			b.deliver(ctx, group)
		} else {
			answerAll(group, route.publishGrant(group[0].err))
		}
	}
}

// attempt publishes the parcels once, and sets every answer.
func (b *Backend) attempt(ctx context.Context, parcels []*parcel) {
	if len(parcels) == 0 {
		return
	}
	topic := parcels[0].Topic
	conn, err := b.readyToSend(ctx, topic)
	if err == nil {
		err = b.admit(ctx, conn, topic)
	}
	if err != nil {
		answerAll(parcels, err)
		return
	}
	admitted := slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool {
		p.err = backends.Refusal(checkFrame(&p.Publishing, conn.Config.FrameSize))
		return p.err != nil
	})
	if len(admitted) == 0 {
		return
	}
	conn.publish(ctx, admitted)
	if slices.ContainsFunc(admitted, func(p *parcel) bool {
		return isMissing(p.err) || errors.Is(p.err, backends.ErrUnroutable) && b.expectsRoute(p)
	}) {
		b.noteLoss()
	}
}

// expectsRoute reports whether one of our own queues is bound for the parcel's routing key.
func (b *Backend) expectsRoute(p *parcel) bool {
	return b.binds(p.Topic) && b.cfg.route(p.Topic).matches(p.route.RoutingKey)
}

// readyToSend returns the publishing connection once the queues of the topic's exchange are restored.
func (b *Backend) readyToSend(ctx context.Context, topic string) (*connection, error) {
	conn, err := b.publishing.get(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.blocked(); err != nil {
		return nil, err
	}
	return conn, b.restore(ctx, topic)
}

// admit returns the answer for a topic's messages if they cannot be sent now, and otherwise nil.
func (b *Backend) admit(ctx context.Context, conn *connection, topic string) error {
	for _, r := range b.find(func(r *remembered) bool { return r.sub.Topic == topic && !r.declared.Load() }) {
		if err := b.CatchUp(ctx, r.sub); err != nil {
			return err
		}
	}
	return b.declareExchange(ctx, conn, topic)
}

func answerAll(parcels []*parcel, err error) {
	for _, p := range parcels {
		p.err = err
	}
}
