package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// round is how long the handler behind a noisy tenant takes, and so one round of its workers.
const round = 20 * time.Millisecond

func tenantRows() group {
	n := scaled(12_000)
	loose := router.HandlerConfig{Concurrency: 32, PerTenant: router.TenantConfig{Rate: 100_000, MaxRunning: 1000}}
	usual := router.HandlerConfig{Concurrency: 32}
	return group{
		"tenants", both,
		[]trial{
			quietTenant("sql", scaled(20_000)), quietTenant("amqp", scaled(20_000)),
			amongTenants(n, 0, usual), amongTenants(n, 2, usual), amongTenants(n, 10_000, usual), amongTenants(n, 10_000, loose),
			consume(n), consumeWith(n, router.HandlerConfig{Concurrency: 32, MaxRunning: 1000}),
		},
		func(_ string, r []result) []row {
			return []row{
				roundsBehind("One tenant's message behind 20,000 of another, SQL transport", r[0]),
				roundsBehind("The same on RabbitMQ", r[1]),
				atLeast(0, "A backlog of two tenants, SQL transport", r[3], r[2], "no tenants"),
				atLeast(0.9, "The same with 10,000 tenants", r[4], r[3], "two"),
				atLeast(0.9, "The same with `per_tenant` limits that are not reached", r[5], r[4], "no limits"),
				atLeast(0.9, "Consume from RabbitMQ with a `max_running` that is not reached", r[7], r[6], "no limit"),
			}
		},
	}
}

// roundsBehind takes the wait with a backlog, and as its tail the wait with none.
func roundsBehind(work string, r result) row {
	rounds := max(0, r.Value-r.Tail) / float64(round.Milliseconds())
	return row{work, millis(r), fmt.Sprintf("no backlog %.1f ms", r.Tail), fmt.Sprintf("%.1f rounds more", rounds), "≤ 2", metOrMissed(rounds <= 2)}.checked(r)
}

func (l *lab) tunedService(transport string, handler router.HandlerConfig) service {
	cfg := l.config(transport, 0)
	cfg.Handlers = map[string]router.HandlerConfig{"work": handler}
	return l.serviceOf(must(router.New(ctx, cfg, l.db, warningsOnly)))
}

func quietTenant(transport string, backlog int) trial {
	return func(l *lab) result {
		s, started := l.service(transport, 0), make(chan struct{}, 1)
		s.topic.HandleExternal(s.Router, "work", func(ctx context.Context, _ []byte) error {
			if router.Message(ctx).Tenant == "quiet" {
				started <- struct{}{}
			}
			time.Sleep(round)
			return nil
		})
		s.start()
		medianWait := func() float64 {
			waits := make([]float64, 15)
			for i := range waits {
				time.Sleep(3*round + time.Duration(i)*time.Millisecond)
				s.fill(1, payload, outbox.Tenant("quiet"))
				committed := time.Now()
				<-started
				waits[i] = time.Since(committed).Seconds() * 1000
			}
			slices.Sort(waits)
			return waits[len(waits)/2]
		}
		alone := medianWait()
		s.fill(backlog, payload, outbox.Tenant("noisy"))
		l.prepare("store the backlog", backlog, fmt.Sprintf(
			"SELECT LEAST(%d, (SELECT COUNT(*) FROM millrace_queue WHERE queue LIKE 'handler/%%') + (SELECT COUNT(*) FROM millrace_inbox_records))", backlog))
		return result{Value: medianWait(), Tail: alone}
	}
}

// amongTenants is [backlog] with its messages spread over tenants.
func amongTenants(n, tenants int, handler router.HandlerConfig) trial {
	return func(l *lab) result {
		s := l.tunedService("sql", handler)
		s.handle(insertWork)
		s.fillEach(n, func(i int) outbox.Option {
			if tenants == 0 {
				return nil
			}
			return outbox.Tenant(strconv.Itoa(i % tenants))
		})
		start := startWatch()
		s.start()
		return s.awaitEffects(start, n)
	}
}

// fillEach gives each message an option of its own, which may be nil.
func (s service) fillEach(n int, option func(i int) outbox.Option) {
	for first := 0; first < n; first += 2000 {
		batch := make([]*message.Message, min(n-first, 2000))
		for i := range batch {
			batch[i] = outbox.NewMessage(payload)
			if opt := option(first + i); opt != nil {
				opt(batch[i])
			}
		}
		s.transact(func(tx *sql.Tx) error { return s.Outbox().Add(ctx, tx, s.name, batch...) })
	}
}

func consumeWith(n int, handler router.HandlerConfig) trial {
	return func(l *lab) result {
		s := l.tunedService("amqp", handler)
		s.handle(insertWork)
		return s.workOffFlood(n)
	}
}

func batchRows() group {
	return group{
		"batch", both,
		[]trial{consumeBatches("amqp", scaled(100_000)), consumeBatches("sql", scaled(60_000)), stockConsume(scaled(12_000))},
		func(_ string, r []result) []row {
			return []row{
				atLeast(8, "`HandleBatch` with one insert for 500, from a backlog on RabbitMQ", r[0], r[2], "stock"),
				atLeast(8, "The same from a backlog on the SQL transport", r[1], r[2], "stock"),
			}
		},
	}
}

// consumeBatches starts from a backlog that has been forwarded.
func consumeBatches(transport string, n int) trial {
	return func(l *lab) result {
		s := l.tunedService(transport, router.HandlerConfig{Concurrency: 4, Batch: router.BatchConfig{Size: 500}})
		s.topic.HandleBatch(s.Router, "work", func(ctx context.Context, tx *sql.Tx, values [][]byte) error {
			insert, ids := make([]string, len(values)), make([]any, len(values))
			for i, info := range router.Messages(ctx) {
				s.handling(info.ID)
				if insert[i], ids[i] = "(?)", info.ID; l.driver == "postgres" {
					insert[i] = "($" + strconv.Itoa(i+1) + ")"
				}
			}
			_, err := tx.ExecContext(ctx, "INSERT INTO effects (id) VALUES "+strings.Join(insert, ","), ids...)
			return err
		})
		if transport == "amqp" {
			return s.workOffFlood(n)
		}
		subscriber := l.service("sql", 0)
		subscriber.handle(insertWork)
		subscriber.start()()
		l.forwardBacklog(n)
		start := startWatch()
		s.start()
		return s.awaitEffects(start, n)
	}
}
