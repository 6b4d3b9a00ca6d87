package main

import (
	"bytes"
	"database/sql"
	"errors"
	"time"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// amongMany takes turns between a lab that seed has crowded and a new one.
func amongMany(work, driver string, seed func(*lab), measure trial) []row {
	crowd := newLab(driver)
	defer crowd.close()
	seed(crowd)
	var with, without []result
	for range *runs {
		with = append(with, measure(crowd))
		l := newLab(driver)
		without = append(without, measure(l))
		l.close()
	}
	return unhurt(work, median(with), median(without))
}

// crowded drains an outbox that holds a million other rows, due after the delay.
func crowded(work, driver string, delay time.Duration) []row {
	n := scaled(50_000)
	return amongMany(work, driver, func(l *lab) {
		l.service("amqp", 0).fill(scaled(1_000_000), payload, outbox.After(delay))
	}, func(l *lab) (r result) {
		l.declare()
		s := l.service("amqp", 0)
		s.fill(n, payload)
		peak := peakMemory(func() {
			start := time.Now()
			defer s.start()()
			r = l.awaitQueued(start, n)
		})
		must(must(l.broker.Channel()).QueueDelete(l.name, false, false, false))
		r.tail = peak
		return r
	})
}

func heldKey(driver string) []row {
	return amongMany("Ordered, with 100,000 behind a held key", driver, func(l *lab) {
		s := l.service("sql", 0)
		s.handle(func(*lab, *sql.Tx, string) error { return middleware.Permanent(errors.New("held on purpose")) }, router.Ordered())
		n := scaled(100_000)
		s.fill(n, payload, outbox.Key("stuck"))
		defer s.start()()
		r := await(time.Now(), n, time.Second, func() int { return l.count("SELECT COUNT(*) FROM millrace_history") })
		if r.faults > 0 {
			check(errors.New("the held key's messages were not all forwarded"))
		}
	}, func(l *lab) (r result) {
		must(l.db.Exec("DELETE FROM effects"))
		s := l.service("amqp", 16)
		s.handle(insertWork, router.Ordered())
		peak := peakMemory(func() {
			defer s.start()()
			r = s.flow(load{messages: scaled(5000), keys: 1000})
		})
		r.tail = peak
		return r
	})
}

// large takes a backlog of 1 MiB messages from the outbox through the broker to a handler. Its value is the peak memory.
func large(n int) trial {
	return func(l *lab) (r result) {
		s := l.service("amqp", 0)
		s.handle(insertWork)
		s.fill(n, bytes.Repeat([]byte{'.'}, 1<<20))
		peak := peakMemory(func() {
			s.start()
			r = s.awaitEffects(time.Now(), n)
		})
		r.value = peak
		return r
	}
}
