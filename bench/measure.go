package main

import (
	"database/sql"
	"errors"
	"log"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
)

// patience is how long a run may make no progress before the rest counts as lost.
const patience = 5 * time.Second

// await returns the rate at which progress reached n, or got as far as it did.
func await(start stopwatch, n int, every time.Duration, progress func() int) result {
	done, moved := follow(n, every, progress)
	if done == 0 {
		check(errors.New("a run made no progress, so there is nothing to compare"))
	}
	return result{Value: float64(done) / moved.Sub(start.Time).Seconds(), CPU: start.cpuEach(done), Faults: max(0, n-done), Of: n}
}

// follow returns how far progress got, and when.
func follow(n int, every time.Duration, progress func() int) (done int, moved time.Time) {
	moved = time.Now()
	for ; done < n && time.Since(moved) < patience; time.Sleep(every) {
		if now := progress(); now > done {
			done, moved = now, time.Now()
		}
	}
	return done, moved
}

// prepare waits for a step of the set-up, which is done when the query gives n.
func (l *lab) prepare(step string, n int, query string) {
	if done, _ := follow(n, 100*time.Millisecond, func() int { return l.count(query) }); done != n {
		log.Panicf("could not %s: got %d of %d", step, done, n)
	}
}

// awaitQueued counts messages in the broker.
func (l *lab) awaitQueued(start stopwatch, n int) result {
	ch := must(l.broker.Channel())
	return await(start, n, 20*time.Millisecond, func() int { return must(ch.QueueDeclarePassive(l.name, true, false, false, false, quorum)).Messages })
}

// meter follows handlers. Its rate ends when the last effect is in the business table, which it then audits.
type meter struct {
	*lab
	started   atomic.Int64
	committed sync.Map // id to time

	mu    sync.Mutex
	waits []float64
}

// handling notes that a handler has a message.
func (m *meter) handling(id string) {
	m.started.Add(1)
	if at, ok := m.committed.Load(id); ok {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.waits = append(m.waits, float64(time.Since(at.(time.Time)).Microseconds())/1000)
	}
}

func (m *meter) awaitEffects(start stopwatch, n int) result {
	r := await(start, n, 5*time.Millisecond, func() int {
		if started := int(m.started.Load()); started < n {
			return max(0, started-1)
		}
		return m.count("SELECT COUNT(*) FROM effects")
	})
	r.Faults = m.lostOrDoubled(n)
	return r
}

func (l *lab) lostOrDoubled(n int) int {
	distinct := l.count("SELECT COUNT(DISTINCT id) FROM effects")
	return n - distinct + l.count("SELECT COUNT(*) FROM effects") - distinct
}

// load describes business transactions that each publish one message.
type load struct {
	messages, handlers, keys int
	// perSecond paces the writers, and makes the result the latency in milliseconds.
	perSecond int
}

const writers = 16

// write commits n transactions from all writers, each of an order and whatever second does.
func (l *lab) write(n, perSecond int, second func(tx *sql.Tx, i int) error) {
	var next atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for range writers {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if perSecond > 0 {
					time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
				}
				l.transact(func(tx *sql.Tx) error {
					if err := l.insertOrder(tx); err != nil {
						return err
					}
					return second(tx, i)
				})
			}
		})
	}
	running.Wait()
}

// drive writes the load and waits for its effects. Latency counts from just before each commit.
func (m *meter) drive(work load, publish func(tx *sql.Tx, id string, i int) error) result {
	start := startWatch()
	var writing sync.WaitGroup
	writing.Go(func() {
		m.write(work.messages, work.perSecond, func(tx *sql.Tx, i int) error {
			id := watermill.NewULID()
			err := publish(tx, id, i)
			if work.perSecond > 0 {
				m.committed.Store(id, time.Now())
			}
			return err
		})
	})
	r := m.awaitEffects(start, work.messages)
	if writing.Wait(); work.perSecond > 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		r.Value, r.Tail = quantile(m.waits, 0.5), quantile(m.waits, 0.99)
	}
	return r
}

// peakMemory returns the process's highest resident size during fn, in MiB. It needs Linux.
func peakMemory(fn func()) float64 {
	debug.FreeOSMemory()
	check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the high-water mark
	fn()
	kib := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	return must(strconv.ParseFloat(string(kib), 64)) / 1024
}

func brokerLimit(n int) trial {
	return func(l *lab) result {
		l.declare()
		start := startWatch()
		l.flood(n)
		return l.awaitQueued(start, n)
	}
}

func bareInsert(n int) trial {
	return func(l *lab) result {
		start := startWatch()
		l.write(n, 0, func(tx *sql.Tx, _ int) error { return l.insertOrder(tx) })
		return result{Value: float64(n) / time.Since(start.Time).Seconds()}
	}
}
