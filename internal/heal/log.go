package heal

import (
	"cmp"
	"context"
	"database/sql"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// The two highest bits of a number say what kind of message it has. Each kind has series of its own.
const (
	// inLine messages name the one before them of their key.
	inLine = iota
	// aside messages are outside the order of keys: they were delayed, or sent directly.
	aside
	// routed messages have a routing key of their own. The one before may not have gone to the same subscribers, so they name none.
	routed

	kindShift    = 60
	endOfNumbers = 1 << 62
	// The numbers of one series share the bits above seriesShift, unless it gets very long.
	seriesShift = 32
	// seriesIdle ends a series long before its subscribers forget it.
	seriesIdle = 10 * time.Minute
)

// A Log is a service's history, as its publisher sees it. It numbers what is sent.
//
// Each process counts from random starts, so no row or lock is shared, and a database that is restored repeats no number.
// A row keeps its number through every try at sending it, in any process.
type Log struct {
	db      *sqldb.DB
	service string
	id      int64
	route   func(topic string) Route

	// denied says that the broker keeps the service off the healing topic. Then no message waits for another, because nobody could bring that.
	denied atomic.Bool

	mu     sync.Mutex
	series map[seriesName]*series
	swept  time.Time
}

type seriesName struct {
	topic string
	kind  int64
}

type series struct {
	next int64
	used time.Time
}

// OpenLog reads the random id of the service's history, or makes it. Two databases may have a service of the same name.
func OpenLog(ctx context.Context, db *sqldb.DB, service string, route func(topic string) Route) (*Log, error) {
	l := &Log{db: db, service: service, route: route, series: map[seriesName]*series{}}
	return l, db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		l.id, err = tables.Marks.Once(ctx, tx, logMark(service), 1+rand.Int64N(endOfNumbers-1))
		return err
	})
}

// Next returns a new number for a row of the outbox.
func (l *Log) Next(topic string, msg *message.Message, hasLane bool) int64 {
	return l.next(nameOf(topic, msg, !hasLane && msg.Metadata[envelope.Key] != ""))
}

func nameOf(topic string, msg *message.Message, isAside bool) seriesName {
	switch {
	case msg.Metadata[envelope.RoutingKey] != "":
		return seriesName{topic, routed}
	case isAside:
		return seriesName{topic, aside}
	}
	return seriesName{topic, inLine}
}

func (l *Log) next(name seriesName) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.db.Local()
	if now.Sub(l.swept) > seriesIdle/2 {
		for name, s := range l.series {
			if now.Sub(s.used) > seriesIdle {
				delete(l.series, name)
			}
		}
		l.swept = now
	}
	s := l.series[name]
	if s == nil {
		start := (1+rand.Int64N(1<<(kindShift-seriesShift)-2))<<seriesShift | rand.Int64N(1<<(seriesShift-1))
		s = &series{next: name.kind<<kindShift | start&^(tables.PageSize-1)}
		l.series[name] = s
	}
	s.next, s.used = s.next+1, now
	return s.next - 1
}

// Sending describes a message for its receipt.
func (l *Log) Sending(topic string, number int64, began time.Time) tables.Sending {
	route := l.route(topic)
	return tables.Sending{Number: number, Address: route.hash(), Key: route.Key, Began: began}
}

// IsInLine reports whether a message with this number takes part in the order of its key.
func IsInLine(number int64) bool { return number != 0 && number>>kindShift == inLine }

// Label puts the header on a message that is about to be sent.
func (l *Log) Label(topic string, msg *message.Message, number int64, at time.Time, prev tables.Prev) {
	l.label(topic, number, at.UnixMicro(), prev).put(msg)
}

func (l *Log) label(topic string, number, at int64, prev tables.Prev) Label {
	label := Label{log: l.id, address: l.route(topic).hash(), number: number, at: at}
	if IsInLine(number) && IsInLine(prev.Number) && !l.denied.Load() {
		label.prev, label.prevAt = prev.Number, prev.SentAt
	}
	return label
}

// LabelDirect numbers a message that is sent with no row.
func (l *Log) LabelDirect(topic string, msg *message.Message) tables.Sending {
	number, now := l.next(nameOf(topic, msg, true)), l.db.Time()
	l.Label(topic, msg, number, now, tables.Prev{})
	return l.Sending(topic, number, now)
}

// Abandon ends the series of a direct send that has failed. Only a series that has ended shows that its hole is no slow send.
func (l *Log) Abandon(topic string, msg *message.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.series, nameOf(topic, msg, true))
}

// Read returns the message of a row of the history with its label, for [Queue].
func Read(ctx context.Context, s sqldb.Querier, row tables.Sent) (*message.Message, error) {
	if row.Number == 0 {
		return tables.History.Message(ctx, s, row)
	}
	copies, err := tables.History.Copies(ctx, s, row.Service, sqldb.IDs{row.Number})
	if len(copies) == 0 {
		return nil, cmp.Or(err, sql.ErrNoRows)
	}
	id, err := tables.Marks.Get(ctx, s, logMark(row.Service))
	l, c := &Log{id: id.UnixMicro(), route: func(string) Route { return Route{} }}, copies[0]
	l.label(c.Topic, c.Number, c.SentAt, c.Prev).put(c.Message)
	return c.Message, err
}

func logMark(service string) string { return "log/" + service }
