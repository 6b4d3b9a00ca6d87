package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/router"
)

// written takes messages from a business transaction to two handlers that do nothing, on PostgreSQL.
// Its value is the bytes of WAL for a message, and its tail the bytes that the tables keep of it.
func written(n int, body []byte) trial {
	return func(l *lab) result {
		cfg := l.config("sql", 0)
		cfg.Service, cfg.Limits.Payload = "shop", 32<<20 // each row has these names, so they are of a usual length
		s := l.serviceOf(must(router.New(ctx, cfg, l.db, warningsOnly)))
		s.topic = router.NewTopic[[]byte]("order.paid")
		var handled atomic.Int64
		for _, name := range []string{"ledger", "mail"} {
			s.topic.Handle(s.Router, name, func(context.Context, *sql.Tx, []byte) error { handled.Add(1); return nil })
		}
		stop := s.start()
		const position = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
		empty := l.compactedSize()
		must(l.db.Exec("CHECKPOINT"))
		before := l.count(position)
		for range n {
			l.transact(func(tx *sql.Tx) error { return s.topic.Publish(ctx, s.Router, tx, body) })
		}
		l.prepare("empty the queue", 1, "SELECT (COUNT(*) = 0)::int FROM millrace_queue")
		stop()
		must(l.db.Exec("VACUUM millrace_queue"))
		wal := l.count(position) - before
		kept := l.compactedSize() - empty
		faults := int(handled.Load()) - 2*n
		return result{Value: float64(wal / n), Tail: float64(kept / n), Faults: max(faults, -faults), Of: n}
	}
}

func (l *lab) compactedSize() int {
	const tables = " FROM pg_tables WHERE schemaname = current_schema() AND tablename LIKE 'millrace%'"
	var names string
	check(l.db.QueryRow("SELECT string_agg(tablename, ', ')" + tables).Scan(&names))
	must(l.db.Exec("VACUUM FULL " + names))
	return l.count("SELECT SUM(pg_total_relation_size(tablename::text))::bigint" + tables)
}

// noise does not compress.
func noise(size int) []byte {
	body := make([]byte, size)
	must(rand.Read(body))
	return body
}

func bytesAtMost(target float64, work string, bytes float64, r result) row {
	return row{work, humanize.Comma(int64(bytes)) + " bytes", "", "", "≤ " + humanize.Comma(int64(target)), metOrMissed(bytes <= target)}.checked(r)
}

// urgent commits one message after n of another topic. Its value is that message's time to the broker, as a share of theirs.
func urgent(n int) trial {
	return func(l *lab) result {
		l.declare()
		other := *l
		other.name += "-urgent"
		other.declare()
		l.later(func() { removeQueues(other.name) })
		s := l.service("amqp", 0)
		s.fill(n, payload)
		l.transact(func(tx *sql.Tx) error {
			return router.NewTopic[[]byte](other.name).Publish(ctx, s.Router, tx, payload)
		})
		start := startWatch()
		s.start()
		one := other.awaitQueued(start, 1)
		all := l.awaitQueued(start, n)
		return result{Value: 1000 / one.Value, Tail: 1000 * float64(n) / all.Value, Faults: all.Faults, Of: n}
	}
}

// besideSnapshot is a group of one long trial. It compares the server's CPU time for a message at 300 a second before and
// after a report has kept the rows of five minutes. A burst stands in for those minutes.
func besideSnapshot(name, work, transport string, keys int, drivers []string) group {
	const perSecond = 300
	measure := func(l *lab) result {
		var opts []router.HandlerOption
		if keys > 0 {
			opts = append(opts, router.Ordered())
		}
		run := func(work load, more ...router.HandlerOption) (r result, serverMicros float64) {
			must(l.db.Exec("DELETE FROM effects"))
			s := l.service(transport, 0)
			s.handle(insertWork, append(more, opts...)...)
			defer s.start()()
			server := map[string]string{"mysql": "mariadbd", "postgres": "postgres"}[l.driver]
			before := cpuMicros()[server]
			work.keys = keys
			r = s.flow(work)
			return r, float64(cpuMicros()[server]-before) / float64(work.messages)
		}
		steady := load{messages: 15 * perSecond, perSecond: perSecond}
		_, without := run(steady)

		report := must(l.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}))
		defer report.Rollback()
		check(report.QueryRow("SELECT COUNT(*) FROM orders").Scan(new(int)))
		burst, _ := run(load{messages: scaled(5 * 60 * perSecond)}, router.GroupCommit(64))
		time.Sleep(20 * time.Second) // searches often look back that far, and would meet more rows than a steady rate leaves there
		r, with := run(steady)
		return result{Value: with, CPU: without, Tail: r.Value, Faults: burst.Faults + r.Faults, Of: burst.Of + r.Of}
	}
	return group{snapshotGroups + name, drivers, []trial{measure}, func(_ string, r []result) []row {
		ratio := r[0].Value / r[0].CPU
		return []row{row{work, fmt.Sprintf("%.0f µs, p50 %.1f ms", r[0].Value, r[0].Tail), fmt.Sprintf("without it %.0f µs", r[0].CPU), fmt.Sprintf("%.2f ×", ratio)}.
			aim("≤", 1.5, ratio <= 1.5).checked(r[0])}
	}}
}

// Groups whose name begins with snapshotGroups take so long that they run only once.
const snapshotGroups = "snapshot-"
