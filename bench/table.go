package main

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/router"
)

// row is the work, our figure, the other figure, the result, the target and whether that is met.
type row [6]string

// The verdicts of a row. It has failed if Millrace lost, doubled or reordered a message.
const (
	met    = "met"
	missed = "**missed**"
	failed = "**failed**"
)

var (
	both     = []string{"mysql", "postgres"}
	mysql    = both[:1]
	postgres = both[1:]
)

var groups = []struct {
	name    string
	drivers []string
	run     func(driver string) []row
}{
	{"drain", both, func(driver string) []row {
		r := inTurn(driver, drain(scaled(100_000)), stockDrain(scaled(2500)), brokerLimit(scaled(100_000)))
		return []row{
			atLeast(15, "Drain an outbox into RabbitMQ", r[0], r[1], "stock"),
			atLeast(0, "The same, as a share of the broker's limit", r[0], r[2], "broker alone"),
		}
	}},
	{"kafka", postgres, onKafka.rows},
	{"rocketmq", postgres, onRocketMQ.rows},
	{"flow", both, func(driver string) []row {
		plain := load{messages: scaled(8000), handlers: 16}
		keyed, small := plain, plain
		keyed.keys, small.messages = 1000, scaled(1600)
		r := inTurn(driver, flow("amqp", plain), stockFlow(small, 10*time.Millisecond), flow("amqp", keyed))
		return []row{
			atLeast(3, "End to end: 16 writers, 16 handlers", r[0], r[1], "stock"),
			atLeast(0.6, "The same, ordered, 1,000 keys", r[2], r[0], "unordered"),
		}
	}},
	{"consume", both, func(driver string) []row {
		r := inTurn(driver, consume(scaled(12_000)), stockConsume(scaled(12_000)), consume(scaled(40_000), router.GroupCommit(64)))
		return []row{
			atLeast(0.9, "Consume with the inbox and one insert, concurrency 32", r[0], r[1], "stock"),
			atLeast(3, "The same with `GroupCommit(64)`", r[2], r[1], "stock"),
		}
	}},
	{"sql", mysql, func(driver string) []row {
		r := inTurn(driver, backlog(scaled(8000), slowWork), stockSQL(scaled(400)))
		return []row{atLeast(10, "SQL transport, 5 ms handler, concurrency 32", r[0], r[1], "stock")}
	}},
	{"latency", both, func(driver string) []row {
		paced := load{messages: scaled(800), handlers: 16, perSecond: 100}
		r := inTurn(driver, flow("amqp", paced), stockFlow(paced, time.Second))
		return []row{
			quicker(50, "Commit to handler at 100 a second, p50", r[0].value, r[1].value).failedBy(r[0]),
			quicker(20, "The same, p99", r[0].tail, r[1].tail).failedBy(r[0]),
		}
	}},
	{"publish", both, func(driver string) []row {
		r := inTurn(driver, publishing(scaled(12_000)), bareInsert(scaled(12_000)))
		return []row{atLeast(0.85, "Business transaction with `Publish`", r[0], r[1], "bare INSERT")}
	}},
	{"river", postgres, func(driver string) []row {
		work := load{messages: scaled(8000), handlers: 32}
		r := inTurn(driver, flow("sql", work), riverFlow(work), backlog(scaled(12_000), insertWork), riverBacklog(scaled(12_000)),
			backlog(scaled(30_000), insertWork, router.GroupCommit(64)))
		return []row{
			atLeast(1, "SQL transport, end to end, concurrency 32", r[0], r[1], "River"),
			atLeast(1, "SQL transport, working off a backlog", r[2], r[3], "River"),
			atLeast(0, "The same with `GroupCommit(64)`", r[4], r[3], "River"),
		}
	}},
	{"hotkey", both, func(driver string) []row {
		r := inTurn(driver, bareLoop(scaled(4000)), hotKey("sql", scaled(2000)), hotKey("amqp", scaled(1500)), hotKey("sql", scaled(15_000), router.GroupCommit(64)))
		return []row{
			atLeast(0.4, "One key with a backlog, ordered, SQL transport", r[1], r[0], "bare loop"),
			atLeast(0.3, "The same on RabbitMQ", r[2], r[0], "bare loop"),
			atLeast(3, "The same with `GroupCommit(64)`, SQL transport", r[3], r[0], "bare loop"),
		}
	}},
	{"opentx", postgres, func(driver string) []row {
		work := hotKey("sql", scaled(5000))
		r := inTurn(driver, besideOpenTransaction(work), work)
		return []row{atLeast(0.5, "One key, while another connection holds a transaction open", r[0], r[1], "without it").failedBy(r[1])}
	}},
	{"external", postgres, func(driver string) []row {
		r := inTurn(driver, external(scaled(60_000)), riverExternal(scaled(60_000)))
		return []row{atLeast(1, "External handler that does nothing, concurrency 200", r[0], r[1], "River")}
	}},
	{"wake", postgres, func(driver string) []row {
		n := scaled(60)
		r := inTurn(driver, wake("pgx", n), wake("river", n), wake("sql", n))
		return []row{
			atMost(4, "Commit in one process to a handler in another, p50, with `pgxrouter`", r[0], r[1], "River"),
			atMost(0, "The same with `database/sql`, which only polls", r[2], r[1], "River"),
		}
	}},
	{"idle", mysql, func(driver string) []row {
		queries := inTurn(driver, idle)[0].value
		return []row{{"Idle, with 20 handlers", fmt.Sprintf("%.1f queries/s", queries), "", "", "≤ 10", metOrMissed(queries <= 10)}}
	}},
	{"waiting", mysql, func(driver string) []row { return crowded("Drain, with a million rows waiting", driver, 0) }},
	{"scheduled", mysql, func(driver string) []row {
		return crowded("Drain, with a million rows scheduled", driver, 24*time.Hour)
	}},
	{"held", mysql, heldKey},
	{"large", mysql, func(driver string) []row {
		r := inTurn(driver, large(scaled(600)), large(scaled(150)))
		ratio := r[0].value / r[1].value
		return []row{row{
			"Peak memory, 1 MiB payloads, backlog of " + humanize.Comma(int64(scaled(600))), fmt.Sprintf("%.0f MiB%s", r[0].value, faults(r[0])),
			fmt.Sprintf("%.0f MiB at a quarter of it", r[1].value), fmt.Sprintf("%.2f ×", ratio), "does not follow the backlog", metOrMissed(ratio < 1.5),
		}.failedBy(r[0]).failedBy(r[1])}
	}},
}

