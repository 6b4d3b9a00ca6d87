package main

import (
	"strconv"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// healingCost compares the same work with healing and without. Keys of 0 means messages with no key.
func healingCost() group {
	const drained, consumed = 60_000, 12_000
	var trials []trial
	for _, pair := range []func(off bool) trial{
		func(off bool) trial { return drainHealed(scaled(drained), 0, off) },
		func(off bool) trial { return drainHealed(scaled(drained/3), 5000, off) },
		func(off bool) trial { return consumeHealed(scaled(consumed), 0, off) },
		func(off bool) trial { return consumeHealed(scaled(consumed/2), 1000, off) },
	} {
		trials = append(trials, pair(false), pair(true))
	}
	return group{"healing", both, trials, func(_ string, r []result) []row {
		return []row{
			atLeast(0.9, "Drain into RabbitMQ, with healing", r[0], r[1], "without"),
			atLeast(0.9, "The same with 5,000 keys", r[2], r[3], "without"),
			atLeast(0.9, "Consume from RabbitMQ, with healing", r[4], r[5], "without"),
			atLeast(0.9, "The same, ordered, 1,000 keys", r[6], r[7], "without"),
		}
	}}
}

func (l *lab) healedService(off bool) service {
	cfg := l.config("amqp", 32)
	cfg.Healing.Off = off
	return l.serviceOf(must(router.New(ctx, cfg, l.db, warningsOnly)))
}

func (s service) fillKeys(n, keys int) {
	s.fillEach(n, func(i int) outbox.Option {
		if keys == 0 {
			return nil
		}
		return outbox.Key(strconv.Itoa(i % keys))
	})
}

func drainHealed(n, keys int, off bool) trial {
	return func(l *lab) result {
		l.declare()
		s := l.healedService(off)
		s.fillKeys(n, keys)
		start := startWatch()
		s.start()
		return l.awaitQueued(start, n)
	}
}

// consumeHealed has a router send the messages first, so that they have their numbers.
func consumeHealed(n, keys int, off bool) trial {
	return func(l *lab) result {
		var opts []router.HandlerOption
		if keys > 0 {
			opts = append(opts, router.Ordered())
		}
		subscriber := func() service {
			s := l.healedService(off)
			s.handle(insertWork, opts...)
			return s
		}
		subscriber().start()()
		publisher := l.healedService(off)
		publisher.fillKeys(n, keys)
		stop := publisher.start()
		for must(publisher.Admin().Status(ctx)).Outbox.Backlog > 0 {
			time.Sleep(100 * time.Millisecond)
		}
		stop()
		s, start := subscriber(), startWatch()
		s.start()
		return s.awaitEffects(start, n)
	}
}
