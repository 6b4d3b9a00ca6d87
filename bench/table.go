package main

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/router"
)

var (
	both     = []string{"mysql", "postgres"}
	mysql    = both[:1]
	postgres = both[1:]
)

// groups is a function because the sizes depend on a flag.
func groups() []group {
	plain := load{messages: scaled(8000), handlers: 16}
	keyed := load{messages: scaled(8000), handlers: 16, keys: 1000}
	small := load{messages: scaled(1600), handlers: 16}
	paced := load{messages: scaled(800), handlers: 16, perSecond: 100}
	wide := load{messages: scaled(8000), handlers: 32}
	grouped := router.GroupCommit(64)

	return []group{
		{
			"drain", both,
			append([]trial{drain(scaled(100_000)), brokerLimit(scaled(100_000))}, eachStock(func(s stock) trial { return s.drain(scaled(2500)) })...),
			func(_ string, r []result) []row {
				return []row{
					besideFastestStock(15, "Drain an outbox into RabbitMQ", r[0], r[2:]),
					atLeast(0.8, "The same, as a share of the broker's limit", r[0], r[1], "broker alone"),
				}
			},
		},
		healingCost(),
		onKafka.group(),
		onRocketMQ.group(),
		{
			"flow", both,
			append([]trial{flow("amqp", plain), flow("amqp", keyed)}, eachStock(func(s stock) trial { return s.flow(stockRabbitMQ, small, shortPoll) })...),
			func(_ string, r []result) []row {
				return []row{
					besideFastestStock(3.5, "End to end: 16 writers, 16 handlers", r[0], r[2:]),
					atLeast(0.6, "The same, ordered, 1,000 keys", r[1], r[0], "unordered"),
				}
			},
		},
		onNATS.endToEnd(stockNATS, plain, small),
		onRedis.endToEnd(stockRedis, plain, small),
		{
			"consume", both,
			[]trial{consume(scaled(12_000)), stockConsume(scaled(12_000)), consume(scaled(40_000), grouped)},
			func(driver string, r []result) []row {
				return []row{
					atLeast(map[string]float64{"mysql": 1, "postgres": 1.2}[driver], "Consume with the inbox and one insert, concurrency 32", r[0], r[1], "stock"),
					cpuAtMost(map[string]float64{"postgres": 1.1}[driver], "The program's CPU time for such a message", r[0], r[1], "stock"),
					atLeast(3.5, "Consume with `GroupCommit(64)`", r[2], r[1], "stock"),
				}
			},
		},
		batchRows(),
		tenantRows(),
		{
			"pgx", postgres,
			[]trial{consumeOnPgx(scaled(12_000)), stockConsume(scaled(12_000))},
			func(_ string, r []result) []row {
				return []row{
					atLeast(1.2, "Consume with the inbox and one insert, on `pgxrouter`", r[0], r[1], "stock"),
					cpuAtMost(1.1, "The program's CPU time for such a message", r[0], r[1], "stock"),
				}
			},
		},
		{
			"sql", mysql,
			append([]trial{backlog(scaled(8000), slowWork)}, eachStock(func(s stock) trial { return s.backlog(scaled(400)) })...),
			func(_ string, r []result) []row {
				return []row{besideFastestStock(10, "SQL transport, 5 ms handler, concurrency 32", r[0], r[1:])}
			},
		},
		{
			"latency", both,
			[]trial{flow("amqp", paced), stockV4.flow(stockRabbitMQ, paced, time.Second)},
			func(_ string, r []result) []row {
				return []row{
					quicker(50, "Commit to handler at 100 a second, p50", r[0].Value, r[1].Value).checked(r[0], r[1]),
					quicker(20, "The same, p99", r[0].Tail, r[1].Tail).checked(r[0], r[1]),
				}
			},
		},
		{
			"publish", both,
			[]trial{publishing(scaled(12_000)), bareInsert(scaled(12_000))},
			func(_ string, r []result) []row {
				return []row{atLeast(0.85, "Business transaction with `Publish`", r[0], r[1], "bare INSERT")}
			},
		},
		{
			"jobs", postgres,
			[]trial{
				flow("sql", wide), riverFlow(wide), dbosFlow(load{messages: scaled(4000), handlers: 32}),
				backlog(scaled(12_000), insertWork), riverBacklog(scaled(12_000)), dbosBacklog(scaled(6000)),
				backlog(scaled(30_000), insertWork, grouped),
			},
			func(_ string, r []result) []row {
				return []row{
					atLeast(2.5, "SQL transport, end to end, concurrency 32", r[0], r[1], "River"),
					atLeast(0, "The same", r[0], r[2], "DBOS"),
					atLeast(1, "SQL transport, working off a backlog", r[3], r[4], "River"),
					atLeast(0, "The same", r[3], r[5], "DBOS"),
					atLeast(0, "The same with `GroupCommit(64)`", r[6], r[4], "River"),
				}
			},
		},
		{
			"hotkey", both,
			[]trial{bareLoop(scaled(4000)), hotKey("sql", scaled(2000)), hotKey("amqp", scaled(1500)), hotKey("sql", scaled(15_000), grouped)},
			func(_ string, r []result) []row {
				return []row{
					atLeast(0.4, "One key with a backlog, ordered, SQL transport", r[1], r[0], "bare loop"),
					atLeast(0.3, "The same on RabbitMQ", r[2], r[0], "bare loop"),
					atLeast(3, "The same with `GroupCommit(64)`, SQL transport", r[3], r[0], "bare loop"),
				}
			},
		},
		{
			"opentx", postgres,
			[]trial{besideOpenTransaction(hotKey("sql", scaled(5000))), hotKey("sql", scaled(5000))},
			func(_ string, r []result) []row {
				return []row{atLeast(0.5, "One key, while another connection holds a transaction open", r[0], r[1], "without it").checked(r[1])}
			},
		},
		besideSnapshot("sql", "Server CPU for a message at 300 a second beside an old snapshot, SQL transport", "sql", 0, both),
		besideSnapshot("amqp", "The same on RabbitMQ", "amqp", 0, postgres),
		besideSnapshot("ordered", "The same on the SQL transport, ordered, 1,000 keys", "sql", 1000, postgres),
		besideSnapshot("keys-amqp", "The same on RabbitMQ, ordered, 1,000 keys", "amqp", 1000, postgres),
		largeInbox(),
		{
			"written", postgres,
			[]trial{written(scaled(10_000), payload), written(1, noise(20_000_000))},
			func(_ string, r []result) []row {
				return []row{
					bytesAtMost(3000, "WAL for a message with two handlers, SQL transport", r[0].Value, r[0]),
					bytesAtMost(750, "What the tables and indexes keep of it", r[0].Tail, r[0]),
					bytesAtMost(25_000_000, "WAL for such a message of 20 MB", r[1].Value, r[1]),
				}
			},
		},
		{
			"urgent", both,
			[]trial{urgent(scaled(100_000))},
			func(_ string, r []result) []row {
				return []row{row{
					"One message that is committed after 100,000 of another topic", fmt.Sprintf("%.0f ms", r[0].Value), fmt.Sprintf("all of them %.0f ms", r[0].Tail),
					fmt.Sprintf("1/%.0f", math.Floor(r[0].Tail/r[0].Value)), "≤ 1/20", metOrMissed(20*r[0].Value <= r[0].Tail),
				}.checked(r[0])}
			},
		},
		{
			"external", postgres,
			[]trial{external(scaled(60_000)), riverExternal(scaled(60_000))},
			func(_ string, r []result) []row {
				return []row{atLeast(2, "External handler that does nothing, concurrency 200", r[0], r[1], "River")}
			},
		},
		{
			"wake", postgres,
			[]trial{wake("pgx", scaled(60)), wake("river", scaled(60)), wake("sql", scaled(60)), wake("notify", scaled(60))},
			func(_ string, r []result) []row {
				return []row{
					atMost(4, "Commit in one process to a handler in another, p50, with `pgxrouter`", r[0], r[1], "River"),
					atMost(3, "The same with `database/sql` and `pgxrouter.Notify`", r[3], r[1], "River"),
					atMost(0, "The same with `database/sql`, which only polls", r[2], r[1], "River"),
				}
			},
		},
		{
			"idle", mysql,
			[]trial{idle},
			func(_ string, r []result) []row {
				return []row{row{"Idle, with 20 handlers", fmt.Sprintf("%.1f queries/s", r[0].Value), "", "", "≤ 10", metOrMissed(r[0].Value <= 10)}.checked(r[0])}
			},
		},
		amongMany("waiting", "Drain, with a million rows waiting", millionRows(0), drainAndWeigh),
		amongMany("scheduled", "Drain, with a million rows scheduled", millionRows(24*time.Hour), drainAndWeigh),
		amongMany("held", "Ordered, with 100,000 behind a held key", holdKey, flowAndWeigh),
		{
			"large", mysql,
			[]trial{large(scaled(600)), large(scaled(150))},
			func(_ string, r []result) []row {
				ratio := r[0].Value / r[1].Value
				return []row{row{
					"Peak memory, 1 MiB payloads, backlog of " + humanize.Comma(int64(scaled(600))), fmt.Sprintf("%.0f MiB%s", r[0].Value, faults(r[0])),
					fmt.Sprintf("%.0f MiB at a quarter of it", r[1].Value), fmt.Sprintf("%.2f ×", ratio), "does not follow the backlog", metOrMissed(ratio < 1.5),
				}.checked(r[0]).checked(r[1])}
			},
		},
	}
}
