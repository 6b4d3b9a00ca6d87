package amqp

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// parcel is one message of a batch, and the answer so far.
type parcel struct {
	amqp091.Publishing
	topic string
	route Topic
	err   *error
}

// Send publishes the batch as persistent, mandatory messages, and then waits for their confirms.
// A returned message is ErrUnroutable, a nacked one is ErrFull, and one that the broker objects to
// is ErrRefused. A missing permission is ErrDenied. If ctx has no deadline, Send gives up after 30 seconds.
func (b *Backend) Send(ctx context.Context, batch []backends.Outgoing) []error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, sendTimeout)
		defer cancel()
	}
	answers := make([]error, len(batch))
	parcels := make([]*parcel, 0, len(batch))
	for i, out := range batch {
		route, routeErr := b.cfg.routeOf(out)
		publishing, err := marshal(out.Message, route)
		if err := cmp.Or(envelope.CheckSealed(out.Message), err, routeErr); err != nil {
			answers[i] = refused(err)
			continue
		}
		parcels = append(parcels, &parcel{publishing, out.Topic, route, &answers[i]})
	}
	for chunk := range slices.Chunk(parcels, maxUnconfirmed) {
		together, apart := b.denials.split(chunk)
		if len(together) > 0 {
			b.deliver(ctx, together)
		}
		for _, group := range byRoute(apart) {
			b.deliver(ctx, group)
		}
	}
	return answers
}

// deliver sets the final answers of at most maxUnconfirmed parcels.
func (b *Backend) deliver(ctx context.Context, parcels []*parcel) {
	losses := b.topology.losses.Load()
	b.attempt(ctx, parcels)
	if b.topology.losses.Load() != losses {
		// A binding was missing, so even a confirmed message may have reached only some of its queues.
		b.attempt(ctx, slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool {
			return !isMissing(*p.err) && !b.topology.binds(p.topic)
		}))
	}
	b.resolveDenials(ctx, parcels)
	// The broker closes the channel without saying which message it objects to. To find out, send each alone.
	for _, p := range parcels {
		switch {
		case !isObjection(*p.err):
		case len(parcels) == 1:
			*p.err = refused(*p.err)
		default:
			b.deliver(ctx, []*parcel{p})
		}
	}
}

// resolveDenials finds out which routes a denial is about, and sends the other parcels again.
func (b *Backend) resolveDenials(ctx context.Context, parcels []*parcel) {
	var failed []*parcel
	for _, p := range parcels {
		if isDenial(*p.err) {
			failed = append(failed, p)
		}
	}
	groups := byRoute(failed)
	for route, group := range groups {
		if len(groups) > 1 {
			b.deliver(ctx, group)
			continue
		}
		answerAll(group, route.publishGrant(*group[0].err))
		for _, p := range group {
			b.denials.note(p.topic)
		}
	}
}

// attempt publishes the parcels once, and sets every answer.
func (b *Backend) attempt(ctx context.Context, parcels []*parcel) {
	conn, err := b.readyToSend(ctx)
	if err != nil {
		answerAll(parcels, err)
		return
	}
	admitted := b.admit(ctx, conn, parcels)
	if len(admitted) == 0 {
		return
	}
	conn.publish(ctx, admitted)
	if slices.ContainsFunc(admitted, func(p *parcel) bool {
		return isMissing(*p.err) || errors.Is(*p.err, backends.ErrUnroutable) && b.expectsRoute(p)
	}) {
		b.topology.noteLoss()
	}
}

// expectsRoute reports whether one of our own queues is bound for the parcel's routing key.
func (b *Backend) expectsRoute(p *parcel) bool {
	return b.topology.binds(p.topic) && b.cfg.route(p.topic).matches(p.route.RoutingKey)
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

// admit answers the parcels that must not be written, and returns the others.
func (b *Backend) admit(ctx context.Context, conn *connection, parcels []*parcel) []*parcel {
	admitted := make([]*parcel, 0, len(parcels))
	byTopic := map[string]error{}
	for _, p := range parcels {
		if err := checkFrame(&p.Publishing, conn.Config.FrameSize); err != nil {
			*p.err = refused(err)
			continue
		}
		answer, asked := byTopic[p.topic]
		if !asked {
			answer = b.topology.admit(ctx, conn, p.topic)
			byTopic[p.topic] = answer
		}
		if *p.err = answer; answer == nil {
			admitted = append(admitted, p)
		}
	}
	return admitted
}

func answerAll(parcels []*parcel, err error) {
	for _, p := range parcels {
		*p.err = err
	}
}
