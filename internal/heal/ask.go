package heal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file is the subscriber's side of the talk.

const (
	askEvery = 10 * time.Second
	// quiet is how long all instances must have kept up with the transport before anything counts as missing.
	quiet = 5 * time.Second
	// The first request is for firstWant messages. The next is larger only if those have filled gaps, so a backlog cannot feed itself.
	firstWant, wantGrowth, maxWant = 8, 32, 20_000
	// maxPause is the longest wait for copies that do not come.
	maxPause = 30 * time.Second
	// stuckAfter is how many requests in a row must be fruitless before an operator is told.
	stuckAfter = 3
	// staleAfter is the age of a question at which its answer is ignored.
	staleAfter = 2 * time.Minute
	// maxQuestionSpans keeps a question within the message size of any broker.
	maxQuestionSpans = 50_000
)

// take adds what this instance has seen.
func (b *book) take(rep report, token int64) {
	b.add(note{Had: setOf(rep.had...), Logs: rep.logs}, b.Now)
	for log, at := range rep.reading {
		if p := b.publisher(log); at < p.Reading || b.ago(p.ReadAt) > quiet {
			p.Reading, p.ReadAt = at, b.Now
		}
	}
	if delete(b.Hands, token); len(rep.running) > 0 {
		b.Hands[token] = hand{rep.running, b.Now}
	}
	if rep.stalled {
		b.StalledAt = b.Now
	}
	if rep.foreign && b.ago(b.ForeignAt) > time.Minute {
		b.ForeignAt = b.Now
	}
}

func (b *book) ago(at int64) time.Duration { return time.Duration(b.Now-at) * time.Microsecond }

// follow begins again if the subscription has moved to another route. It is not owed what was sent there before.
func (b *book) follow(route Route) {
	if b.Route != route && b.Route != (Route{}) {
		b.Start, b.Publishers = b.Now, map[int64]*publisher{}
	}
	b.Route = route
}

// want returns how many messages to ask a publisher for now. It asks once for each answer, so stale questions cause no flood.
func (b *book) want(p *publisher, backlog bool) int {
	arriving := p.Got < p.Resent && b.ago(p.WantedAt) < min(quiet<<min(p.Fruitless, 8), maxPause)
	// A backlog that does not move may be another producer's, or that of a partition which is gone.
	backlog = backlog && b.ago(max(p.MissingAt, b.StalledAt)) < maxPause
	if p.Missing == 0 || p.AnsweredAt <= p.WantedAt || arriving || backlog || b.ago(b.StalledAt) < quiet {
		return 0
	}
	return min(max(firstWant, wantGrowth*p.Got), maxWant)
}

// isTimeToAsk says yes sooner while messages are missing.
func (b *book) isTimeToAsk(backlog bool) bool {
	every := askEvery
	for _, p := range b.Publishers {
		switch {
		case p.More && b.want(p, backlog) > 0:
			return true
		case p.Missing > 0 && b.ago(b.StalledAt) > quiet, len(p.Awaited) > 0:
			every = quiet
		}
	}
	return b.ago(b.AskedAt) >= every
}

// reading returns the oldest time, on our clock, at which any message that came lately was sent. It is 0 if none came.
// The publishers share one queue, so the backlog of one delays the others too.
func (b *book) reading() (oldest int64) {
	for _, p := range b.Publishers {
		if at := p.Reading - b.ahead(p); p.Service != "" && b.ago(p.ReadAt) <= 2*quiet && (oldest == 0 || at < oldest) {
			oldest = at
		}
	}
	return oldest
}

