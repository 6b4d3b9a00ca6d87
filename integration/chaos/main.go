//go:build unix

// Command chaos runs a service of three processes on private servers, kills and partitions
// everything, and checks the business tables. Run it with `make chaos`, and see docs/chaos.md.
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
