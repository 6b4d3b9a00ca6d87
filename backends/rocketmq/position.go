package rocketmq

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

var errNotRegistered = errors.New("the group is not registered on a broker")

// A position is an offset that can tell whether its log is still there.
//
// A broker that loses the end of a log, or all of it, gives the same offsets to new messages. Those are stored
// after asOf, and every message before the offset was stored by then. So a search by time finds where they begin.
type position struct {
	offset int64
	asOf   int64 // in milliseconds, by the broker's clock
}

// check moves the position back to the first message that has taken the place of a lost one.
func (p position) check(ctx context.Context, client *remoting.Client, q remoting.Queue) (_ position, err error) {
	if p.offset > 0 {
		p.offset, err = client.FirstAfter(ctx, q, p.asOf, p.offset)
	}
	return p, err
}

// A stamp is a note that has asOf, and the low bits of its offset. So it says nothing about an offset that another client has committed.
const stampBits, stampMask = 21, 1<<21 - 1

// There are two stamps, which are written in turn. So the committed offset has its own even while the next is saved.
func stampNote(q remoting.Queue, turn int) remoting.Queue { return note(q, stampNotes+turn%2<<20+q.ID) }

func (p position) save(ctx context.Context, client *remoting.Client, q remoting.Queue, group string, turn int) error {
	if err := client.Commit(ctx, stampNote(q, turn), group, p.asOf<<stampBits|p.offset&stampMask); err != nil {
		return err
	}
	return client.Commit(ctx, q, group, p.offset)
}

// committed returns a group's position, with the offset -1 if it has none. If that has no stamp, asOf is from an earlier position.
func (b *backend) committed(ctx context.Context, q remoting.Queue, group string) (at position, stamped bool, err error) {
	if at.offset, err = b.client.Offset(ctx, q, group); err != nil || at.offset < 0 {
		return at, false, err
	}
	var own, other int64
	for turn := range 2 {
		switch stamp, err := b.client.Offset(ctx, stampNote(q, turn), group); {
		case err != nil:
			return at, false, err
		case stamp >= 0 && stamp&stampMask == at.offset&stampMask:
			own, stamped = max(own, stamp>>stampBits), true
		default:
			other = max(other, stamp>>stampBits)
		}
	}
	if at.asOf = other; stamped {
		at.asOf = own
	}
	return at, stamped, nil
}

// resume returns where a group goes on in a queue. That is never past the messages that it has yet to see, and never before its start.
func (b *backend) resume(ctx context.Context, s subscription, q remoting.Queue, from start) (position, error) {
	at, stamped, err := b.committed(ctx, q, s.group.Name)
	if err != nil {
		return at, err
	}
	if stamped {
		return at.check(ctx, b.client, q)
	}
	first, registered := from.of(q)
	if !registered {
		return at, errNotRegistered
	}
	tails, err := b.client.Tails(ctx, q.Addr, q.Topic)
	if err != nil {
		return at, err
	}
	floor, err := first.check(ctx, b.client, q)
	switch tail := tails[q.ID]; {
	case err != nil:
	case at.offset == first.offset, at.offset > tail.End && at.asOf == 0:
		at.offset = floor.offset
	case at.offset > tail.End:
		at, err = at.check(ctx, b.client, q)
	}
	return position{max(at.offset, floor.offset), max(tails[q.ID].StoredAt, 0)}, err
}

// skipOld moves past what was sent while the service of a transient subscription was stopped.
func (b *backend) skipOld(ctx context.Context, q remoting.Queue, at position) (position, error) {
	old := time.Now().Add(-b.cfg.transientLife).UnixMilli()
	offset, err := b.client.FirstAfter(ctx, q, old, math.MaxInt64)
	if err != nil || offset <= at.offset {
		return at, err
	}
	tails, err := b.client.Tails(ctx, q.Addr, q.Topic)
	return position{offset, max(tails[q.ID].StoredAt, at.asOf)}, err
}
