package main

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// River runs on its native pgx driver. Its fetch cooldown is the shortest allowed: the default caps the rate.

type job struct {
	ID  string `json:"id"`
	Pad string `json:"pad"`
}

func (job) Kind() string { return "work" }

func newJob(id string) job { return job{ID: id, Pad: string(payload[8:220])} }

type riverService struct {
	*meter
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
}

// riverEffect inserts the effect and completes the job in one transaction, which is what gives a job one effect.
func riverEffect(ctx context.Context, s riverService, j *river.Job[job]) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		s.handling(j.Args.ID)
		if _, err := tx.Exec(ctx, "INSERT INTO effects (id) VALUES ($1)", j.Args.ID); err != nil {
			return err
		}
		_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, j)
		return err
	})
}

func (l *lab) river(workers int, do func(context.Context, riverService, *river.Job[job]) error) riverService {
	s := riverService{meter: &meter{lab: l}, pool: l.pgxPool()}
	driver, quiet := riverpgxv5.New(s.pool), slog.New(slog.DiscardHandler)
	must(must(rivermigrate.New(driver, &rivermigrate.Config{Schema: l.name, Logger: quiet})).Migrate(ctx, rivermigrate.DirectionUp, nil))
	kinds := river.NewWorkers()
	river.AddWorker(kinds, river.WorkFunc(func(ctx context.Context, j *river.Job[job]) error { return do(ctx, s, j) }))
	s.client = must(river.NewClient(driver, &river.Config{
		Schema: l.name, Logger: quiet, Workers: kinds, FetchCooldown: river.FetchCooldownMin, FetchPollInterval: 10 * time.Millisecond,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
	}))
	l.later(func() { check(s.client.Stop(ctx)) })
	return s
}

func (s riverService) fill(n int) {
	jobs := make([]river.InsertManyParams, n)
	for i := range jobs {
		jobs[i].Args = newJob(watermill.NewULID())
	}
	must(s.client.InsertManyFast(ctx, jobs))
}

// commitOrder commits an order and whatever second does. It returns the time just before the commit.
func commitOrder(pool *pgxpool.Pool, second func(pgx.Tx)) (at time.Time) {
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		must(tx.Exec(ctx, "INSERT INTO orders (body) VALUES ($1)", payload))
		second(tx)
		at = time.Now()
		return nil
	}))
	return at
}

// drivePgx commits n orders from all writers, each with a job, and waits for the effects.
func (m *meter) drivePgx(pool *pgxpool.Pool, n int, enqueue func(pgx.Tx)) result {
	var written atomic.Int64
	var writing sync.WaitGroup
	defer writing.Wait()
	start := startWatch()
	for range writers {
		writing.Go(func() {
			for written.Add(1) <= int64(n) {
				commitOrder(pool, enqueue)
			}
		})
	}
	return m.awaitEffects(start, n)
}

func riverFlow(work load) trial {
	return func(l *lab) result {
		s := l.river(work.handlers, riverEffect)
		check(s.client.Start(ctx))
		return s.drivePgx(s.pool, work.messages, func(tx pgx.Tx) { must(s.client.InsertTx(ctx, tx, newJob(watermill.NewULID()), nil)) })
	}
}

func riverBacklog(n int) trial {
	return func(l *lab) result {
		s := l.river(32, riverEffect)
		s.fill(n)
		start := startWatch()
		check(s.client.Start(ctx))
		return s.awaitEffects(start, n)
	}
}
