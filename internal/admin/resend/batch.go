package resend

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// batcher resends many messages, in batches that each commit with their audit record.
type batcher struct {
	Admin
	base.Bulk
	base.Record
	base.Result
	// spared are the handlers that must not act twice on a message which goes to every subscriber.
	spared []tables.Subscription
}

func (a Admin) resending(target string, b base.Bulk) *batcher {
	return &batcher{Admin: a, Bulk: b, Record: base.Record{Action: "resend", Target: target}}
}

func (j *batcher) run(ctx context.Context, items iter.Seq2[sent, error]) (base.Result, error) {
	if j.Detach || j.Correction != nil {
		return j.Result, base.Refuse("a resend is no job, and takes no correction")
	}
	if err := j.Check(); err != nil || j.DryRun || j.Matched == 0 {
		return j.Result, err
	}
	size := base.BatchSize(j.Rate)
	pace := rate.NewLimiter(cmp.Or(rate.Limit(j.Rate), rate.Inf), size)
	for batch, err := range base.Chunks(items, size) {
		if err := cmp.Or(err, pace.WaitN(ctx, len(batch))); err != nil {
			return j.Result, err
		}
		if err = j.apply(ctx, batch); j.Progress != nil {
			j.Progress(j.Result)
		}
		if err != nil {
			return j.Result, err
		}
	}
	return j.Result, nil
}

// apply runs a failed batch singly, so that one bad item stops no other.
func (j *batcher) apply(ctx context.Context, batch []sent) error {
	err := j.Change(ctx, &j.Record, func(ctx context.Context, tx *sqldb.Tx) (done []base.Touched, err error) {
		done = make([]base.Touched, len(batch))
		for i := 0; i < len(batch) && err == nil; i++ {
			done[i], err = base.Touched{Topic: batch[i].Topic, ID: batch[i].MessageID}, j.queue(ctx, tx, batch[i])
		}
		return done, err
	})
	switch {
	case err == nil:
		j.Done += len(batch)
	case len(batch) > 1:
		for i := range batch {
			if err := j.apply(ctx, batch[i:i+1]); err != nil {
				return err
			}
		}
	case errors.Is(err, base.ErrRefused) || errors.Is(err, base.ErrNotFound):
		j.Skip(1, err.Error())
	default:
		return err
	}
	return nil
}

func (j *batcher) queue(ctx context.Context, tx *sqldb.Tx, s sent) error {
	if err := j.refuseDuplicate(ctx, tx.Querier, s); err != nil {
		return err
	}
	err := refuseErased(ctx, tx, s)
	if err == nil && s.from.Scope == nil {
		err = s.read(ctx, tx.Querier)
	}
	if err != nil || s.message == nil {
		return cmp.Or(err, base.NotFound("message %q has just left the history", s.MessageID))
	}
	sub, _, err := tables.Subscriptions.Get(ctx, tx.Querier, s.queue) // the outbox has none
	if sub.Queue = s.queue; err != nil {
		return err
	}
	return heal.Queue(ctx, tx, sub, tables.NewRow(s.queue, s.Topic, s.message))
}

// refuseErased keeps erasures waiting until tx ends, so that tx can resend the message. A message of
// another database was read before tx began, so it is refused if this database knows that it was erased.
func refuseErased(ctx context.Context, tx *sqldb.Tx, s sent) error {
	if _, err := tables.Erasure.Hold(ctx, tx); err != nil || s.from.Scope == nil {
		return err
	}
	actions, err := tables.Audit.ByMessage(ctx, tx.Querier, s.MessageID)
	if slices.ContainsFunc(actions, func(a tables.Action) bool { return a.Action == tables.ActionErase && a.Topic == s.Topic }) {
		return base.Refuse("message %q has been erased", s.MessageID)
	}
	return err
}
