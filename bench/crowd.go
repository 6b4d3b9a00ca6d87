package main

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// amongMany compares a lab that seed has crowded with a new one.
func amongMany(name, work string, seed func(*lab), measure trial) group {
	crowded := func(l *lab) result { seed(l); return measure(l) }
	return group{name, mysql, []trial{crowded, measure}, func(_ string, r []result) []row { return []row{unhurt(work, r[0], r[1])} }}
}

// copyNewest adds n copies of the table's newest row, which is far quicker than sending n messages. It needs MySQL.
// Each copy gets its own row id and message id. Both ascend, as they do in rows that Millrace writes.
func (l *lab) copyNewest(table string, n int) {
	want := l.count("SELECT COUNT(*) FROM "+table) + n
	must(l.db.Exec("CREATE TABLE original AS SELECT * FROM " + table + " ORDER BY id DESC LIMIT 1"))
	var others string
	check(l.db.QueryRow("SELECT GROUP_CONCAT(column_name) FROM information_schema.columns "+
		"WHERE table_schema = ? AND table_name = 'original' AND column_name NOT IN ('id', 'msg_id')", l.name).Scan(&others))
	const step = 10_000
	for done := 0; done < n; done += step {
		list := "[0" + strings.Repeat(",0", min(step, n-done)-1) + "]"
		must(l.db.Exec(fmt.Sprintf("INSERT INTO %[1]s (id, msg_id, %[2]s) SELECT id + %[3]d + i, CONCAT(LEFT(msg_id, 24), LPAD(%[3]d + i, 12, '0')), %[2]s "+
			"FROM original, JSON_TABLE('%[4]s', '$[*]' COLUMNS (i FOR ORDINALITY)) copies", table, others, done, list)))
	}
	must(l.db.Exec("DROP TABLE original"))
	l.prepare("copy the rows of "+table, want, "SELECT COUNT(*) FROM "+table)
}

// millionRows fills the outbox with rows that are due after the delay.
func millionRows(delay time.Duration) func(*lab) {
	return func(l *lab) {
		l.service("amqp", 0).fill(1, payload, outbox.After(delay))
		l.copyNewest("millrace_queue", scaled(1_000_000)-1)
	}
}

// drainAndWeigh has the peak memory as its tail.
func drainAndWeigh(l *lab) (r result) {
	n := scaled(50_000)
	l.declare()
	s := l.service("amqp", 0)
	s.fill(n, payload)
	peak := peakMemory(func() {
		start := startWatch()
		defer s.start()()
		r = l.awaitQueued(start, n)
	})
	r.Tail = peak
	return r
}

func holdKey(l *lab) {
	s := l.service("sql", 0)
	s.handle(func(*lab, *sql.Tx, string) error { return middleware.Permanent(errors.New("held on purpose")) }, router.Ordered())
	s.fill(2, payload, outbox.Key("stuck"))
	stop := s.start()
	l.prepare("forward the held key's messages", 2, "SELECT COUNT(*) FROM millrace_history")
	l.prepare("make the first message poison", 1, "SELECT COUNT(*) FROM millrace_poison")
	l.prepare("park the second message", 1, fmt.Sprint("SELECT COUNT(*) FROM millrace_queue WHERE queue = 'handler/", l.name, "/work' AND due_at = ", math.MaxInt64))
	stop()
	l.copyNewest("millrace_queue", scaled(100_000)-1)
	l.copyNewest("millrace_history", scaled(100_000)-1)
}

// flowAndWeigh has the peak memory as its tail.
func flowAndWeigh(l *lab) (r result) {
	s := l.service("amqp", 16)
	s.handle(insertWork, router.Ordered())
	peak := peakMemory(func() {
		defer s.start()()
		r = s.flow(load{messages: scaled(5000), keys: 1000})
	})
	r.Tail = peak
	return r
}

// large takes a backlog of 1 MiB messages from the outbox through the broker to a handler. Its value is the peak memory.
func large(n int) trial {
	return func(l *lab) (r result) {
		s := l.service("amqp", 0)
		s.handle(insertWork)
		s.fill(n, bytes.Repeat([]byte{'.'}, 1<<20))
		peak := peakMemory(func() {
			s.start()
			r = s.awaitEffects(startWatch(), n)
		})
		r.Value = peak
		return r
	}
}
