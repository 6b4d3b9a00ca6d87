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
	"github.com/millrace-go/millrace/router"
)

const (
	instances = 3
	// patience is how long nothing may happen before a run gives up.
	patience = 90 * time.Second
)

// A stage is the service's processes, and a view of their database that no link's fault reaches.
type stage struct {
	*shop
	accounts, quota int
	instances       []*instance

	ctx  context.Context // ends when a process does so unasked
	fail context.CancelCauseFunc
}

// newStage starts nothing yet. The processes will log into dir.
func newStage(ctx context.Context, s spec, dir string) (*stage, error) {
	sh, err := newShop(s)
	if err != nil {
		return nil, err
	}
	if sh.router, err = router.New(ctx, s.config(), sh.db, transports, router.WithLogger(slog.New(slog.DiscardHandler))); err != nil {
		return nil, errors.Join(err, sh.db.Close())
	}
	st := &stage{shop: sh}
	st.ctx, st.fail = context.WithCancelCause(ctx)
	for s.Instance = range instances {
		in := &instance{spec: s, log: filepath.Join(dir, fmt.Sprintf("service-%d.log", s.Instance)), fail: st.fail, ended: make(chan struct{})}
		close(in.ended)
		st.instances = append(st.instances, in)
	}
	return st, nil
}

func (st *stage) createTables(accounts int) error {
	st.accounts = accounts
	values := make([]string, accounts)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 0)", i)
	}
	for statement := range strings.SplitSeq(schema+"; INSERT INTO accounts VALUES "+strings.Join(values, ", "), ";") {
		if err := st.exec(st.ctx, st.db, statement); err != nil {
			return err
		}
	}
	return nil
}

// start returns when every process has subscribed.
func (st *stage) start() error {
	for _, in := range st.instances {
		if err := in.start(); err != nil {
			return err
		}
	}
	return st.await("the services to run", func() (bool, error) { return strings.Count(st.logs(), runningLine) >= instances, nil })
}

// stop ends the processes as a deploy would.
func (st *stage) stop() error {
	for _, in := range st.instances {
		select {
		case <-in.end(syscall.SIGTERM):
		case <-time.After(patience):
			<-in.end(syscall.SIGQUIT) // logs its goroutines
		}
	}
	return context.Cause(st.ctx)
}

func (st *stage) close() {
	for _, in := range st.instances {
		in.kill()
	}
	st.fail(nil)
	_, _ = st.router.Close(), st.db.Close()
}

func (st *stage) logs() string { return readLogs(filepath.Dir(st.instances[0].log)) }

func readLogs(dir string) string {
	var all strings.Builder
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		text, _ := os.ReadFile(filepath.Join(dir, file.Name()))
		fmt.Fprintf(&all, "== %s\n%s", file.Name(), text)
	}
	return all.String()
}

var errStuck = errors.New("nothing took effect for " + patience.String())

// await waits until done, for as long as effects keep coming. An error from done is taken for a database that is coming back.
func (st *stage) await(what string, done func() (bool, error)) error {
	for effects := -1; ; {
		var failure error
		for since := time.Now(); time.Since(since) < patience; {
			ok, err := done()
			if failure = err; ok && err == nil {
				return nil
			}
			if timing.Sleep(st.ctx, 100*time.Millisecond) != nil {
				return context.Cause(st.ctx)
			}
		}
		now, _ := st.effects()
		if now == effects || now == 0 {
			return fmt.Errorf("waiting for %s: %w", what, errors.Join(errStuck, failure))
		}
		effects = now
	}
}

func (st *stage) effects() (int, error) { return st.number(st.ctx, "SELECT COUNT(*) FROM effects") }

// awaitCount waits until a query's answer is at least n.
func (st *stage) awaitCount(query string, n int) error {
	return st.await(fmt.Sprintf("%s to reach %d", query, n), func() (bool, error) {
		got, err := st.number(st.ctx, query)
		return got >= n, err
	})
}

// allow has the writers add n orders to each account.
func (st *stage) allow(n int) error {
	st.quota += n
	return st.await("the database", func() (bool, error) { return true, st.exec(st.ctx, st.db, "UPDATE quota SET seq = $1", st.quota) })
}

// load is allow, and returns once the handlers are at work.
func (st *stage) load(n int) error {
	var before int
	if err := st.await("the database", func() (_ bool, err error) {
		before, err = st.effects()
		return true, err
	}); err != nil {
		return err
	}
	if err := st.allow(n); err != nil {
		return err
	}
	return st.awaitCount("SELECT COUNT(*) FROM effects", before+1)
}

// submit commits orders of the caller's own making.
func (st *stage) submit(orders ...order) error {
	tx, err := st.db.BeginTx(st.ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := st.place(st.ctx, tx, orders...); err != nil {
		return err
	}
	return tx.Commit()
}

// drain waits until the writers are done and nothing more can take effect. Only this asks Millrace's tables.
func (st *stage) drain() error {
	return st.await("the backlog to drain", func() (bool, error) {
		left, err := st.number(st.ctx, "SELECT (SELECT COUNT(*) FROM accounts a JOIN quota q ON a.seq < q.seq) + (SELECT COUNT(*) FROM millrace_queue)")
		if err != nil || left > 0 || len(st.Brokers) == 0 {
			return left == 0, err
		}
		// What a broker has handed out cannot be counted, so a loss there shows only when patience ends.
		v, err := check(st.ctx, st.db)
		return v.Lost == 0, err
	})
}

// finish drains, stops the service and checks. The verdict stands even if the backlog never drained.
func (st *stage) finish() (verdict, error) {
	drained := st.drain()
	stopped := st.stop()
	v, checked := check(context.WithoutCancel(st.ctx), st.db)
	return v, cmp.Or(drained, stopped, checked)
}
