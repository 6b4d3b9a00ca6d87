package main

import (
	"context"
	"errors"
	"time"

	"github.com/riverqueue/river"

	"github.com/millrace-go/millrace/router"
)

const externalWorkers = 200

// awaitRecords ends when the handler has had every message, and the query busy gives 0. The query done counts the records.
// The database is asked only at the end, so that asking slows nobody down.
func (c *calls) awaitRecords(l *lab, start stopwatch, n int, stop func(), busy, done string) result {
	r := await(start, n, 5*time.Millisecond, func() int {
		if distinct, _ := c.count(); distinct < n || l.count(busy) > 0 {
			return max(0, distinct-1)
		}
		return n
	})
	stop()
	distinct, repeats := c.count()
	r.Faults = max(r.Faults, n-distinct, n-l.count(done)) + repeats
	return r
}

// external works off a backlog that is in the handler's queue already, with a handler that does nothing.
func external(n int) trial {
	return func(l *lab) result {
		handled := newCalls(n)
		newHandler := func() service {
			s := l.service("sql", externalWorkers)
			s.topic.HandleExternal(s.Router, "work", func(ctx context.Context, _ []byte) error {
				handled.note(router.Message(ctx).ID)
				return nil
			})
			return s
		}
		newHandler().start()()

		l.forwardBacklog(n)
		s, start := newHandler(), startWatch()
		return handled.awaitRecords(l, start, n, s.start(),
			"SELECT COALESCE(MAX(id), 0) FROM millrace_queue", "SELECT COUNT(*) FROM millrace_inbox_records WHERE outcome IS NULL")
	}
}

// forwardBacklog puts n messages into the queue of the lab's handler, which has subscribed and stopped.
func (l *lab) forwardBacklog(n int) {
	forwarder := l.service("sql", 0)
	forwarder.fill(n, payload)
	stop := forwarder.start()
	l.prepare("forward the backlog", n, "SELECT COUNT(*) FROM millrace_history")
	stop()
	if l.count("SELECT COUNT(*) FROM millrace_queue WHERE queue = 'handler/"+l.name+"/work'") != n {
		check(errors.New("the handler's queue does not hold exactly the backlog"))
	}
	l.vacuum("millrace_queue")
}

// riverExternal leaves the completion of jobs to River, which does it in batches.
func riverExternal(n int) trial {
	return func(l *lab) result {
		handled := newCalls(n)
		s := l.river(externalWorkers, func(_ context.Context, _ riverService, j *river.Job[job]) error {
			handled.note(j.Args.ID)
			return nil
		})
		s.fill(n)
		l.vacuum("river_job")

		start := startWatch()
		check(s.client.Start(ctx))
		return handled.awaitRecords(l, start, n, func() { check(s.client.Stop(ctx)) },
			"SELECT COUNT(*) FROM (SELECT 1 FROM river_job WHERE state = 'running' LIMIT 1) one", "SELECT COUNT(*) FROM river_job WHERE state = 'completed'")
	}
}

// vacuum does what autovacuum does to a backlog that grew over time. Without statistics, PostgreSQL may choose a poor plan.
func (l *lab) vacuum(table string) {
	if l.driver == "postgres" {
		must(l.db.Exec("VACUUM ANALYZE " + table))
	}
}
