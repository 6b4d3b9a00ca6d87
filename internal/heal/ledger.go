package heal

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const (
	// forgetAfter is how long a ledger keeps a series after its publisher has said that none of it is missing.
	forgetAfter = time.Hour
	// clockSlack is how old a label may look before the publisher's clock is in doubt.
	clockSlack = 2 * time.Second
	// maxSpans bounds a ledger. What it drops is sent again, and the inbox drops that.
	maxSpans = 1 << 20
)

// A ledger is what one subscription has got, over all its instances. It is stored as JSON, and its times are microseconds.
type ledger struct {
	// Start is when it was made. Nothing from before is owed.
	Start int64 `json:"start"`
	Route Route `json:"route"`
	// Had are the numbers that were stored, handled or filtered out, or that will never come.
	Had set `json:"had,omitempty"`
	// Early are those of them that are stored, and wait for an earlier message of their key.
	Early set `json:"early,omitempty"`
	// Losses are the numbers that have an open poison entry. An ordered handler waits for them.
	Losses []loss `json:"losses,omitempty"`
	// Series and Publishers are by the high bits of their numbers, and by the id of their log.
	Series     map[int64]seen       `json:"series,omitempty"`
	Publishers map[int64]*publisher `json:"publishers,omitempty"`
	// Hands has what is running in each instance.
	Hands map[int64]hand `json:"hands,omitempty"`
	// StalledAt is when an instance last could not read the transport, or was behind.
	StalledAt int64 `json:"stalled_at,omitempty"`

	Healed int64 `json:"healed,omitempty"`
	// ForeignAt is about when a message with no label last came.
	ForeignAt int64 `json:"foreign_at,omitempty"`
	// Mute is why the last question could not be sent, or its answer not be received.
	Mute string `json:"mute,omitempty"`
}

type seen struct {
	Log int64 `json:"log"`
	At  int64 `json:"at"`
}

type hand struct {
	Numbers set   `json:"numbers"`
	At      int64 `json:"at"`
}

type loss struct {
	Entry   int64 `json:"entry"`
	Log     int64 `json:"log"`
	Numbers set   `json:"numbers"`
}

// A publisher is what a ledger knows of one log.
type publisher struct {
	// Service is empty until it has answered.
	Service string `json:"service,omitempty"`
	// Start is the ledger's, on the publisher's clock. Nothing is missing that was sent before Since.
	Start int64 `json:"start"`
	Since int64 `json:"since"`
	// Reading is the oldest time in the labels that came shortly before ReadAt.
	Reading int64 `json:"reading,omitempty"`
	ReadAt  int64 `json:"read_at,omitempty"`
	// Awaited are the numbers that early messages name, and that have not come. One of them, Longest, has been awaited since LongestAt.
	Awaited   set   `json:"awaited,omitempty"`
	Longest   int64 `json:"longest,omitempty"`
	LongestAt int64 `json:"longest_at,omitempty"`

	// These are from the last answer. Age is that of the oldest missing message, and Keep the retention of the history.
	AnsweredAt int64 `json:"answered_at,omitempty"`
	Missing    int64 `json:"missing,omitempty"`
	Age        int64 `json:"age,omitempty"`
	Keep       int64 `json:"keep,omitempty"`
	// MissingAt is since when each answer has said that something is missing. DoubtAt is since when a visible gap has had no answer.
	MissingAt int64 `json:"missing_at,omitempty"`
	DoubtAt   int64 `json:"doubt_at,omitempty"`

	// These are about the last request to send again: how many were sent, and how many of them have filled a gap.
	WantedAt int64 `json:"wanted_at,omitempty"`
	Resent   int   `json:"resent,omitempty"`
	Got      int   `json:"got,omitempty"`
	// More says that the last answer is worth a request at once.
	More bool `json:"more,omitempty"`
	// Fruitless counts the requests in a row whose copies did not come.
	Fruitless int `json:"fruitless,omitempty"`
}

// A note is what one instance adds to a ledger. It is stored as JSON too.
type note struct {
	Had    set             `json:"had,omitempty"`
	Early  set             `json:"early,omitempty"`
	Logs   map[int64]int64 `json:"logs,omitempty"` // by series
	Got    map[int64]int   `json:"got,omitempty"`  // by log
	Healed int             `json:"healed,omitempty"`
}

func (l *ledger) add(n note, now int64) {
	l.Had, l.Early, l.Healed = l.Had.plus(n.Had), l.Early.plus(n.Early), l.Healed+int64(n.Healed)
	l.found(n.Had)
	for series, log := range n.Logs {
		l.Series[series] = seen{log, now}
		l.publisher(log)
	}
	for log, got := range n.Got {
		l.publisher(log).Got += got
	}
}

// found is for numbers that were only late.
func (l *ledger) found(numbers set) {
	for i := range l.Losses {
		l.Losses[i].Numbers = l.Losses[i].Numbers.minus(numbers)
	}
}

func (l *ledger) publisher(log int64) *publisher {
	if l.Publishers[log] == nil {
		l.Publishers[log] = &publisher{Start: l.Start, Since: l.Start}
	}
	return l.Publishers[log]
}