// ask returns the question of a subscription.
func (b *book) ask(r *Receiver, keepInbox time.Duration, backlog bool) question {
	q := question{Handler: r.Handler, Route: r.Route, Start: b.Start, Now: b.Now, Forgets: keepInbox.Microseconds(), Had: b.Had, Of: map[int64]part{}}
	if len(q.Had) > maxQuestionSpans {
		q.Had, q.Below = q.Had[:maxQuestionSpans], q.Had[maxQuestionSpans].first
	}
	for _, h := range b.Hands {
		q.Running = q.Running.plus(h.Numbers)
	}
	reading := b.reading()
	for log, p := range b.Publishers {
		awaited := p.Awaited.minus(b.Had)
		pt := part{
			Since: p.Since, Doubt: b.doubts(log) || p.Missing > 0, Awaited: awaited[:min(len(awaited), maxWant)], Want: b.want(p, backlog),
			Unsettled: r.Ordered && slices.ContainsFunc(b.Losses, func(lost loss) bool { return lost.Log == log && len(lost.Numbers.minus(b.Had)) == 0 }),
		}
		if reading != 0 {
			pt.Reading = reading + b.ahead(p)
		}
		if p.DoubtAt = cmp.Or(p.DoubtAt, b.Now); !pt.Doubt {
			p.DoubtAt = 0
		}
		if pt.Want > 0 {
			if p.Fruitless++; p.Got > 0 || p.Resent == 0 {
				p.Fruitless = 0
			}
			p.WantedAt, p.Resent, p.Got, p.More, pt.Fruitless = b.Now, 0, 0, false, p.Fruitless
		}
		if p.Service != "" {
			q.Of[log] = pt
		}
	}
	return q
}

// mayWant reports whether the next question could ask for messages, although none has come lately.
// Then only the transport can tell a loss from a consumer that it does not serve yet.
func (l *ledger) mayWant(now int64) (may bool) {
	for _, p := range l.Publishers {
		if now-p.ReadAt < quiet.Microseconds() {
			return false
		}
		may = may || p.Missing > 0
	}
	return may && len(l.Hands) == 0 && now-l.StalledAt > quiet.Microseconds()
}

// hear takes in one answer.
func (b *book) hear(ctx context.Context, tx *sqldb.Tx, from letter, a answer) error {
	if a.Asked > b.Now || b.ago(a.Asked) > staleAfter || a.written() > maxWant {
		return nil
	}
	p := b.publisher(from.From)
	if p.Service == "" {
		// The publisher read its clock between the question and now. A difference that this can explain counts as none.
		// Any other is taken at its least, so that the start is too early rather than too late.
		var ahead int64
		if a.Now > b.Now || a.Now < a.Asked {
			ahead = a.Now - b.Now
		}
		p.Service, p.Start, p.Since, b.AskedAt = from.Service, b.Start+ahead, b.Start+ahead, 0
	}
	if a.First || a.Asked < p.WantedAt {
		return nil
	}
	p.More = a.Asked > p.WantedAt && p.Missing == 0 || a.Resent+len(a.Void)+len(a.Lost) > 0
	p.AnsweredAt, p.DoubtAt, p.Missing, p.Age, p.Keep = max(b.Now, p.WantedAt+1), 0, a.Missing, a.Now-a.Since, a.Keep
	if a.Asked == p.WantedAt {
		p.Resent = a.Resent
	}
	if p.MissingAt = cmp.Or(p.MissingAt, b.Now); a.Missing == 0 {
		p.Fruitless, p.MissingAt = 0, 0
	}
	accounted := a.Void
	for _, g := range a.Lost {
		if g.Numbers = g.Numbers.minus(b.Had); len(g.Numbers) > 0 {
			if err := b.lose(ctx, tx, from.From, describeLoss(from.Service, g), g.Numbers); err != nil {
				return err
			}
			accounted = accounted.plus(g.Numbers)
		}
	}
	b.found(a.Void)
	b.writeOff(from.From, accounted)
	// Neither a clock that jumps nor a false answer may put Since in the future, where it would hide all that is sent.
	if p.Since = max(p.Since, min(a.Since, b.Now+b.ahead(p))); p.Since > a.Now {
		p.Since = a.Now - settled.Microseconds()
	}
	return nil
}

// writeOff records numbers that are no longer asked for.
func (b *book) writeOff(log int64, numbers set) {
	b.Had = b.Had.plus(numbers)
	for _, sp := range numbers {
		b.Series[sp.first>>seriesShift] = seen{log, b.Now}
	}
}
