package heal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file is the publisher's side of the talk. It keeps nothing between questions.

const (
	// ripe is how long a message may be under way.
	ripe = 5 * time.Second
	// behind is the age of what it reads at which a subscriber has not caught up.
	behind = 30 * time.Second
	// settled is longer than any transaction that adds to the history, and than any direct send.
	settled = time.Minute

	resendRows, resendBytes = 500, 4 << 20
	resendTimeout           = 15 * time.Second
)

// A gap is the numbers of one receipt that a subscription lacks.
type gap struct {
	tables.Receipt
	numbers set
}

// An inquiry works out one answer.
type inquiry struct {
	*Healer
	asker string
	q     question
	part
	a    answer
	gaps []gap
	// closed are the numbers that the answer explains, or that are still in the outbox.
	closed set
}

// reply answers a question, and sends what it asks for. It reports false if there is nothing to say.
func (h *Healer) reply(ctx context.Context, asker string, q question) (a answer, worthSaying bool, err error) {
	pt, known := q.Of[h.log.id]
	in := &inquiry{Healer: h, asker: asker, q: q, part: pt, a: answer{Handler: q.Handler, Asked: q.Now, Now: h.db.Time().UnixMicro(), First: !known, Keep: h.KeepHistory.Microseconds()}}
	if !known { // our clock may be behind
		in.Since = q.Start + min(0, in.a.Now-q.Now)
	}
	sent, err := in.findGaps(ctx)
	if err != nil || !known {
		return in.a, sent, err
	}
	cutoff := min(in.a.Now, cmp.Or(in.Reading, in.a.Now)) - ripe.Microseconds()
	if in.Want > 0 && cutoff > in.a.Now-(behind+ripe).Microseconds() {
		if err := in.fill(ctx, cutoff); err != nil {
			return a, false, err
		}
	}
	in.a.Since = in.a.Now - settled.Microseconds()
	for _, g := range in.gaps {
		if open := g.numbers.minus(in.closed); len(open) > 0 {
			if in.a.Since = min(in.a.Since, g.FirstAt); g.FirstAt < in.a.Now-ripe.Microseconds() {
				in.a.Missing += open.minus(q.Running).count()
			}
		}
	}
	in.a.Since = max(in.a.Since, in.Since)
	return in.a, sent || in.Doubt, nil
}

// findGaps compares the receipts with what the subscription has. It reports whether anything was sent on its route.
func (in *inquiry) findGaps(ctx context.Context) (sent bool, err error) {
	var listed set
	last, err := in.lastSentTo(ctx, in.q.Route.hash())
	if err == nil && last >= in.Since {
		err = in.db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) error {
			in.gaps, listed = nil, nil
			return tables.Receipts.Each(ctx, s, in.log.service, in.q.Route.hash(), in.Since, func(r tables.Receipt) {
				if r.First>>kindShift != routed && !in.q.Route.Takes(r.Key) {
					return
				}
				sent = true
				if lacking := (set{{r.First, r.Last}}).minus(in.q.Had); len(lacking) > 0 {
					in.gaps, listed = append(in.gaps, gap{r, lacking}), append(listed, span{r.First, r.Last})
				}
			})
		})
	}
	slices.SortFunc(listed, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	// An awaited number with no receipt is in the outbox, is older than the subscription, or was never sent.
	if awaited := in.Awaited.minus(listed).minus(in.q.Had); len(awaited) > 0 {
		at := in.a.Now - ripe.Microseconds() - 1
		in.gaps = append(in.gaps, gap{tables.Receipt{FirstAt: at, SentAt: at}, awaited})
	}
	return sent || last > 0 && in.Since > in.a.Now, err // our clock has gone back
}

// lookUp reads the oldest missing numbers from the history, and returns the others with their gaps.
func (in *inquiry) lookUp(ctx context.Context, cutoff int64) (found []candidate, absent map[int64]*gap, err error) {
	var numbers sqldb.IDs
	absent = map[int64]*gap{}
	for i, g := range in.gaps {
		for n := range g.numbers.minus(in.closed).minus(in.q.Running).all() {
			if len(numbers) == maxWant || g.FirstAt >= cutoff && g.First != 0 || in.q.Below != 0 && n >= in.q.Below {
				break
			}
			numbers, absent[n] = append(numbers, n), &in.gaps[i]
		}
	}
	if len(numbers) == 0 {
		return nil, nil, nil
	}
	var rows []tables.Numbered
	err = in.db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		rows, err = tables.History.ByNumber(ctx, s, in.log.service, numbers)
		return err
	})
	for _, row := range rows {
		if g := absent[row.Number]; g != nil {
			found = append(found, candidate{row, g})
			delete(absent, row.Number)
		}
	}
	return found, absent, err
}

// A candidate is a missing message that the history has.
type candidate struct {
	tables.Numbered
	gap *gap
}

