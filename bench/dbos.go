package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// DBOS Transact has its tables and the business tables on one pgx pool. So a workflow is enqueued in the writer's transaction,
// and its step commits the effect together with the checkpoint. A queue sleeps for its polling interval after every fetch,
// which caps the rate. So that interval is as short as River's cooldown.
const dbosPoll = time.Millisecond

type dbosService struct {
	*meter
	pool *pgxpool.Pool
	app  dbos.Context
}

func (l *lab) dbos(workers int) dbosService {
	s := dbosService{meter: &meter{lab: l}, pool: l.pgxPool()}
	s.app = must(dbos.NewContext(ctx, dbos.Config{
		AppName: "bench", ApplicationVersion: "1", SystemDBPool: s.pool, DatabaseSchema: l.name,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}))
	l.later(func() { check(dbos.Shutdown(s.app, time.Minute)) })
	source := must(dbos.NewDataSource(s.app, s.pool, dbos.WithDataSourceSchema(l.name)))
	dbos.RegisterWorkflow(s.app, func(ctx dbos.Context, j job) (bool, error) {
		return dbos.RunAsTransaction(ctx, source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
			s.handling(j.ID)
			_, err := tx.Exec(ctx, "INSERT INTO effects (id) VALUES ($1)", j.ID)
			return true, err
		})
	}, dbos.WithWorkflowName("work"))
	must(dbos.RegisterQueue(s.app, "work", dbos.WithWorkerConcurrency(workers), dbos.WithQueueBasePollingInterval(dbosPoll)))
	return s
}

func (s dbosService) enqueue(tx pgx.Tx) {
	must(dbos.Enqueue[bool](s.app, "work", "work", newJob(watermill.NewULID()), dbos.WithEnqueueTransaction(tx)))
}

func dbosFlow(work load) trial {
	return func(l *lab) result {
		s := l.dbos(work.handlers)
		check(dbos.Launch(s.app))
		return s.drivePgx(s.pool, work.messages, s.enqueue)
	}
}

func dbosBacklog(n int) trial {
	return func(l *lab) result {
		s := l.dbos(32)
		check(pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			for range n {
				s.enqueue(tx)
			}
			return nil
		}))
		l.vacuum("workflow_status")
		start := startWatch()
		check(dbos.Launch(s.app))
		return s.awaitEffects(start, n)
	}
}
