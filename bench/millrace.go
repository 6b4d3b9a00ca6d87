package main

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

// service is a router with default settings, but for its one handler's concurrency.
type service struct {
	*meter
	*router.Router
	topic router.Topic[[]byte]
}

func (l *lab) service(transport string, concurrency int) service {
	return l.serviceOf(must(router.New(ctx, l.config(transport, concurrency), l.db, warningsOnly)))
}

func (l *lab) pgxService(pool *pgxpool.Pool) service {
	return l.serviceOf(must(pgxrouter.New(ctx, l.config("sql", 0), pool, warningsOnly)))
}

var warningsOnly = router.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))

func (l *lab) config(transport string, concurrency int) router.Config {
	cfg := router.Config{
		Service: l.name, Database: router.DatabaseConfig{Driver: l.driver},
		Transport: router.TransportConfig{Kind: transport, URL: os.Getenv("AMQP_URL")},
	}
	if concurrency > 0 {
		cfg.Handlers = map[string]router.HandlerConfig{"work": {Concurrency: concurrency}}
	}
	return cfg
}

func (l *lab) serviceOf(r *router.Router) service {
	l.later(func() { check(r.Close()) })
	return service{&meter{lab: l}, r, router.NewTopic[[]byte](l.name)}
}

func (s service) start() (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { check(s.Run(ctx)) })
	<-s.Running()
	stop = func() { cancel(); running.Wait() }
	s.later(stop)
	return stop
}

// work is what a handler does in its transaction.
type work func(l *lab, tx *sql.Tx, id string) error

var insertWork work = (*lab).insertEffect

func slowWork(l *lab, tx *sql.Tx, id string) error {
	time.Sleep(5 * time.Millisecond)
	return l.insertEffect(tx, id)
}

func (s service) handle(do work, opts ...router.HandlerOption) {
	s.topic.Handle(s.Router, "work", func(ctx context.Context, tx *sql.Tx, _ []byte) error {
		id := router.Message(ctx).ID
		s.handling(id)
		return do(s.lab, tx, id)
	}, opts...)
}

// fill commits n messages to the outbox, and returns their ids in order.
func (s service) fill(n int, body []byte, opts ...outbox.Option) (ids []string) {
	for step := max(1, min(2000, 4<<20/len(body))); n > 0; n -= step {
		batch := make([]*message.Message, min(n, step))
		for i := range batch {
			batch[i] = outbox.NewMessage(body, opts...)
			ids = append(ids, batch[i].UUID)
		}
		s.transact(func(tx *sql.Tx) error { return s.Outbox().Add(ctx, tx, s.name, batch...) })
	}
	return ids
}

func drain(n int) trial {
	return func(l *lab) result {
		l.declare()
		s := l.service("amqp", 0)
		s.fill(n, payload)
		start := startWatch()
		s.start()
		return l.awaitQueued(start, n)
	}
}

func flow(transport string, work load) trial {
	return func(l *lab) result {
		s := l.service(transport, work.handlers)
		if work.keys > 0 {
			s.handle(insertWork, router.Ordered())
		} else {
			s.handle(insertWork)
		}
		s.start()
		return s.flow(work)
	}
}

func (s service) flow(work load) result {
	return s.drive(work, func(tx *sql.Tx, id string, i int) error {
		opts := []outbox.Option{outbox.ID(id)}
		if work.keys > 0 {
			opts = append(opts, outbox.Key(strconv.Itoa(i%work.keys)))
		}
		return s.topic.Publish(ctx, s.Router, tx, payload, opts...)
	})
}

func consume(n int, opts ...router.HandlerOption) trial {
	return func(l *lab) result {
		s := l.service("amqp", 32)
		s.handle(insertWork, opts...)
		return s.workOffFlood(n)
	}
}

func consumeOnPgx(n int) trial {
	return func(l *lab) result {
		s := l.serviceOf(must(pgxrouter.New(ctx, l.config("amqp", 32), l.pgxPool(), warningsOnly)))
		s.handleOnPgx(s.handling)
		return s.workOffFlood(n)
	}
}

func (s service) handleOnPgx(note func(id string)) {
	s.topic.Handle(s.Router, "work", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, _ []byte) error {
		id := router.Message(ctx).ID
		note(id)
		_, err := tx.Exec(ctx, "INSERT INTO effects (id) VALUES ($1)", id)
		return err
	}))
}

func (s service) workOffFlood(n int) result {
	subscriber := s.service("amqp", 32)
	subscriber.handle(insertWork)
	subscriber.start()()
	s.flood(n)
	start := startWatch()
	s.start()
	return s.awaitEffects(start, n)
}

// backlog starts from a full outbox on the SQL transport, so its time includes forwarding.
func backlog(n int, do work, opts ...router.HandlerOption) trial {
	return func(l *lab) result {
		s := l.service("sql", 32)
		s.handle(do, opts...)
		s.fill(n, payload)
		start := startWatch()
		s.start()
		return s.awaitEffects(start, n)
	}
}

func publishing(n int) trial {
	return func(l *lab) result {
		s := l.service("amqp", 0)
		start := startWatch()
		l.write(n, 0, func(tx *sql.Tx, _ int) error { return s.topic.Publish(ctx, s.Router, tx, payload) })
		return result{Value: float64(n) / time.Since(start.Time).Seconds()}
	}
}

// idle asks the server how many statements it gets, so nothing else may use that server.
func idle(l *lab) result {
	s := l.service("amqp", 0)
	for i := range 20 {
		name := "idle" + strconv.Itoa(i)
		s.topic.HandleExternal(s.Router, name, func(context.Context, []byte) error { return nil })
		l.later(func() { must(must(l.broker.Channel()).QueueDelete(l.name+"/"+name, false, false, false)) })
	}
	s.start()
	questions := func() (n float64) {
		check(l.db.QueryRow("SHOW GLOBAL STATUS LIKE 'Questions'").Scan(new(string), &n))
		return n
	}
	const window = 20 * time.Second // two rounds of healing
	time.Sleep(time.Second)
	before := questions()
	time.Sleep(window)
	return result{Value: (questions() - before - 1) / window.Seconds()}
}