// fill finds out what has become of the oldest missing numbers, and sends again those that were sent before cutoff.
func (in *inquiry) fill(ctx context.Context, cutoff int64) error {
	found, absent, err := in.lookUp(ctx, cutoff)
	var expiredTo time.Time
	if err == nil && len(absent) > 0 {
		var unsent sqldb.IDs
		failure := in.db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			unsent, err = tables.Queue.Numbers(ctx, s, tables.OutboxQueue(in.log.service))
			return err
		})
		if in.trouble(ctx, failure); failure != nil { // a long outbox must not keep the others from being sent
			absent = nil
		} else { // again, so that a row which has left the outbox meanwhile is seen twice rather than never
			in.closed = setOf(unsent...)
			found, absent, err = in.lookUp(ctx, cutoff)
		}
		err = errors.Join(err, in.db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			expiredTo, err = tables.History.ExpiredTo(ctx, s, in.log.service)
			return err
		}))
	}
	if err != nil {
		return err
	}

	var void, holes []int64
	var owed []tables.Numbered
	expired := losses{why: "they have left the publisher's history"}
	unsure := losses{why: "they are older than retention.inbox, so the handler may have had them"}
	moved := losses{why: "the publisher now sends their topic to another place in the broker"}
	for _, row := range found {
		route := in.log.route(row.Topic)
		reaches := route.Address == in.q.Route.Address && in.q.Route.Takes(cmp.Or(row.RoutingKey, route.Key))
		switch {
		case row.SentAt < in.Since || row.gap.First == 0 && !reaches || row.RoutingKey != "" && !in.q.Route.Takes(row.RoutingKey):
			void = append(void, row.Number)
		case !reaches:
			moved.add(row.Number, row.SentAt, row.SentAt)
		case row.SentAt < in.a.Now-in.q.Forgets:
			unsure.add(row.Number, row.SentAt, row.SentAt)
		case row.SentAt < cutoff:
			owed = append(owed, row.Numbered)
		}
	}
	for n, g := range absent {
		switch {
		case max(g.FirstAt, in.Since) < expiredTo.UnixMicro():
			expired.add(n, max(g.FirstAt, in.Since), g.SentAt)
		case IsInLine(n) || g.SentAt < in.a.Now-settled.Microseconds(): // a direct send is recorded late
			holes = append(holes, n)
		}
	}
	refused, err := in.resend(ctx, owed[:in.allow(min(len(owed), in.Want))])
	for _, lost := range []losses{expired, unsure, moved, refused} {
		if len(lost.numbers) > 0 {
			lost.Numbers, lost.Why = setOf(lost.numbers...), lost.why
			in.a.Lost, in.closed = append(in.a.Lost, lost.gone), in.closed.plus(lost.Numbers)
		}
	}
	// A hole frees its key. That must wait until the key's earlier messages have come, or have been given up.
	if len(owed)+len(in.a.Lost) == 0 && !in.Unsettled {
		void = append(void, holes...)
	}
	in.a.Void = setOf(void...)
	in.closed = in.closed.plus(in.a.Void)
	return err
}

// allow returns how many of n messages the rate limit lets go now. Anyone on the broker can ask.
func (h *Healer) allow(n int) int {
	now := h.db.Local()
	n = min(n, int(h.resends.TokensAt(now)))
	h.resends.AllowN(now, n)
	return n
}

// losses gathers a [gone].
type losses struct {
	gone
	why     string
	numbers []int64
}

func (l *losses) add(n, from, until int64) {
	l.numbers, l.From, l.Until = append(l.numbers, n), min(cmp.Or(l.From, from), from), max(l.Until, until)
}

// resend sends on the messages' own topics, so only those get them whom the broker lets read there. Sealed payloads stay as they are.
func (in *inquiry) resend(ctx context.Context, rows []tables.Numbered) (refused losses, _ error) {
	if refused.why = "the transport now refuses them"; len(rows) > 0 {
		in.resendLog.Write(slog.String("topic", rows[0].Topic), slog.String("for", envelope.Text(in.asker+"/"+in.q.Handler, 210)), slog.Int("messages", len(rows)))
	}
	for len(rows) > 0 {
		var numbers sqldb.IDs
		for size := 0; len(numbers) < min(len(rows), resendRows) && size < resendBytes; {
			row := rows[len(numbers)]
			numbers, size = append(numbers, row.Number), size+row.Size
		}
		rows = rows[len(numbers):]
		var copies []tables.Copy
		if err := in.db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			copies, err = tables.History.Copies(ctx, s, in.log.service, numbers)
			return err
		}); err != nil {
			return refused, err
		}
		batch := make([]Outgoing, len(copies))
		for i, c := range copies {
			label := in.log.label(c.Topic, c.Number, c.SentAt, c.Prev)
			label.resent = 1
			label.put(c.Message)
			batch[i] = Outgoing{c.Topic, c.Message}
		}
		for i, err := range in.send(ctx, batch, resendTimeout) {
			if c := copies[i]; errors.Is(err, envelope.ErrRefused) && in.Fruitless >= stuckAfter {
				refused.add(c.Number, c.SentAt, c.SentAt)
			} else {
				in.a.Resent++ // even a failed send may have arrived
			}
		}
	}
	return refused, nil
}
