package heal

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// Subscription describes a [Receiver].
type Subscription struct {
	tables.Subscription
	Route Route
	// Stalled reports whether the handler has been unable to take more from the transport since the last call.
	Stalled func() bool
	// Backlog, if set, counts what the transport still holds for the handler.
	Backlog func(context.Context) (int64, error)
	// Healed, if set, is told how many lost messages have been stored.
	Healed func(messages int)
}

// A Receiver records what one instance of a handler gets from the transport. Its methods work on nil, which records nothing.
//
// A number is recorded only once its message is safe in the database: to record too early would lose the message.
type Receiver struct {
	Subscription
	db      *sqldb.DB
	address int64 // 0 takes any
	wake    timing.Signal
	denied  *atomic.Bool // see [Log]
	// borrowed says that no healer folds what the receiver has in memory.
	borrowed bool

	mu   sync.Mutex
	view *ledger // as it was last read. It is never changed.
	// placed has what this instance has put in an ordered handler's queue. The view may lack it, so it is kept for two folds.
	placed  [2]map[int64]bool
	running map[int64]bool
	fresh   fresh
	// mayRelease is for [Receiver.takeEarly].
	mayRelease bool

	// These belong to the healer's loop.
	nextFold, nextRelease time.Time
	wasRunning            bool
}

// fresh is what has happened since the last fold.
type fresh struct {
	had     []int64
	logs    map[int64]int64 // by series
	reading map[int64]int64 // by log
	foreign bool
	stored  bool // a note
}

func newFresh() fresh { return fresh{logs: map[int64]int64{}, reading: map[int64]int64{}} }

func newReceiver(db *sqldb.DB, sub Subscription, wake timing.Signal, denied *atomic.Bool) *Receiver {
	return &Receiver{Subscription: sub, db: db, wake: wake, denied: denied, placed: [2]map[int64]bool{{}, {}}, running: map[int64]bool{}, fresh: newFresh()}
}

// Arrive takes the label off a message that has just come. It reports false for a copy that was resent for another subscription.
func (r *Receiver) Arrive(msg *message.Message) (label Label, wanted bool) {
	if label = Peel(msg); r == nil {
		return Label{}, true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case label.number == 0 || r.address != 0 && label.address != r.address:
		r.fresh.foreign = true
		return Label{}, true
	case label.resent != 0:
		return label, r.view.needs(label) && !r.hasPlaced(label.number)
	}
	if oldest, some := r.fresh.reading[label.log]; !some || label.at < oldest {
		r.fresh.reading[label.log] = label.at
	}
	return label, true
}

// IsResent reports whether the message was sent again because a subscription had missed it. It must go through [Receiver.Store].
func (l Label) IsResent() bool { return l.resent != 0 }

// Begin notes a message that runs with no row, so that it does not count as missing meanwhile. [Receiver.End] must follow.
func (r *Receiver) Begin(label Label) {
	if label.number != 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running[label.number] = true
	}
}

// End records the message if it is done with: handled, filtered out, or stored somewhere.
func (r *Receiver) End(label Label, done bool) {
	if label.number == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.running, label.number); done {
		r.record(label)
	}
}

// record needs the mutex.
func (r *Receiver) record(label Label) {
	r.fresh.had, r.fresh.logs[label.number>>seriesShift] = append(r.fresh.had, label.number), label.log
}

// hasPlaced needs the mutex.
func (r *Receiver) hasPlaced(number int64) bool { return r.placed[0][number] || r.placed[1][number] }

// An Arrival is a message on its way into the handler's queue.
type Arrival struct {
	tables.Row
	Label Label
	place int // among the early rows that were read
}

