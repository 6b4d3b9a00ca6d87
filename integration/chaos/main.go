//go:build unix

// Command chaos runs a service of three processes on private servers, kills and partitions
// everything, and checks the business tables. docs/guarantees.md has the latest results.
//
//	make chaos
//	make chaos SEED=1234                    # the same faults and orders again; timing still varies
//	make chaos CHAOS="-only 'storm Kafka'"
//	make soak PART=1h
//
// It needs an idle machine, and Java for Kafka and RocketMQ. A failed run names the first violations,
// and keeps each process's log in a directory that it prints.
//
// # Scenarios
//
//   - storm: load under a shuffled schedule of kills, freezes, broken links, purges and wipes. Leases are short, so that a fault outlasts one.
//   - sabotage: a purge and a wipe with healing off. It passes only if both lose orders, so no storm passes because its faults were harmless.
//   - recovery: kills the database, the broker and a process in turn. The service must catch up within 20 s of each.
//   - failover: promotes a PostgreSQL replica, with the same limit.
//   - containment: one process freezes, one tenant's messages fail and a handler hangs, for 75 s. An unrelated handler may wait 20 s,
//     80% of the other orders must get through, and what the frozen process held must be done within 60 s.
//   - soak: storm after storm, with bulk traffic beside the orders. Goroutines, heap and tables must be level from the first third to the last.
//
// Recovery, failover and containment run on the default settings.
//
// # Reading the result
//
// The handlers insert into tables with no unique key on the order, so only Millrace prevents a second effect.
// Some orders fail on every attempt but the last, so an outage that was charged to a message shows as poison.
// The judge reads only the business tables. Any poison entry fails the run, and so does any count of:
//
//   - Lost: committed orders with no effect, and sagas that never end
//   - Doubled: second effects
//   - Rolled back: effects of orders that never committed
//   - Out of order: effects that came after a later order of their account
//   - Poisoned: orders that a compensation has refunded
//   - Half done: sagas that ended with a step missing, done twice or not undone
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

var (
	pairings = []setting{{"mysql", overAMQP}, {"postgres", overAMQP}, {"mysql", overSQL}, {"postgres", overSQL}}
	withJava = []setting{{"postgres", overKafka}, {"mysql", overRocketMQ}}
	// stormy has the slowest first.
	stormy = slices.Concat(
		[]setting{{"postgres", overCluster}, {"postgres", overKafkaCluster}, {"mysql", overRocketMQPair}, {"postgres", overNATS}},
		[]setting{{"postgres", overSentinel}, {"mysql", overRedis}}, pairings, []setting{{"mysql", overBus}},
	)
	// sabotaged has each broker in its cheapest form.
	sabotaged = []*transport{overAMQP, overBus, overKafka, overRocketMQ, overNATS, overRedis}
	// The storm in this setting runs on a pgx pool. TestShortStorm has the same setting on database/sql.
	withPgx = setting{"postgres", overSQL}
)

func main() {
	serveIfAsked()
	log.SetFlags(0)
	seed := flag.Uint64("seed", uint64(rand.Uint32()), "reproduces a schedule of faults")
	orders := flag.Int("orders", 100_000, "how many orders are committed, over all scenarios")
	only := flag.String("only", "", "a `pattern` for the scenarios to run, such as 'storm Kafka', 'storm SQL bus', sabotage, recovery, failover or containment")
	length := flag.Duration("soak", 0, "run the soak instead, with a part of this length on each transport")
	file := flag.String("parts", "bin/soak.jsonl", "the `file` that adds up the parts of the soak")
	code := flag.String("code", "", "the `version` of the code. Only its parts are added up.")
	flag.Parse()
	if *length != 0 && *length < minSoak {
		log.Fatalf("chaos: -soak must be at least %v, or the tables cannot become level", minSoak)
	}
	chosen, err := regexp.Compile("(?i)" + *only)
	if err != nil || *orders < 1 {
		log.Fatal("chaos: -orders must be positive, and -only a regular expression")
	}
	dir, err := os.MkdirTemp("", "millrace-chaos-")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("seed %d\n", *seed)

	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	r := &run{ctx: ctx, seed: *seed, chosen: chosen, dir: dir}
	if *length > 0 {
		err = r.playSoak(*length, *file, *code)
	} else {
		r.playStorms(*orders)
		r.playSabotage()
		r.playTheRest()
	}
	aligned := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(aligned, &r.tables)
	_ = aligned.Flush()
	if err := errors.Join(r.failure(), err); err != nil {
		log.Fatalf("\n%v\n\nFAILED. The logs are in %s. For the same schedule, set SEED=%d", err, dir, *seed)
	}
	fmt.Printf("\nPassed, with seed %d.\n", *seed)
	if err := os.RemoveAll(dir); err != nil {
		log.Fatal(err)
	}
}

func (r *run) playStorms(orders int) {
	var storms []*storm
	for _, set := range stormy {
		storms = append(storms, &storm{setting: set, orders: (orders-1)/len(stormy) + 1, pgx: set == withPgx, progress: os.Stderr})
	}
	// Two at a time, because each spends much of its time waiting for a fault to end.
	storms = playAll(r, "storm", 2, stormHeading, storms)
	var messages, effects, faults int
	for _, s := range storms {
		messages, effects, faults = messages+s.Messages, effects+s.Effects, faults+s.faults
	}
	if len(storms) > 0 {
		fmt.Fprintf(&r.tables, "Total\t%d\t%d\t%d\n", messages, effects, faults)
	}
	addTable(r, "Sagas\tCompleted\tUndone\tHalf done", storms, func(s *storm) string { return fmt.Sprintf("%d\t%d\t%d", s.Completed, s.Undone, s.HalfDone) })
}

func (r *run) playSabotage() {
	var all []*unhealed
	for _, over := range sabotaged {
		all = append(all, &unhealed{setting: setting{"postgres", over}})
	}
	// All at once, because they mostly wait.
	playAll(r, "sabotage", len(all), "With healing off\tOrders lost to a purge\tOrders lost to a wipe\tLost, by the judge", all)
}

func (r *run) playTheRest() {
	var recoveries []*recovery
	for _, set := range slices.Concat(pairings, withJava) {
		recoveries = append(recoveries, &recovery{set, map[target]time.Duration{}})
	}
	playAll(r, "recovery", len(pairings), "Caught up after\tDatabase's return\tBroker's return\tPeer's death", recoveries)

	playAll(r, "failover", 2, "PostgreSQL failover\tCaught up after", []*failover{{}, {underLoad: true}})

	var containments []*containment
	for _, set := range pairings {
		c := fullContainment
		c.setting, containments = set, append(containments, &c)
	}
	playAll(r, "containment", 2, "Under trouble\tLongest unrelated wait\tOther orders done\tHeld orders done after", containments)
}
