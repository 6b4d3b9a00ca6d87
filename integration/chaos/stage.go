//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

const (
	instances = 3
	// patience is how long nothing may happen before a run gives up.
	patience = 90 * time.Second
)

// A stage is the service's processes, and a view of their database that no link's fault reaches.
// Its methods end the scenario on any error.
type stage struct {
	*shop
	t         tester
	ctx       context.Context // ends when a process does so unasked
	quota     int
	instances []*instance
}

// newStage starts nothing yet.
func newStage(t tester, s spec) *stage {
	sh, err := newShop(s)
	must(t, err)
	t.Cleanup(func() { _ = sh.db.Close() })
	sh.router, err = router.New(t.Context(), s.config(), sh.db, sh.routerOptions(router.WithLogger(slog.New(slog.DiscardHandler)))...)
	must(t, err)
	t.Cleanup(func() { _ = sh.router.Close() })

	ctx, fail := context.WithCancelCause(t.Context())
	t.Cleanup(func() { fail(nil) })
	st, dir := &stage{shop: sh, t: t, ctx: ctx}, t.TempDir()
	for s.Instance = range instances {
		in := &instance{spec: s, log: filepath.Join(dir, fmt.Sprintf("service-%d.log", s.Instance)), fail: fail}
		st.instances = append(st.instances, in)
		t.Cleanup(in.kill)
	}
	return st
}

// must blames a process that has ended unasked, if there is one.
func (st *stage) must(err error) {
	must(st.t, cmp.Or(context.Cause(st.ctx), err))
}

func (st *stage) do(statement string) { st.must(st.exec(st.ctx, st.db, statement)) }

func (st *stage) count(query string) int {
	n, err := st.number(st.ctx, query)
	st.must(err)
	return n
}

// open creates the business tables, and starts the service.
func (st *stage) open(accounts int) {
	values := make([]string, accounts)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 0)", i)
	}
	for statement := range strings.SplitSeq(schema+"; INSERT INTO accounts VALUES "+strings.Join(values, ", "), ";") {
		st.do(statement)
	}
	st.start()
}

// start returns when every process has subscribed.
func (st *stage) start() {
	for _, in := range st.instances {
		st.must(in.start())
	}
	st.await("the services to run", func() (bool, error) { return strings.Count(st.logs(), runningLine) >= instances, nil })
}

// stop ends the processes as a deploy would.
func (st *stage) stop() {
	for _, in := range st.instances {
		quit := time.AfterFunc(patience, func() { in.signal(syscall.SIGQUIT) }) // logs its goroutines
		in.end(syscall.SIGTERM)
		quit.Stop()
	}
	st.must(nil)
}

func (st *stage) logs() string {
	var all strings.Builder
	for _, in := range st.instances {
		text, _ := os.ReadFile(in.log)
		fmt.Fprintf(&all, "== %s\n%s", filepath.Base(in.log), text)
	}
	return all.String()
}

const (
	countEffects      = "SELECT COUNT(*) FROM effects"
	countOpenAccounts = "SELECT COUNT(*) FROM accounts a JOIN quota q ON a.seq < q.seq"
)

var errStuck = errors.New("nothing took effect for " + patience.String())

// await waits until done, for as long as effects keep coming. An error from done is taken for a database that is coming back.
func (st *stage) await(what string, done func() (bool, error)) {
	for effects, since := -1, time.Now(); ; st.must(timing.Sleep(st.ctx, 100*time.Millisecond)) {
		ok, err := done()
		if ok && err == nil {
			return
		}
		if time.Since(since) >= patience {
			now, _ := st.number(st.ctx, countEffects)
			if now == effects || now == 0 {
				st.must(fmt.Errorf("waiting for %s: %w", what, errors.Join(errStuck, err)))
			}
			effects, since = now, time.Now()
		}
	}
}

// awaitCount waits until a query's answer is at least n, and returns that answer.
func (st *stage) awaitCount(query string, n int) (got int) {
	st.await(fmt.Sprintf("%s to reach %d", query, n), func() (_ bool, err error) {
		got, err = st.number(st.ctx, query)
		return got >= n, err
	})
	return got
}

// allow has the writers add n orders to each account.
func (st *stage) allow(n int) {
	st.quota += n
	st.await("the database", func() (bool, error) { return true, st.exec(st.ctx, st.db, "UPDATE quota SET seq = $1", st.quota) })
}

// load is allow, and returns once the handlers are at work.
func (st *stage) load(n int) {
	before := st.awaitCount(countEffects, 0)
	st.allow(n)
	st.awaitCount(countEffects, before+1)
}

// submit commits orders of the caller's own making.
func (st *stage) submit(orders ...order) {
	st.must(st.transact(st.ctx, func(tx outbox.Tx, _ queryRow) error { return st.place(st.ctx, tx, orders...) }))
}

// drain waits until the writers are done and nothing more can take effect. Only this asks Millrace's tables.
func (st *stage) drain() {
	st.await("the backlog to drain", func() (bool, error) {
		left, err := st.number(st.ctx, "SELECT ("+countOpenAccounts+") + (SELECT COUNT(*) FROM millrace_queue WHERE queue NOT LIKE 'sent/%')")
		if err != nil || left > 0 || len(st.Brokers) == 0 {
			return left == 0, err
		}
		// What a broker has handed out cannot be counted, so a loss there shows only when patience ends.
		v, err := check(st.ctx, st.db)
		if err == nil && v.Lost > 0 {
			err = fmt.Errorf("%+v", v)
		}
		return true, err
	})
}

func (st *stage) verdict() verdict {
	v, err := check(context.WithoutCancel(st.ctx), st.db)
	must(st.t, err)
	return v
}

// finish drains, stops the service and checks.
func (st *stage) finish() verdict {
	st.drain()
	st.stop()
	return st.verdict()
}