// Store queues messages and records them. For an ordered handler, one that has come ahead of
// the message before it of its key is stored as early, and gets its place when that has come.
func (r *Receiver) Store(ctx context.Context, tx *sqldb.Tx, arrivals []Arrival) error {
	var early []Arrival
	if r != nil && r.Ordered {
		r.mu.Lock()
		now, denied := r.db.Time().UnixMicro(), r.denied.Load()
		arrivals, early = arrange(arrivals, func(l Label) bool {
			return r.hasPlaced(l.prev) || r.view.mayFollow(l, now) || denied && r.view.isUnheard(l)
		})
		r.mu.Unlock()
	}
	rows := make([]tables.Row, 0, len(arrivals)+len(early))
	for _, a := range arrivals {
		rows = append(rows, a.Row)
	}
	for _, a := range early {
		a.Message = a.Message.Copy()
		a.Label.put(a.Message)
		rows = append(rows, a.Early())
	}
	if r != nil {
		if err := r.note(ctx, tx, arrivals, early); err != nil {
			return err
		}
	}
	return tables.Queue.Insert(ctx, tx, rows...)
}

// arrange returns the messages that can take their place, each after the one that it names, and then the others.
func arrange(arrivals []Arrival, mayFollow func(Label) bool) (placed, early []Arrival) {
	waiting, isPlaced := map[int64][]int{}, map[int64]bool{} // by the number that they name
	done := make([]bool, len(arrivals))
	var place func(int)
	place = func(i int) {
		n := arrivals[i].Label.number
		placed, done[i], isPlaced[n] = append(placed, arrivals[i]), true, true
		followers := waiting[n]
		delete(waiting, n)
		for _, follower := range followers {
			place(follower)
		}
	}
	for i, a := range arrivals {
		if isPlaced[a.Label.prev] || mayFollow(a.Label) {
			place(i)
		} else {
			waiting[a.Label.prev] = append(waiting[a.Label.prev], i)
		}
	}
	for i, a := range arrivals {
		if !done[i] {
			early = append(early, a)
		}
	}
	return placed, early
}

// note records an ordered handler's messages in the transaction that stores them. Otherwise, after
// a crash, their keys would wait until the publisher had sent them again. The same goes for resent ones, which are counted.
func (r *Receiver) note(ctx context.Context, tx *sqldb.Tx, placed, early []Arrival) error {
	n := note{Logs: map[int64]int64{}, Got: map[int64]int{}}
	var numbers []int64
	var resent []string
	for i, a := range slices.Concat(placed, early) {
		if i == len(placed) {
			n.Had, numbers = setOf(numbers...), nil
		}
		if a.Label.number != 0 {
			numbers, n.Logs[a.Label.number>>seriesShift] = append(numbers, a.Label.number), a.Label.log
		}
		if a.Label.IsResent() {
			n.Got[a.Label.log]++
			resent = append(resent, a.Message.UUID)
		}
	}
	if n.Had = n.Had.plus(setOf(numbers...)); len(early) > 0 {
		n.Early = setOf(numbers...)
	}
	isStored := len(n.Had) > 0 && (r.Ordered || r.borrowed || len(resent) > 0)
	tx.OnEnd(func(committed bool) {
		if committed {
			r.stored(placed, n, isStored)
		}
	})
	if !isStored {
		return nil
	}
	var err error
	if n.Healed, err = r.auditHealed(ctx, tx, resent); err != nil {
		return err
	}
	encoded, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return tables.Ledgers.AddNote(ctx, tx, r.Queue, encoded)
}

// auditHealed puts resent messages in the audit log, where a trace finds them. It leaves out those that a crash had only kept from being recorded.
func (r *Receiver) auditHealed(ctx context.Context, tx *sqldb.Tx, ids []string) (int, error) {
	if len(ids) == 0 {
		return 0, nil
	}
	known, err := tables.Traced(ctx, tx.Querier, r.Subscription.Subscription, ids)
	var healed []tables.MessageRef
	for _, id := range ids {
		if !known[id] {
			healed, known[id] = append(healed, tables.MessageRef{Topic: r.Topic, ID: id}), true
		}
	}
	if err == nil && len(healed) > 0 {
		_, err = tables.Audit.Write(ctx, tx, tables.Action{Service: r.Service, Actor: "healing", Action: tables.ActionHeal, Target: "handler " + r.Handler}, healed...)
	}
	return len(healed), err
}

