package routertest

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/store"
)

// AllowOutsideWrites lets transactional handlers write to these tables outside their transaction, as for a log of attempts.
// With no tables it allows all. Otherwise such a write fails the test. Call it before anything that starts the router.
func (h *Harness) AllowOutsideWrites(tables ...string) {
	h.t.Helper()
	if h.stop != nil {
		h.t.Fatalf("routertest: AllowOutsideWrites needs a router that has not started: call it before Deliver, Advance and the like")
	}
	h.allowAll, h.allowed = h.allowAll || len(tables) == 0, append(h.allowed, tables...)
}

func (h *Harness) requireNoFinding() {
	h.t.Helper()
	if _, _, finding := h.code.running(); finding != "" {
		h.failf("%s", finding)
	}
}

// watchWaits treats the test's own wait for an answer, or for a saga, like a call of the harness.
// Another goroutine's wait says nothing, because the test may be writing meanwhile.
func (h *Harness) watchWaits() {
	test := goroutine()
	h.db.AroundWaits(func(ctx context.Context, wait func(context.Context) error) error {
		if goroutine() != test {
			return wait(ctx)
		}
		ctx, cancel := context.WithCancel(ctx) // after a finding, the answer may never come
		defer cancel()
		defer h.code.beginTestsWait(cancel)()
		h.requireNoFinding()
		defer h.requireNoFinding()
		return wait(ctx)
	})
}

// goroutine returns the start of the caller's stack trace, such as "goroutine 7".
func goroutine() string {
	trace := make([]byte, 40)
	name, _, _ := strings.Cut(string(trace[:runtime.Stack(trace, false)]), " [")
	return name
}

// turnPatience is how long user code waits for the other kind to finish. The two may be waiting for each other.
const turnPatience = 250 * time.Millisecond

// A supervisor knows which user code is running, and so who has made a write.
// It blames transactional handlers only if nobody else could have made it.
type supervisor struct {
	witness witness // nil if nobody is blamed. It is set before the router starts.
	// takeTurns keeps transactional handlers apart from other code, though not from each other.
	takeTurns bool
	changed   timing.Broadcast

	mu         sync.Mutex
	inTx       []string // the transactional handlers that are running
	outside    int      // the calls of user code that have no transaction
	testWaits  bool     // the test's goroutine is in the harness, so it writes nothing
	mixed      bool     // other code has run since inTx was last empty
	impatient  bool     // somebody has waited for a turn in vain
	lastChange time.Time
	finding    string
	interrupt  func() // ends the test's wait. It may be nil.
}

// A witness sees the writes outside handlers' transactions.
type witness interface {
	// mark tells it that tx is a handler's, until unmark is called.
	mark(ctx context.Context, tx *sql.Tx) (unmark func(), err error)
	// written returns the tables that were written since the last call.
	written() ([]string, error)
}

type outsideKey struct{}

// external is the middleware for handlers that have no transaction.
func (s *supervisor) external(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) (out []*message.Message, err error) {
		if _, ok := store.TxFrom(msg.Context()); ok {
			return next(msg)
		}
		defer msg.SetContext(msg.Context())
		err = s.supervise(msg.Context(), nil, func(ctx context.Context) (err error) {
			msg.SetContext(ctx)
			out, err = next(msg)
			return err
		})
		return out, err
	}
}

func (s *supervisor) supervise(ctx context.Context, tx *sql.Tx, run func(context.Context) error) (err error) {
	if tx == nil {
		s.enterOutside()
		defer s.change(func() { s.outside-- })
		return run(context.WithValue(ctx, outsideKey{}, true))
	}
	if ctx.Value(outsideKey{}) != nil { // a handler with another deduper begins its transaction this late
		s.change(func() { s.outside-- })
		defer s.enterOutside()
	}
	name := "a compensation"
	if handler := message.HandlerNameFromCtx(ctx); handler != "" {
		name = fmt.Sprintf("handler %q", handler)
	}
	if s.witness != nil {
		unmark, err := s.witness.mark(ctx, tx)
		if err != nil {
			return err
		}
		defer unmark()
	}
	s.enter(func() bool { return !s.othersRun() }, func() {
		if len(s.inTx) == 0 {
			s.hearWitness()
			s.mixed = false
		}
		s.inTx = append(s.inTx, name)
	})
	defer s.change(func() {
		if s.hearWitness(); s.witness != nil && !s.takeTurns && waitedForOwnLock(err) {
			s.blame("the database")
		}
		i := slices.Index(s.inTx, name)
		s.inTx = slices.Delete(s.inTx, i, i+1)
	})
	return run(ctx)
}

func (s *supervisor) enterOutside() {
	s.enter(func() bool { return len(s.inTx) == 0 }, func() { s.outside++ })
}

// enter calls join once it is the caller's turn.
func (s *supervisor) enter(turn func() bool, join func()) {
	s.await(func() bool { return !s.takeTurns || s.impatient || turn() }, func(inVain bool) {
		s.impatient = s.impatient || inVain
		join()
	})
}

// await calls then as a change, as soon as ready reports true or patience has run out.
func (s *supervisor) await(ready func() bool, then func(inVain bool)) {
	patience := time.After(turnPatience)
	for inVain := false; ; {
		changed := s.changed.Next()
		s.mu.Lock()
		if isReady := ready(); isReady || inVain {
			defer s.mu.Unlock()
			then(!isReady)
			s.noteChange()
			return
		}
		s.mu.Unlock()
		select {
		case <-changed:
		case <-patience:
			inVain = true
		}
	}
}

func (s *supervisor) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.noteChange()
}

// beginTestsWait notes that the test's goroutine writes nothing until end is called.
func (s *supervisor) beginTestsWait(interrupt func()) (end func()) {
	s.change(func() { s.testWaits, s.interrupt = true, interrupt })
	return func() { s.change(func() { s.testWaits, s.interrupt = false, nil }) }
}

// running reports whether user code runs, and when some last began or ended. It also returns the first finding, or "".
func (s *supervisor) running() (running bool, since time.Time, finding string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.inTx)+s.outside > 0, s.lastChange, s.finding
}

// The methods below need the mutex.

func (s *supervisor) othersRun() bool { return s.outside > 0 || !s.testWaits }

func (s *supervisor) noteChange() {
	s.mixed, s.lastChange = s.mixed || s.othersRun(), time.Now()
	s.impatient = s.impatient && (len(s.inTx) > 0 || s.othersRun())
	s.changed.Raise()
}

func (s *supervisor) hearWitness() {
	if s.witness == nil {
		return
	}
	switch tables, err := s.witness.written(); {
	case err != nil: // the test has taken the database away, and what is written meanwhile could be anybody's
		s.mixed = true
	case len(tables) > 0 && len(s.inTx) > 0 && !s.mixed:
		s.blame("table " + strings.Join(tables, " and "))
	}
}

func (s *supervisor) blame(what string) {
	suspects := slices.Compact(slices.Sorted(slices.Values(s.inTx)))
	s.finding = cmp.Or(s.finding, fmt.Sprintf("%s wrote to %s outside its transaction, so a retry would write again: write through tx. "+
		"If that is on purpose, call AllowOutsideWrites", strings.Join(suspects, " or "), what))
	if s.interrupt != nil {
		s.interrupt()
	}
}