// atLeast compares two rates. A target of 0 only reports.
func atLeast(target float64, work string, ours, other result, name string) row {
	ratio := ours.value / other.value
	r := row{work, perSecond(ours), name + " " + perSecond(other), fmt.Sprintf("%.2f ×", math.Floor(ratio*100)/100)} // a near miss must not round up to its target
	if target > 0 {
		r[4], r[5] = fmt.Sprintf("≥ %g ×", target), metOrMissed(ratio >= target)
	}
	return r.failedBy(ours)
}

// atMost compares two latencies. A target of 0 only reports.
func atMost(target float64, work string, ours, other result, name string) row {
	ratio := ours.value / other.value
	r := row{work, millis(ours), name + " " + millis(other), fmt.Sprintf("%.1f × as long", math.Ceil(ratio*10)/10)}
	if target > 0 {
		r[4], r[5] = fmt.Sprintf("≤ %g ×", target), metOrMissed(ratio <= target)
	}
	return r.failedBy(ours)
}

// failedBy fails the row if a result of Millrace has a fault, however fast it was.
func (r row) failedBy(ours result) row {
	if ours.faults > 0 {
		r[5] = failed
	}
	return r
}

func quicker(times float64, work string, ours, stock float64) row {
	return row{
		work, fmt.Sprintf("%.1f ms", ours), fmt.Sprintf("stock %.0f ms", stock),
		fmt.Sprintf("1/%.0f", math.Floor(stock/ours)), fmt.Sprintf("≤ 1/%g", times), metOrMissed(ours*times <= stock),
	}
}

// unhurt compares the rate among many rows with the rate among none. The tail is the peak memory.
func unhurt(work string, crowd, alone result) []row {
	r := atLeast(0.7, work, crowd, alone, "without them")
	r[1], r[4] = fmt.Sprintf("%s, %.0f MiB", r[1], crowd.tail), r[4]+", < 150 MiB"
	if crowd.tail >= 150 {
		r[5] = missed
	}
	return []row{r.failedBy(crowd).failedBy(alone)}
}

func perSecond(r result) string { return humanize.Comma(int64(r.value)) + "/s" + faults(r) }

func millis(r result) string { return fmt.Sprintf("%.1f ms%s", r.value, faults(r)) }

func faults(r result) string {
	if r.faults == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d of %s lost, doubled or out of order)", r.faults, humanize.Comma(int64(r.of)))
}

func metOrMissed(reached bool) string {
	if reached {
		return met
	}
	return missed
}
