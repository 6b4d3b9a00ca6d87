package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"flag"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/dustin/go-humanize"

	launcher "github.com/millrace-go/millrace/internal/servers"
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
		l.prepare("empty the queue", 1, "SELECT (COUNT(*) = 0)::int FROM millrace_queue WHERE queue NOT LIKE 'sent/%'")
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

var snapshotAge = flag.Duration("snapshot", 0, "keep the old snapshot open for this long at the steady rate, such as 30m; by default a burst stands for five minutes")

// besideSnapshot is a group of one long trial. It compares the server's CPU time for a message at 300 a second before and
// after a report has kept the rows of some minutes.
func besideSnapshot(name, work, transport string, keys int, drivers []string) group {
	const perSecond = 300
	paced := func(d time.Duration) load { return load{messages: int(d.Seconds() * perSecond), perSecond: perSecond} }
	steady := paced(15 * time.Second)
	if *snapshotAge > 0 {
		steady, *limit = paced(min(time.Minute, *snapshotAge)), max(*limit, *snapshotAge+10*time.Minute) // a minute has two of the rarest sweeps
	}
	measure := func(l *lab) result {
		var s service
		stop := func() {}
		serve := func(opts ...router.HandlerOption) {
			if stop(); keys > 0 {
				opts = append(opts, router.Ordered())
			}
			s = l.service(transport, 0)
			s.handle(insertWork, opts...)
			stop = s.start()
		}
		run := func(work load) (r result, serverMicros float64) {
			must(l.db.Exec("TRUNCATE TABLE effects")) // the audit would walk deleted rows
			s.reset()
			server := map[string]string{"mysql": "mariadbd", "postgres": "postgres"}[l.driver]
			before := cpuMicros()[server]
			work.keys = keys
			r = s.flow(work)
			return r, float64(cpuMicros()[server]-before) / float64(work.messages)
		}
		serve()
		_, without := run(steady)

		report := must(l.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}))
		defer report.Rollback()
		check(report.QueryRow("SELECT COUNT(*) FROM orders").Scan(new(int)))
		var burst result
		if *snapshotAge > 0 {
			burst, _ = run(paced(*snapshotAge))
		} else {
			serve(router.GroupCommit(64))
			burst, _ = run(load{messages: scaled(5 * 60 * perSecond)})
			serve()
			time.Sleep(20 * time.Second) // searches often look back that far, and would meet more rows than a steady rate leaves there
		}
		r, with := run(steady)
		return result{Value: with, CPU: without, Tail: r.Value, Faults: burst.Faults + r.Faults, Of: burst.Of + r.Of}
	}
	return group{snapshotGroups + name, drivers, []trial{measure}, func(_ string, r []result) []row {
		ratio := r[0].Value / r[0].CPU
		return []row{row{work, fmt.Sprintf("%.0f µs, p50 %.1f ms", r[0].Value, r[0].Tail), fmt.Sprintf("without it %.0f µs", r[0].CPU), fmt.Sprintf("%.2f ×", ratio)}.
			aim("≤", 1.5, ratio <= 1.5).checked(r[0])}
	}}
}

func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started.Store(0)
	m.committed.Clear()
	m.waits = nil
}

// Groups whose name begins with snapshotGroups take so long that they run only once.
const snapshotGroups = "snapshot-"

// largeInbox compares an empty inbox with one that is about four times the size of the server's cache. Ids are random, which is the worst
// case: each lands on another page of the index. It is one trial, so that both runs have the same server.
func largeInbox() group {
	measure := func(l *lab) result {
		cache, size := "SELECT pg_size_bytes(current_setting('shared_buffers'))", "SELECT pg_total_relation_size('millrace_inbox_records')"
		// The records are evenly spread over all ids, and go in in order, which is quick.
		records := "SELECT (date_part('epoch', now()) * 1000000)::bigint, 1, int4send((i * %[2]d)::bit(32)::int) || int8send(i) || '1234', '12345678' FROM generate_series(1::bigint, %[1]d) i"
		settle := []string{"VACUUM ANALYZE millrace_inbox_records", "CHECKPOINT"}
		if l.driver == "mysql" { // the usual server's cache would take minutes to outgrow
			server := must(launcher.StartMySQL(ctx, "--innodb-buffer-pool-size=32M"))
			defer func() { check(server.Stop()) }()
			check(os.Setenv("MYSQL_DSN", server.URL()))
			l = openLab(l.driver, createLab(l.driver))
			defer l.close()
			cache, size = "SELECT @@innodb_buffer_pool_size", "SELECT data_length + index_length FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'millrace_inbox_records'"
			records = "SELECT UNIX_TIMESTAMP() * 1000000, 1, UNHEX(RPAD(LPAD(HEX(seq * %[2]d), 8, '0'), 32, '0')), '12345678' FROM seq_1_to_%[1]d"
			settle = []string{"ANALYZE TABLE millrace_inbox_records"}
		}
		run := func() result {
			must(l.db.Exec("TRUNCATE TABLE effects"))
			s, n := l.service("sql", 32), scaled(10_000)
			s.handle(insertWork)
			for range n / 100 {
				batch := make([]*message.Message, 100)
				for i := range batch {
					batch[i] = message.NewMessage(watermill.NewUUID(), payload)
				}
				l.transact(func(tx *sql.Tx) error { return s.Outbox().Add(ctx, tx, l.name, batch...) })
			}
			start := startWatch()
			defer s.start()()
			return s.awaitEffects(start, n/100*100)
		}
		empty := run()
		const recordBytes = 130
		n := scaled(4 * l.count(cache) / recordBytes)
		must(l.db.Exec("INSERT INTO millrace_inbox_records (handled_at, subscriber, packed_id, digest) " + fmt.Sprintf(records, n, math.MaxUint32/n)))
		for _, statement := range settle {
			must(l.db.Exec(statement))
		}
		full := run()
		return result{Value: full.Value, CPU: empty.Value, Tail: float64(l.count(size)) / float64(l.count(cache)), Faults: empty.Faults + full.Faults, Of: empty.Of + full.Of}
	}
	return group{"inbox", both, []trial{measure}, func(_ string, r []result) []row {
		work := fmt.Sprintf("SQL transport, random ids, with an inbox of %.1f times the server's cache", r[0].Tail)
		return []row{atLeast(0, work, r[0], result{Value: r[0].CPU}, "empty inbox")}
	}}
}
