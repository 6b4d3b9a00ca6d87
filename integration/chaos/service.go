//go:build unix

package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

const (
	// specVariable makes this program, or its test, a service process.
	specVariable = "MILLRACE_CHAOS_SERVICE"
	// runningLine is what a service prints once it has subscribed.
	runningLine = "service is running"

	writersPerService = 2
)

// serveIfAsked does not return in a service process.
func serveIfAsked() {
	text := os.Getenv(specVariable)
	if text == "" {
		return
	}
	var s spec
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		log.Fatal(err)
	}
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	sh, err := newShop(s)
	if err == nil && s.Pgx {
		sh.pool, err = pgxpool.New(context.Background(), fmt.Sprint(s.DSN, "&pool_max_conns=", poolSize))
	}
	if err != nil {
		log.Fatal(err)
	}
	// It may be started while its database is away.
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if s.Soak {
		go sh.reportLevels(ctx)
	}
	_ = timing.Retry(ctx, func() error { return sh.serve(ctx) }, func(err error) { slog.Info("cannot start yet", "error", err) })
	os.Exit(0)
}

func (s *shop) serve(ctx context.Context) (err error) {
	opts := s.routerOptions()
	if s.SendTwice || s.Drop != 0 {
		backend, err := s.faultyBackend(ctx)
		if err != nil {
			return err
		}
		opts = append(opts, router.WithBackend(backend))
	}
	if s.router, err = s.newRouter(ctx, opts...); err != nil {
		return err
	}
	if !s.NoHandlers {
		s.register()
	}

	var writers sync.WaitGroup
	defer writers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	writers.Go(func() {
		select {
		case <-s.router.Running():
			slog.Info(runningLine)
		case <-ctx.Done():
			return
		}
		for range writersPerService {
			writers.Go(func() { timing.Every(ctx, 100*time.Millisecond, func() { s.write(ctx) }) })
		}
	})
	return s.router.Run(ctx)
}

// write adds orders to some accounts that are below the quota. Errors are the faults at work:
// whatever committed is in the orders table, and the next round makes up for the rest.
func (s *shop) write(ctx context.Context) {
	type opening struct{ account, quota int }
	open, _ := rows(ctx, s.db, "SELECT a.id, q.seq FROM accounts a JOIN quota q ON a.seq < q.seq",
		func(o *opening) []any { return []any{&o.account, &o.quota} })
	for _, i := range rand.Perm(len(open))[:min(len(open), 30)] { // the other writers soon make the list stale
		err := s.transact(ctx, func(tx outbox.Tx, query queryRow) error {
			return s.checkout(ctx, tx, query, open[i].account, open[i].quota)
		})
		if err != nil && !errors.Is(err, sql.ErrNoRows) && !errors.Is(err, errPlanned) {
			return
		}
	}
}

// checkout locks the account, so its orders commit in the order of their Seq, whichever process writes them.
func (s *shop) checkout(ctx context.Context, tx outbox.Tx, query queryRow, account, quota int) error {
	var seq int
	if err := query("SELECT seq FROM accounts WHERE id = $1 AND seq < $2 FOR UPDATE SKIP LOCKED", account, quota).Scan(&seq); err != nil {
		return err
	}
	before := seq
	for range min(1+rand.IntN(8), quota-seq) {
		seq++
		if err := s.place(ctx, tx, s.draw(account, seq)); err != nil {
			return err
		}
	}
	if err := s.placeReadings(ctx, tx, account, before, seq); err != nil {
		return err
	}
	if err := s.exec(ctx, tx, "UPDATE accounts SET seq = $1 WHERE id = $2", seq, account); err != nil {
		return err
	}
	if rand.IntN(10) == 0 {
		return errPlanned // which rolls it back
	}
	return nil
}

// draw makes an order from the seed. Only its id is new each time, so that a rolled-back order is never in the table.
func (s *shop) draw(account, seq int) order {
	dice := rand.New(rand.NewPCG(s.Seed, uint64(account)<<32|uint64(seq)))
	o := order{ID: rand.Int64(), Account: account, Seq: seq, Keyed: dice.IntN(2) == 0}
	o.Ships = !o.Keyed && dice.IntN(4) == 0
	if s.Lease == 0 {
		return o
	}
	switch dice.IntN(100) {
	case 0:
		o.Failures = 1
	case 1:
		o.Failures = mostFailures
	case 2, 3:
		o.Delay = time.Second
	}
	if share := dice.IntN(10); s.Tenants && share < 7 { // by order, so that one key has several tenants
		o.Tenant = "noisy"
	} else if s.Tenants && share < 9 {
		o.Tenant = fmt.Sprint("small-", account)
	}
	if s.Sagas && dice.IntN(25) == 0 {
		o.Saga = []plan{succeeds, refused, hurried}[dice.IntN(3)]
	}
	return o
}