// peek is [ledger.publisher] for a ledger that others may be reading.
func (l *ledger) peek(log int64) *publisher {
	return cmp.Or(l.Publishers[log], &publisher{Start: l.Start, Since: l.Start})
}

// ahead returns how far a publisher's clock is ahead of ours.
func (l *ledger) ahead(p *publisher) int64 { return p.Start - l.Start }

// needs reports whether a resent message is one that the subscription is owed.
func (l *ledger) needs(label Label) bool {
	return !l.Had.has(label.number) && label.at >= l.peek(label.log).Since || l.isLost(label.number)
}

func (l *ledger) isLost(n int64) bool {
	return slices.ContainsFunc(l.Losses, func(lost loss) bool { return lost.Numbers.has(n) })
}

// mayFollow reports whether the message before this one of its key has its place in the handler's queue, or is not owed.
func (l *ledger) mayFollow(label Label, now int64) bool {
	switch {
	case label.prev == 0:
		return true
	case l.Early.has(label.prev) || l.isLost(label.prev):
		return false
	case l.Had.has(label.prev):
		return true
	}
	p := *l.peek(label.log)
	// Until the publisher has told its time, a label that looks old may come from a clock that is behind.
	if age := now - label.at; p.Service == "" && age > clockSlack.Microseconds() {
		p.Start, p.Since = p.Start-age, p.Since-age
	}
	if label.prevAt == 0 {
		return label.at < p.Start
	}
	return label.prevAt < p.Since
}

// isUnheard reports whether a message names one that is not here, from a publisher that has never answered.
// A denial of the healing topic frees only those. For the others it may be a token that has expired.
func (l *ledger) isUnheard(label Label) bool {
	return l.peek(label.log).Service == "" && !l.Early.has(label.prev)
}

// forget drops the series that have ended with nothing missing, and whatever has been silent for as long as the inbox remembers.
func (l *ledger) forget(now int64, keepInbox time.Duration) {
	for series, s := range l.Series {
		switch p := l.publisher(s.Log); {
		case s.At+l.ahead(p) < p.Since-forgetAfter.Microseconds():
			delete(l.Series, series)
		case s.At < now-keepInbox.Microseconds(): // what is forgotten must not look lost
			p.Since = max(p.Since, s.At+l.ahead(p)+settled.Microseconds())
			delete(l.Series, series)
		}
	}
	l.Had = slices.DeleteFunc(slices.Clone(l.Had[:min(len(l.Had), maxSpans)]), func(sp span) bool {
		_, first := l.Series[sp.first>>seriesShift]
		_, last := l.Series[sp.last>>seriesShift]
		return !first && !last
	})
	for token, h := range l.Hands {
		if h.At < now-quiet.Microseconds() {
			delete(l.Hands, token)
		}
	}
}

// doubts reports whether the numbers alone show that something of a log has not come.
func (l *ledger) doubts(log int64) bool {
	for i := 1; i < len(l.Had); i++ {
		if series := l.Had[i].first >> seriesShift; series == l.Had[i-1].last>>seriesShift && l.Series[series].Log == log {
			return true
		}
	}
	return len(l.peek(log).Awaited) > 0
}

// decodeLedger begins again if the ledger is damaged, because messages must keep moving.
func decodeLedger(row tables.Ledger) *ledger {
	l := &ledger{}
	if json.Unmarshal(row.State, l) != nil {
		l = &ledger{}
	}
	l.Start = cmp.Or(l.Start, row.CreatedAt)
	if l.Series == nil {
		l.Series = map[int64]seen{}
	}
	if l.Publishers == nil {
		l.Publishers = map[int64]*publisher{}
	}
	if l.Hands == nil {
		l.Hands = map[int64]hand{}
	}
	return l
}

// A book is a ledger that a transaction has locked.
type book struct {
	*ledger
	tables.Ledger
}

// openBooks locks the ledgers of the queues that have one.
func openBooks(ctx context.Context, tx *sqldb.Tx, queues ...string) (map[string]*book, error) {
	rows, err := tables.Ledgers.Lock(ctx, tx, queues)
	books := map[string]*book{}
	for _, row := range rows {
		books[row.Queue] = &book{decodeLedger(row), row}
	}
	return books, err
}

// takeNotes moves the stored notes into their ledgers.
func takeNotes(ctx context.Context, tx *sqldb.Tx, books map[string]*book) error {
	var queues []string
	for queue := range books {
		queues = append(queues, queue)
	}
	return tables.Ledgers.TakeNotes(ctx, tx, queues, func(queue string, stored []byte) {
		var n note
		if json.Unmarshal(stored, &n) == nil { // to record too little is harmless
			books[queue].add(n, books[queue].Now)
		}
	})
}

// save writes only a ledger that has changed.
func (b *book) save(ctx context.Context, tx *sqldb.Tx) error {
	state, err := json.Marshal(b.ledger)
	if err != nil || slices.Equal(state, b.State) {
		return err
	}
	return tables.Ledgers.Save(ctx, tx, b.Queue, state)
}
