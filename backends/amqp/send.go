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
			p.Answer(refused(err))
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
	losses := b.topology.losses.Load()
	b.attempt(ctx, parcels)
	if b.topology.losses.Load() != losses {
		// A binding was missing, so even a confirmed message may have reached only some of its queues.
		b.attempt(ctx, slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool {
			return !isMissing(p.err) && !b.topology.binds(p.Topic)
		}))
	}
	b.resolveDenials(ctx, parcels)
	// The broker closes the channel without saying which message it objects to. To find out, send each alone.
	for _, p := range parcels {
		switch {
		case !isObjection(p.err):
		case len(parcels) == 1:
			p.err = refused(p.err)
		default:
			b.deliver(ctx, []*parcel{p})
		}
	}
}

// resolveDenials finds out which routes a denial is about, and sends the other parcels again.
func (b *Backend) resolveDenials(ctx context.Context, parcels []*parcel) {
	var failed []*parcel
	for _, p := range parcels {
		if isDenial(p.err) {
			failed = append(failed, p)
		}
	}
	groups := byRoute(failed)
	for route, group := range groups {
		if len(groups) > 1 {
			b.deliver(ctx, group)
			continue
		}
		answerAll(group, route.publishGrant(group[0].err))
	}
}

// attempt publishes the parcels once, and sets every answer.
func (b *Backend) attempt(ctx context.Context, parcels []*parcel) {
	if len(parcels) == 0 {
		return
	}
	conn, err := b.readyToSend(ctx)
	if err == nil {
		err = b.topology.admit(ctx, conn, parcels[0].Topic)
	}
	if err != nil {
		answerAll(parcels, err)
		return
	}
	admitted := slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool {
		if p.err = checkFrame(&p.Publishing, conn.Config.FrameSize); p.err != nil {
			p.err = refused(p.err)
		}
		return p.err != nil
	})
	if len(admitted) == 0 {
		return
	}
	conn.publish(ctx, admitted)
	if slices.ContainsFunc(admitted, func(p *parcel) bool {
		return isMissing(p.err) || errors.Is(p.err, backends.ErrUnroutable) && b.expectsRoute(p)
	}) {
		b.topology.noteLoss()
	}
}

// expectsRoute reports whether one of our own queues is bound for the parcel's routing key.
func (b *Backend) expectsRoute(p *parcel) bool {
	return b.topology.binds(p.Topic) && b.cfg.route(p.Topic).matches(p.route.RoutingKey)
}

// readyToSend returns the publishing connection once all remembered subscriptions are declared.
func (b *Backend) readyToSend(ctx context.Context) (*connection, error) {
	conn, err := b.publishing.get(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.blocked(); err != nil {
		return nil, err
	}
	return conn, b.topology.restore(ctx, conn)
}

func answerAll(parcels []*parcel, err error) {
	for _, p := range parcels {
		p.err = err
	}
}
