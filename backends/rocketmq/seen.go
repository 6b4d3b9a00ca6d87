package rocketmq

import (
	"context"

	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

// RocketMQ does not say whether a message has been delivered before. So a reader notes in the broker
// how far it may deliver, before it does. Only a reader that has the queue's lock marks first deliveries.

// seenAhead is how many further messages one note covers, so that few pulls wait for a note.
const seenAhead = 1024

func (r *reader) seenNote() remoting.Queue { return note(r.queue, seenNotes+r.queue.ID) }

// readSeen learns which messages other consumers may have seen.
func (r *reader) readSeen(ctx context.Context) error {
	locked := r.hasLock()
	seen, err := r.conns.Offset(ctx, r.seenNote(), r.group.Name)
	if err != nil {
		return err
	}
	end, err := r.conns.EndOffset(ctx, r.queue)
	if err != nil {
		return err
	}
	r.unseen, r.announced, r.exclusive = max(r.unseen, min(seen, end)), seen, locked
	return nil
}

// announce notes in the broker that the messages before next may be seen, before any of them is.
func (r *reader) announce(ctx context.Context, next int64) error {
	locked := r.hasLock()
	if r.exclusive = r.exclusive && locked; locked && !r.exclusive || next > r.announced {
		before, unseen, exclusive := r.announced, r.unseen, r.exclusive
		if err := r.readSeen(ctx); err != nil {
			return err
		}
		if exclusive && r.announced == before { // the note is still our own
			r.unseen = unseen
		}
	}
	if next <= r.announced {
		return nil
	}
	if err := r.conns.Commit(ctx, r.seenNote(), r.group.Name, next+seenAhead); err != nil {
		return err
	}
	r.announced = next + seenAhead
	return nil
}