func (r *Receiver) stored(placed []Arrival, n note, isStored bool) {
	if n.Healed > 0 && r.Healed != nil {
		r.Healed(n.Healed)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range placed {
		switch {
		case a.Label.number == 0:
		case r.Ordered:
			r.placed[0][a.Label.number] = true
		case !isStored:
			r.record(a.Label)
		}
	}
	if r.fresh.stored = r.fresh.stored || isStored; len(n.Early)+len(r.view.Early) > 0 {
		r.mayRelease = true
		r.wake.Raise()
	}
}

// takeEarly reports whether anything was stored since the last call that may let an early message go.
func (r *Receiver) takeEarly() (may bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	may, r.mayRelease = r.mayRelease, false
	return may
}

// lookAgain makes the next step read the ledger.
func (r *Receiver) lookAgain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fresh.stored = true
}

// A report is what an instance brings to a fold.
type report struct {
	fresh
	running set
	stalled bool
	// backlog says that the transport holds messages for the handler, although none has come lately.
	backlog bool
}

// takeReport also says whether the report has any news.
func (r *Receiver) takeReport() (report, bool) {
	stalled := r.Stalled()
	r.mu.Lock()
	defer r.mu.Unlock()
	rep := report{fresh: r.fresh, running: setOf(slices.Collect(maps.Keys(r.running))...), stalled: stalled}
	r.fresh = newFresh()
	news := len(rep.had)+len(rep.reading)+len(rep.running) > 0 || rep.foreign || rep.stored || stalled || r.wasRunning
	r.wasRunning = len(rep.running) > 0
	return rep, news
}

// giveBack keeps a report that could not be stored for the next fold.
func (r *Receiver) giveBack(rep report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fresh.had, r.fresh.stored = append(r.fresh.had, rep.had[:min(len(rep.had), maxSpans)]...), true
	maps.Copy(r.fresh.logs, rep.logs)
}

func (r *Receiver) see(l *ledger) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view, r.placed = l, [2]map[int64]bool{{}, r.placed[0]}
}

func (r *Receiver) seen() *ledger {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view
}

// Queue is [Receiver.Store] for an operator's process, which has no receiver. The messages may have labels.
// It keeps the order that they give, and records them, so that they are not healed again.
func Queue(ctx context.Context, tx *sqldb.Tx, sub tables.Subscription, rows ...tables.Row) error {
	r, err := borrow(ctx, tx, sub)
	if err != nil {
		return err
	}
	arrivals := make([]Arrival, len(rows))
	for i, row := range rows {
		row.Message = row.Message.Copy() // the transaction may run again
		label := Peel(row.Message)
		label.resent = 0
		arrivals[i] = Arrival{Row: row, Label: label}
	}
	return r.Store(ctx, tx, arrivals)
}

// borrow returns a receiver that lasts for one transaction, and stores all its notes. It is nil if the subscription has no ledger.
func borrow(ctx context.Context, tx *sqldb.Tx, sub tables.Subscription) (*Receiver, error) {
	books, err := openBooks(ctx, tx, sub.Queue)
	b := books[sub.Queue]
	if err != nil || b == nil {
		return nil, err
	}
	if err := takeNotes(ctx, tx, books); err != nil {
		return nil, err
	}
	r := newReceiver(tx.DB, Subscription{Subscription: sub}, timing.NewSignal(), new(atomic.Bool))
	r.view, r.borrowed = b.ledger, true
	return r, b.save(ctx, tx)
}

// Dropped records a message that the broker has given up on, once it is in the poison store.
func Dropped(ctx context.Context, db *sqldb.DB, queue string, label Label) error {
	if label.number == 0 {
		return nil
	}
	return db.Persist(ctx, "record a dead letter", func(ctx context.Context, tx *sqldb.Tx) error {
		books, err := openBooks(ctx, tx, queue)
		if b := books[queue]; b != nil {
			b.add(note{Had: setOf(label.number), Logs: map[int64]int64{label.number >> seriesShift: label.log}}, b.Now)
			return b.save(ctx, tx)
		}
		return err
	})
}
