package resend

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// missedAt is [Admin.history] for a handler in another database.
func (a Admin) missedAt(ctx context.Context, home Admin, sub tables.Subscription, w Window) iter.Seq2[sent, error] {
	const page = 500
	return func(yield func(sent, error) bool) {
		ahead, err := a.aheadOf(ctx, home)
		if err != nil {
			yield(sent{}, err)
			return
		}
		rows := a.rows(w)
		rows.MissedBy, rows.Elsewhere = new(sub), true
		rows.MissedBy.Since = sub.Since.Add(ahead)
		for copies, err := range base.Chunks(tables.FirstCopies(ctx, a.DB.Pool(), rows), page) {
			var traced map[string]bool
			var completeSince time.Time
			if err == nil {
				traced, completeSince, err = home.traces(ctx, sub, base.Convert(copies, func(c tables.Sent) string { return c.MessageID }))
			}
			if err != nil {
				yield(sent{}, err)
				return
			}
			for _, c := range copies {
				if !traced[c.MessageID] && !yield(sent{Sent: c, queue: sub.Queue, unsure: c.CreatedAt.Before(completeSince.Add(ahead)), from: a}, nil) {
					return
				}
			}
		}
	}
}

// aheadOf returns how far this database's clock is ahead of another's. A difference that the time of asking can explain counts as none.
func (a Admin) aheadOf(ctx context.Context, other Admin) (time.Duration, error) {
	before, err1 := other.DB.Now(ctx)
	ours, err2 := a.DB.Now(ctx)
	after, err3 := other.DB.Now(ctx)
	const tick = time.Millisecond // of SQLite's clock
	return min(max(0, ours.Sub(after)-tick), ours.Sub(before)+tick), errors.Join(err1, err2, err3)
}

// traces returns the messages that the handler has a trace of, and the time before which its inbox may have forgotten some.
func (a Admin) traces(ctx context.Context, sub tables.Subscription, ids []string) (traced map[string]bool, completeSince time.Time, err error) {
	err = a.DB.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		if traced, err = tables.Traced(ctx, s, sub, ids); err != nil {
			return err
		}
		// Here the history of another database keeps no record from expiring.
		now, err := s.Now(ctx)
		completeSince = now.Add(-a.Config.KeepInbox)
		return err
	})
	return traced, completeSince, err
}

// fetch reads a message of another database's history. That happens before the transaction that queues it, which must not wait for another server.
func (s *sent) fetch(ctx context.Context) error {
	if s.from.Scope == nil {
		return nil
	}
	return s.from.DB.Read(ctx, func(ctx context.Context, q sqldb.Querier) (err error) {
		if s.message, err = heal.Read(ctx, q, s.Sent); errors.Is(err, sql.ErrNoRows) {
			s.message, err = nil, nil
		}
		return err
	})
}
